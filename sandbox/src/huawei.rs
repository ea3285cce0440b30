//! Huawei's side of the wire.

use http::request::Parts;
use serde_json::{Value, json};

use crate::{
    device::Device,
    keys::App,
    send::{Dialect, Refusal, Submission, is_ttl},
    world::{self, Response},
};
use fanfare_providers::Provider;

pub(crate) struct Huawei;

impl Dialect for Huawei {
    const PROVIDER: Provider = Provider::Huawei;

    fn app_id(app: &App) -> &str {
        &app.client_id
    }

    fn parse<'a>(_: &Parts, body: &'a [u8]) -> Option<Submission<'a>> {
        let mut request: Value = serde_json::from_slice(body).ok()?;
        let tokens: Vec<_> = serde_json::from_value(request.pointer_mut("/message/token")?.take()).ok()?;
        request["message"]["token"] = json!([]);
        let validate_only = request.as_object_mut()?.remove("validate_only") == Some(true.into());
        let flaw = if !(1..=1000).contains(&tokens.len()) {
            Some(Refusal::TokenCount)
        } else if request.to_string().len() > 4096 {
            Some(Refusal::TooBig)
        } else {
            (!is_well_formed(&request["message"])).then_some(Refusal::BadPayload)
        };
        Some(Submission { tokens, validate_only, flaw })
    }

    fn refuse(refusal: Refusal, serial: u64) -> Response {
        let (status, code, text) = match refusal {
            Refusal::OverQuota => return world::empty(503),
            Refusal::Unavailable => return result(503, "81000001", "Try again later", serial),
            Refusal::Internal => (500, "81000001", "Something broke"),
            Refusal::Unauthorized | Refusal::WrongKey | Refusal::WrongKeyEnvironment => {
                (401, "80200003", "The access token has expired")
            }
            Refusal::WrongProject => (400, "80300002", "This app may not send"),
            Refusal::BadPayload => (400, "80100003", "The message is malformed"),
            Refusal::SensitiveText => (400, "80100016", "The text is sensitive"),
            Refusal::TooBig => (400, "80300008", "The message is too big"),
            Refusal::TokenCount => (400, "80300010", "Name 1 to 1,000 tokens"),
        };
        // Huawei does not say which status goes with these codes, so a sender must cope with either.
        result(if serial.is_multiple_of(2) { 200 } else { status }, code, text, serial)
    }

    fn answer(send: &Submission, devices: &[Device], _: &App, serial: u64) -> Response {
        let refused = send.tokens.iter().zip(devices).filter(|(_, device)| !device.accepts());
        let illegal: Vec<_> = refused.map(|(token, _)| token).collect();
        match (devices.len() - illegal.len(), illegal.len()) {
            (_, 0) => result(200, "80000000", "Success", serial),
            (0, _) => result(200, "80300007", "No token is valid", serial),
            (success, failure) => {
                let partial = json!({"success": success, "failure": failure, "illegal_tokens": illegal});
                result(200, "80100000", &partial.to_string(), serial)
            }
        }
    }
}

fn is_well_formed(message: &Value) -> bool {
    let android = &message["android"];
    let data = &message["data"];
    let general = &message["notification"];
    let specific = &android["notification"];
    let has = |field| general[field].is_string() || specific[field].is_string();
    let click = &specific["click_action"];
    let can_be_tapped = match click["type"].as_u64() {
        Some(1) => click["intent"].is_string() || click["action"].is_string(),
        Some(2) => click["url"].as_str().is_some_and(|url| url.starts_with("https://")),
        kind => kind == Some(3),
    };
    let has_content = if general.is_null() && specific.is_null() {
        data.is_string()
    } else {
        has("title") && has("body") && can_be_tapped && (data.is_null() || data.is_string())
    };
    has_content
        && android.get("ttl").is_none_or(|ttl| ttl.as_str().is_some_and(|ttl| is_ttl(ttl, 1_296_000.0)))
}

fn result(status: u16, code: &str, msg: &str, serial: u64) -> Response {
    world::json(status, json!({"code": code, "msg": msg, "requestId": format!("17{serial:010}")}).to_string())
}
