//! FCM's side of the wire. Like FCM it takes field names in snake case or camel case.

use std::{borrow::Cow, collections::BTreeMap};

use http::request::Parts;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    device::Device,
    keys::App,
    send::{Dialect, Refusal, Submission, is_ttl},
    world::{self, Response},
};
use fanfare_providers::Provider;

pub(crate) struct Fcm;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request<'a> {
    #[serde(default, alias = "validateOnly")]
    validate_only: bool,
    #[serde(borrow)]
    message: Message<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Message<'a> {
    #[serde(borrow, alias = "fid")]
    token: Cow<'a, str>,
    #[serde(borrow)]
    notification: Notification<'a>,
    data: BTreeMap<String, String>,
    android: Android,
    #[serde(rename = "apns")]
    _apns: IgnoredAny,
    #[serde(rename = "webpush")]
    _webpush: IgnoredAny,
    #[serde(rename = "fcm_options", alias = "fcmOptions")]
    _fcm_options: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Notification<'a> {
    #[serde(borrow)]
    title: Cow<'a, str>,
    #[serde(borrow)]
    body: Cow<'a, str>,
    #[serde(borrow)]
    image: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
struct Android {
    ttl: Option<String>,
}

impl Message<'_> {
    fn flaw(&self) -> Option<Refusal> {
        let Notification { title, body, image } = &self.notification;
        let data: usize = self.data.iter().map(|(key, value)| key.len() + value.len()).sum();
        let is_reserved = |key: &String| {
            key == "from" || key == "message_type" || key.starts_with("google") || key.starts_with("gcm")
        };
        if self.token.is_empty() {
            Some(Refusal::TokenCount)
        } else if title.len() + body.len() + image.len() + data > 4096 {
            Some(Refusal::TooBig)
        } else {
            let bad_ttl = self.android.ttl.as_ref().is_some_and(|ttl| !is_ttl(ttl, 2_419_200.0));
            (bad_ttl || self.data.keys().any(is_reserved)).then_some(Refusal::BadPayload)
        }
    }
}

impl Dialect for Fcm {
    const PROVIDER: Provider = Provider::Fcm;

    fn app_id(app: &App) -> &str {
        &app.project
    }

    fn parse<'a>(_: &Parts, body: &'a [u8]) -> Option<Submission<'a>> {
        let Request { validate_only, message } = serde_json::from_str(str::from_utf8(body).ok()?).ok()?;
        Some(Submission { flaw: message.flaw(), tokens: vec![message.token], validate_only })
    }

    fn refuse(refusal: Refusal, _: u64) -> Response {
        match refusal {
            Refusal::Unavailable => error(503, "UNAVAILABLE", "Try again later.", &[code("UNAVAILABLE")]),
            Refusal::Internal => error(500, "INTERNAL", "Something broke.", &[code("INTERNAL")]),
            Refusal::Unauthorized | Refusal::WrongKey | Refusal::WrongKeyEnvironment => {
                error(401, "UNAUTHENTICATED", "The bearer is no good.", &[info("ACCESS_TOKEN_EXPIRED")])
            }
            Refusal::WrongProject => error(403, "PERMISSION_DENIED", "This account may not send here.", &[]),
            Refusal::OverQuota => error(
                429,
                "RESOURCE_EXHAUSTED",
                "The project's quota is spent.",
                &[info("RATE_LIMIT_EXCEEDED")],
            ),
            Refusal::BadPayload | Refusal::SensitiveText => {
                invalid("The message is malformed.", &[code("INVALID_ARGUMENT")])
            }
            Refusal::TooBig => invalid("The message is too big.", &[]),
            Refusal::TokenCount => invalid("The message has no recipient.", &[violation("message")]),
        }
    }

    fn answer(send: &Submission, devices: &[Device], app: &App, serial: u64) -> Response {
        match devices {
            [Device::Dead] => error(404, "NOT_FOUND", "No such entity.", &[code("UNREGISTERED")]),
            // FCM has two ways to say this, so a sender must cope with either.
            [Device::Malformed] if serial.is_multiple_of(2) => {
                invalid("An argument is invalid.", &[code("INVALID_ARGUMENT"), violation("message.token")])
            }
            [Device::Malformed] => {
                invalid("That is not a valid FCM registration token.", &[code("INVALID_ARGUMENT")])
            }
            &[Device::RefusedByApple(status, reason)] => {
                let apple = json!({
                    "@type": "type.googleapis.com/google.firebase.fcm.v1.ApnsError",
                    "statusCode": status,
                    "reason": reason,
                });
                invalid(
                    "An argument is invalid.",
                    &[code("INVALID_ARGUMENT"), violation("message.token"), apple],
                )
            }
            [Device::Mismatched] => {
                error(403, "PERMISSION_DENIED", "Another sender's token.", &[code("SENDER_ID_MISMATCH")])
            }
            [Device::BadApnsKey] => {
                error(401, "UNAUTHENTICATED", "APNs refused the key.", &[code("THIRD_PARTY_AUTH_ERROR")])
            }
            [Device::Busy] => error(
                429,
                "RESOURCE_EXHAUSTED",
                "Too many messages for this device.",
                &[code("QUOTA_EXCEEDED")],
            ),
            [Device::Limited] => {
                error(429, "RESOURCE_EXHAUSTED", "A quota is spent.", &[code("QUOTA_EXCEEDED")])
            }
            _ => {
                let id: &dyn std::fmt::Display =
                    if send.validate_only { &"fake_message_id" } else { &serial };
                world::json(200, format!(r#"{{"name":"projects/{}/messages/{id}"}}"#, app.project))
            }
        }
    }
}

fn error(http: u16, status: &str, text: &str, details: &[Value]) -> Response {
    let mut error = json!({"code": http, "status": status, "message": text});
    if !details.is_empty() {
        error["details"] = details.into();
    }
    world::json(http, format!(r#"{{"error":{error}}}"#))
}

fn invalid(text: &str, details: &[Value]) -> Response {
    error(400, "INVALID_ARGUMENT", text, details)
}

fn code(code: &str) -> Value {
    json!({"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code})
}

fn info(reason: &str) -> Value {
    json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "googleapis.com"})
}

fn violation(field: &str) -> Value {
    json!({"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": [{"field": field}]})
}
