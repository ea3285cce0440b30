//! The people who may sign in, for admins.

use askama::Template;
use axum::extract::Path;
use strum::VariantArray;

use super::{
    answer::{Answer, go_to},
    filters,
    form::Form,
    frame::Frame,
};
use crate::{
    access,
    model::{Role, User},
};

#[derive(Template)]
#[template(path = "admin/users.html")]
struct Users<'a> {
    frame: Frame,
    form: &'a Form,
    users: Vec<User>,
}

pub async fn all(frame: Frame, form: Form) -> Answer {
    form.on(&Users { users: access::users(&frame).await?, frame, form: &form })
}

pub async fn add(frame: Frame, form: Form) -> Answer {
    let added =
        access::add_user(&frame, form.text("name"), form.parsed("role", "a role")?, form.text("password"))
            .await;
    settle(added, frame, form).await
}

pub async fn set_role(frame: Frame, Path(name): Path<String>, form: Form) -> Answer {
    settle(access::set_role(&frame, &name, form.needed("role", "a role")?).await, frame, Form::default())
        .await
}

pub async fn set_password(frame: Frame, Path(name): Path<String>, form: Form) -> Answer {
    settle(access::set_password(&frame, &name, form.text("password")).await, frame, Form::default()).await
}

pub async fn sign_out(frame: Frame, Path(name): Path<String>) -> Answer {
    settle(access::revoke_sign_ins(&frame, &name).await, frame, Form::default()).await
}

pub async fn remove(frame: Frame, Path(name): Path<String>) -> Answer {
    settle(access::remove_user(&frame, &name).await, frame, Form::default()).await
}

async fn settle(result: anyhow::Result<User>, frame: Frame, form: Form) -> Answer {
    match result {
        Ok(_) => go_to("/users"),
        Err(error) => all(frame, form.refused(error)?).await,
    }
}
