//! Who is asking, on a route that is not public.

use anyhow::Context;
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts},
};
use strum::VariantArray;

use super::{Problem, Result, Web, visitor};
use crate::{
    Fanfare, access,
    model::{Permission, Role, Scope, User},
};

#[derive(Clone)]
pub struct Caller {
    /// Its actor is the user or the key.
    pub fanfare: Fanfare,
    /// `None` for a key.
    pub user: Option<User>,
    scope: Option<Scope>,
}

impl Caller {
    pub fn may(&self, permission: Permission) -> bool {
        self.user.as_ref().is_some_and(|user| user.role.may(permission))
            || self.scope.is_some_and(|scope| scope.may(permission))
    }

    /// The refusal for a permission that they lack, which names the roles or the scopes that have it.
    pub(super) fn lacks(&self, permission: Permission) -> Problem {
        let (what, names): (_, Vec<_>) = if self.user.is_some() {
            let roles = Role::VARIANTS.iter().filter(|role| role.may(permission));
            ("the role", roles.map(|role| format!("`{role}`")).collect())
        } else {
            let scopes = Scope::VARIANTS.iter().filter(|scope| scope.may(permission));
            ("a key with the scope", scopes.map(|scope| format!("`{scope}`")).collect())
        };
        Problem::new(StatusCode::FORBIDDEN, format!("this needs {what} {}", names.join(" or ")))
    }

    /// The user, for what only a person may do.
    pub fn signed_in(&self) -> Result<&User> {
        self.user
            .as_ref()
            .ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, "this needs a signed-in user, not a key"))
    }

    /// Goes by the key where there is one and it `takes_keys`, and otherwise by the cookie.
    pub(super) async fn identify(
        web: &Web,
        headers: &HeaderMap,
        takes_keys: bool,
    ) -> anyhow::Result<Option<Self>> {
        let fanfare = &web.fanfare();
        if let Some(secret) = bearer(headers).filter(|_| takes_keys) {
            return Ok(web.keyring.find(fanfare, secret).await?.map(|key| Self {
                fanfare: fanfare
                    .acting_as(&format!("key:{}", key.name))
                    .with_default_app(key.default_app.as_deref()),
                user: None,
                scope: Some(key.scope),
            }));
        }
        let Some(secret) = visitor::cookie(headers) else { return Ok(None) };
        let user = access::signed_in(fanfare, &secret).await?;
        Ok(user.map(|user| Self { fanfare: fanfare.acting_as(&user.name), user: Some(user), scope: None }))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

impl FromRequestParts<Web> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Web) -> Result<Self> {
        Ok(parts.extensions.get().cloned().context("a public route has no caller")?)
    }
}
