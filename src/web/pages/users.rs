//! The people who may sign in, for admins.

use askama::Template;
use axum::extract::Path;
use strum::VariantArray;

use super::{
    answer::{Answer, go_to_with},
    filters,
    flash::Flash,
    form::Form,
    frame::Frame,
};
use crate::{
    access,
    model::{Key, Role, User},
};

#[derive(Template)]
#[template(path = "admin/users.html")]
struct Users<'a> {
    frame: Frame,
    form: &'a Form,
    users: Vec<User>,
    keys: Vec<Key>,
}

pub async fn all(frame: Frame, form: Form) -> Answer {
    let (users, keys) = tokio::try_join!(access::users(&frame), access::keys(&frame))?;
    form.on(&Users { frame, form: &form, users, keys })
}

pub async fn add(frame: Frame, form: Form) -> Answer {
    let role = form.parsed("role", "a role")?;
    match access::add_user(&frame, form.text("name"), role, form.text("password")).await {
        Ok(user) => go_to_with("/users", Flash::Notice(format!("Added {} ({}).", user.name, user.role))),
        Err(error) => all(frame, form.refused(error)?).await,
    }
}

pub async fn set_role(frame: Frame, Path(name): Path<String>, form: Form) -> Answer {
    let changed = access::set_role(&frame, &name, form.needed("role", "a role")?).await;
    let page = match &changed {
        Ok(user) if user.name == *frame.actor && user.role != Role::Admin => "/account",
        _ => "/users",
    };
    settle(changed.map(|user| format!("The role of {} is now {}.", user.name, user.role)), page, frame).await
}

pub async fn set_password(frame: Frame, Path(name): Path<String>, form: Form) -> Answer {
    let changed = access::set_password(&frame, &name, form.text("password")).await;
    let said = changed.map(|user| {
        format!("The password of {} has been changed, and their sign-ins have ended.", user.name)
    });
    settle(said, after_signing_out(&frame, &name), frame).await
}

pub async fn sign_out(frame: Frame, Path(name): Path<String>) -> Answer {
    let ended = access::revoke_sign_ins(&frame, &name).await;
    let said = ended.map(|user| format!("The sign-ins of {} have ended.", user.name));
    settle(said, after_signing_out(&frame, &name), frame).await
}

pub async fn remove(frame: Frame, Path(name): Path<String>) -> Answer {
    let said = access::remove_user(&frame, &name).await.map(|removed| removed.describe());
    settle(said, after_signing_out(&frame, &name), frame).await
}

/// The page that the admin can still see, if it was their own sign-in that ended.
fn after_signing_out(frame: &Frame, name: &str) -> &'static str {
    if frame.actor.eq_ignore_ascii_case(name) { "/sign-in" } else { "/users" }
}

async fn settle(said: anyhow::Result<String>, page: &str, frame: Frame) -> Answer {
    match said {
        Ok(notice) => go_to_with(page, Flash::Notice(notice)),
        Err(error) => all(frame, Form::default().refused(error)?).await,
    }
}
