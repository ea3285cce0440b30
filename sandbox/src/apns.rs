//! APNs' side of the wire. Unlike APNs it takes tokens that are not hexadecimal, for their prefixes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderValue, request::Parts};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    device::{Device, is_foreign},
    jwt::Jwt,
    keys::{APPLE_KEY_ID, App, Keys},
    send::{Dialect, Refusal, Submission, header},
    world::{self, BEARER_LIFETIME, Bearer, Response, State},
};
use fanfare_providers::Provider;

pub(crate) const PATH: &str = "/3/device/";

pub(crate) struct Apns;

impl Dialect for Apns {
    const PROVIDER: Provider = Provider::Apns;

    fn app_id(app: &App) -> &str {
        &app.topic
    }

    /// A JWT is verified once, when it is first seen, which counts as fetching it.
    fn authenticate(keys: &Keys, state: &mut State, head: &Parts) -> Result<Arc<App>, Refusal> {
        let jwt = header(head, "authorization").strip_prefix("bearer ").ok_or(Refusal::WrongKey)?;
        if !state.bearers.contains_key(jwt.as_bytes()) {
            state.tally.totals_mut(Provider::Apns).token_fetches += 1;
            let bearer = verify(keys, state, jwt).ok_or(Refusal::WrongKey)?;
            state.bearers.insert(jwt.into(), bearer);
        }
        state.bearer_of(Provider::Apns, jwt).ok_or(Refusal::Unauthorized)
    }

    fn parse<'a>(head: &'a Parts, body: &'a [u8]) -> Option<Submission<'a>> {
        let token = head.uri.path().strip_prefix(PATH)?;
        let flaw = if token.is_empty() {
            Some(Refusal::TokenCount)
        } else if body.len() > 4096 {
            Some(Refusal::TooBig)
        } else {
            (!is_well_formed(head, body)).then_some(Refusal::BadPayload)
        };
        // APNs has no dry run. A token of zeros is nobody's, so it can only be a probe.
        let validate_only = !token.is_empty() && token.bytes().all(|byte| byte == b'0');
        Some(Submission { tokens: vec![token.into()], validate_only, flaw })
    }

    fn refuse(refusal: Refusal, serial: u64) -> Response {
        let response = match refusal {
            Refusal::Unavailable => error(503, "ServiceUnavailable"),
            Refusal::Internal => error(500, "InternalServerError"),
            Refusal::Unauthorized => error(403, "ExpiredProviderToken"),
            Refusal::WrongKey => error(403, "InvalidProviderToken"),
            Refusal::WrongKeyEnvironment => error(403, "BadEnvironmentKeyInToken"),
            Refusal::WrongProject => error(400, "TopicDisallowed"),
            // Apple documents no overall quota, so this is a gateway's.
            Refusal::OverQuota => return world::empty(429),
            Refusal::BadPayload | Refusal::SensitiveText => error(400, "InvalidPushType"),
            Refusal::TooBig => error(413, "PayloadTooLarge"),
            Refusal::TokenCount => error(400, "MissingDeviceToken"),
        };
        with_id(response, serial)
    }

    fn answer(send: &Submission, devices: &[Device], app: &App, serial: u64) -> Response {
        let response = match devices {
            _ if send.validate_only => error(400, "BadDeviceToken"),
            _ if send.tokens.iter().any(|token| is_foreign(token, &app.name)) => {
                error(400, "DeviceTokenNotForTopic")
            }
            [Device::Malformed | Device::Mismatched] => error(400, "BadDeviceToken"),
            [Device::Dead] => {
                let since = Timestamp::now() - SignedDuration::from_hours(1);
                let body = json!({"reason": "Unregistered", "timestamp": since.as_millisecond()});
                world::json(410, body.to_string())
            }
            [Device::Busy] => error(429, "TooManyRequests"),
            _ => world::empty(200),
        };
        with_id(response, serial)
    }
}

fn verify(keys: &Keys, state: &State, jwt: &str) -> Option<Bearer> {
    let Jwt { header, claims, signed, signature } = Jwt::<Value>::parse(jwt)?;
    let valid =
        header["alg"] == "ES256" && header["kid"] == APPLE_KEY_ID && keys.signed_es256(signed, &signature);
    let app = state.find_app(|app| valid && claims["iss"] == *app.team_id)?;
    let age = Timestamp::now().as_second().checked_sub(claims["iat"].as_i64()?)?;
    let left = BEARER_LIFETIME.saturating_sub(Duration::from_secs(age.try_into().ok()?));
    Some(Bearer { provider: Provider::Apns, app, expires_at: Instant::now() + left })
}

fn is_well_formed(head: &Parts, body: &[u8]) -> bool {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let has_alert = !body["aps"]["alert"].is_null();
    let matches_its_type = match (header(head, "apns-push-type"), header(head, "apns-priority")) {
        ("alert", "" | "1" | "5" | "10") => has_alert,
        ("background", "5") => !has_alert && body["aps"]["content-available"] == 1,
        _ => false,
    };
    matches_its_type
        && header(head, "apns-expiration").bytes().all(|byte| byte.is_ascii_digit())
        && header(head, "apns-collapse-id").len() <= 64
}

fn with_id(mut response: Response, serial: u64) -> Response {
    let id = HeaderValue::try_from(format!("5a4db0c5-0000-4000-8000-{serial:012x}"));
    response.headers_mut().insert("apns-id", id.expect("a UUID is plain text"));
    response
}

fn error(status: u16, reason: &str) -> Response {
    world::json(status, json!({"reason": reason}).to_string())
}
