//! Signing in and out, and a user's own password.

use askama::Template;
use axum::{
    Extension,
    response::{IntoResponse, Redirect},
};

use super::{
    answer::{Answer, go_to_with},
    detour,
    flash::Flash,
    form::Form,
    frame::Frame,
};
use crate::{access, web::Visitor};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    form: &'a Form,
    notice: Option<&'a str>,
}

pub async fn sign_in_form(flash: Option<Extension<Flash>>, form: Form) -> Answer {
    form.on(&SignIn { form: &form, notice: flash.as_deref().and_then(Flash::notice) })
}

pub async fn sign_in(visitor: Visitor, form: Form) -> Answer {
    match visitor.sign_in(form.text("name"), form.text("password")).await {
        Ok(cookie) => Ok((cookie, Redirect::to(detour::on_this_site(form.given("next")))).into_response()),
        Err(error) => sign_in_form(None, form.refused(error)?).await,
    }
}

pub async fn sign_out(visitor: Visitor) -> Answer {
    Ok((visitor.sign_out().await?, Redirect::to("/sign-in")).into_response())
}

#[derive(Template)]
#[template(path = "account.html")]
struct Account<'a> {
    frame: Frame,
    form: &'a Form,
}

pub async fn show(frame: Frame, form: Form) -> Answer {
    form.on(&Account { frame, form: &form })
}

pub async fn change_password(frame: Frame, form: Form) -> Answer {
    match access::change_password(&frame, &frame.actor, form.text("current"), form.text("password")).await {
        Ok(_) => go_to_with(
            "/sign-in",
            Flash::Notice("Your password has been changed. Sign in with the new one.".into()),
        ),
        Err(error) => show(frame, form.refused(error)?).await,
    }
}
