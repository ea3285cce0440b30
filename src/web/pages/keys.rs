//! API keys, for admins. A secret appears once, after the form that made it.

use askama::Template;
use axum::extract::Path;
use strum::{EnumMessage, VariantArray};

use super::{
    answer::{Answer, go_to, go_to_with},
    filters,
    flash::Flash,
    form::Form,
    frame::Frame,
};
use crate::{
    access::{self, NewKey},
    model::{Key, Scope},
    web::Caller,
};

#[derive(Template)]
#[template(path = "admin/keys.html")]
struct Keys<'a> {
    frame: Frame,
    form: &'a Form,
    keys: Vec<Key>,
}

pub async fn all(frame: Frame) -> Answer {
    page(frame, Form::default()).await
}

pub async fn add(frame: Frame, form: Form) -> Answer {
    match access::add_key(&frame, form.text("name"), form.needed("scope", "a scope")?).await {
        Ok(NewKey { key, secret }) => go_to_with("/keys", Flash::NewKey { name: key.name, secret }),
        Err(error) => page(frame, form.refused(error)?).await,
    }
}

pub async fn revoke(caller: Caller, Path(name): Path<String>) -> Answer {
    access::revoke_key(&caller.fanfare, &name).await?;
    go_to("/keys")
}

async fn page(frame: Frame, form: Form) -> Answer {
    form.on(&Keys { keys: access::keys(&frame).await?, frame, form: &form })
}

impl Keys<'_> {
    /// Each scope, and what it allows in the words of the command line's help.
    fn scopes() -> Vec<(Scope, &'static str)> {
        Scope::VARIANTS.iter().map(|&scope| (scope, scope.get_documentation().unwrap_or_default())).collect()
    }
}
