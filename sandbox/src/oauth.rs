//! The two token endpoints. Google's verifies the signed assertion, and Huawei's the secret.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    jwt::Jwt,
    keys::{App, Keys},
    world::{self, BEARER_LIFETIME, Response, State, World},
};
use fanfare_providers::Provider;

pub(crate) const GOOGLE_PATH: &str = "/token";
pub(crate) const HUAWEI_PATH: &str = "/oauth2/v3/token";

const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/firebase.messaging", "https://www.googleapis.com/auth/cloud-platform"];

type Form<'a> = HashMap<Cow<'a, str>, Cow<'a, str>>;

#[derive(Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    scope: String,
    iat: i64,
    exp: i64,
}

pub(crate) fn google(world: &World, body: &[u8]) -> Response {
    respond(world, Provider::Fcm, body, |state, form| {
        service_account(&world.keys, state, form).ok_or_else(
            || json!({"error": "invalid_grant", "error_description": "The assertion is no good."}),
        )
    })
}

pub(crate) fn huawei(world: &World, body: &[u8]) -> Response {
    respond(world, Provider::Huawei, body, |state, form| {
        client(state, form).map_err(
            |sub_error| json!({"error": 1101, "sub_error": sub_error, "error_description": "Refused."}),
        )
    })
}

fn respond(
    world: &World,
    provider: Provider,
    body: &[u8],
    identify: impl FnOnce(&State, &Form) -> Result<Arc<App>, Value>,
) -> Response {
    let mut state = world.state.lock();
    state.tally.totals_mut(provider).token_fetches += 1;
    world.tallied.notify_waiters();
    if state.conditions.get(&provider).is_some_and(|condition| condition.faults.token_endpoint_down) {
        return world::bad_gateway();
    }
    match identify(&state, &form_urlencoded::parse(body).collect()) {
        Ok(app) => {
            let token = state.grant(provider, app);
            let lifetime = BEARER_LIFETIME.as_secs();
            let grant = json!({"access_token": token, "expires_in": lifetime, "token_type": "Bearer"});
            world::json(200, grant.to_string().replace('/', r"\/"))
        }
        Err(error) => world::json(400, error.to_string()),
    }
}

fn service_account(keys: &Keys, state: &State, form: &Form) -> Option<Arc<App>> {
    let Jwt { header, claims, signed, signature } = Jwt::<Claims>::parse(form.get("assertion")?)?;
    let valid = form.get("grant_type")? == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        && header["alg"] == "RS256"
        && keys.signed_rs256(signed, &signature)
        && claims.aud == keys.google_token_uri()
        && claims.scope.split(' ').any(|scope| SCOPES.contains(&scope))
        && (claims.iat..claims.exp).contains(&Timestamp::now().as_second())
        && claims.exp.saturating_sub(claims.iat) <= 3600;
    state.find_app(|app| valid && app.client_email == claims.iss)
}

/// The error is Huawei's `sub_error`.
fn client(state: &State, form: &Form) -> Result<Arc<App>, u32> {
    let field = |name| form.get(name).map_or("", |value| value);
    let app = state.find_app(|app| app.client_id == field("client_id")).ok_or(20003_u32)?;
    match field("client_secret") {
        "" => Err(20171),
        secret if secret == app.client_secret && field("grant_type") == "client_credentials" => Ok(app),
        _ => Err(12304),
    }
}
