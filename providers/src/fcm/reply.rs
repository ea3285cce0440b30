//! What FCM's replies mean. A token is dead only when the body says so, never by the status alone.

use serde::Deserialize;

use crate::{
    Answer, Doubt, Verdict,
    reply::{self, Meaning, Reading, Reply},
};

#[derive(Deserialize)]
struct Body {
    error: Status,
}

/// A `google.rpc.Status`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    status: String,
    message: String,
    details: Vec<Detail>,
}

/// The fields of `FcmError`, `BadRequest` and `QuotaFailure`, no two of which share a name.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    error_code: Option<String>,
    field_violations: Vec<Violation>,
    violations: Vec<Violation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Violation {
    field: String,
    subject: String,
    description: String,
}

pub(super) fn read(reply: Reply) -> Reading {
    let (verdict, reason) =
        if reply.status == 200 { (Verdict::Accepted, "".into()) } else { refusal(&reply) };
    let unauthorized = verdict == Verdict::Unprocessed;
    let answer = Answer {
        verdict,
        reason,
        request_id: None,
        dead_since: None,
        response: Some((reply.status, reply.body)),
    };
    if unauthorized { Reading::Unauthorized(answer) } else { Reading::Final(answer) }
}

fn refusal(&Reply { status, retry_after, ref body }: &Reply) -> Meaning {
    let error = serde_json::from_slice(body).map(|body: Body| body.error).unwrap_or_default();
    let doubtful = Verdict::Doubtful(Doubt::Refused);
    let (verdict, reason) = match (status, error.code()) {
        (404, "UNREGISTERED") => (Verdict::Dead, "UNREGISTERED: the app was removed or the token expired"),
        (400, _) if error.blames_token() => (Verdict::Dead, "INVALID_ARGUMENT: the token is malformed"),
        (400 | 413, _) => {
            let part = error.faulty_field().unwrap_or("the message");
            let reason =
                format!("INVALID_ARGUMENT: FCM refused {part}; check the size, the data and `extra`");
            return (doubtful, reason.into());
        }
        (401, "THIRD_PARTY_AUTH_ERROR" | "APNS_AUTH_ERROR") => {
            (Verdict::Refused, "THIRD_PARTY_AUTH_ERROR: renew the project's APNs or web push key in Firebase")
        }
        (401, _) => (Verdict::Unprocessed, "UNAUTHENTICATED: the access token was refused"),
        (403, "SENDER_ID_MISMATCH") => {
            (doubtful, "SENDER_ID_MISMATCH: the token is another project's; check `service_account`")
        }
        (403, _) => (
            Verdict::Misconfigured,
            "PERMISSION_DENIED: check the project in `service_account`, enable its FCM API, and grant \
             the account cloudmessaging.messages.create",
        ),
        (404, _) => {
            (Verdict::Misconfigured, "NOT_FOUND: check `endpoint` and the project in `service_account`")
        }
        (429, _) if error.blames_device() => {
            (Verdict::DeviceBusy { retry_after }, "QUOTA_EXCEEDED: the device has had too many messages")
        }
        (429, _) => (Verdict::Throttled { retry_after }, "QUOTA_EXCEEDED: the project is over its quota"),
        (503, _) if error.is_own() => (Verdict::Error { retry_after }, "UNAVAILABLE: FCM is overloaded"),
        (500.., _) if error.is_own() => (Verdict::Error { retry_after }, "INTERNAL: FCM failed"),
        _ => return reply::unexplained(status, retry_after),
    };
    (verdict, reason.into())
}

impl Status {
    fn code(&self) -> &str {
        self.details.iter().find_map(|detail| detail.error_code.as_deref()).unwrap_or_default()
    }

    /// Whether FCM wrote this, and not a gateway in front of it.
    fn is_own(&self) -> bool {
        !self.status.is_empty() || !self.code().is_empty()
    }

    fn fields(&self) -> impl Iterator<Item = &str> {
        self.details.iter().flat_map(|detail| &detail.field_violations).map(|violation| &*violation.field)
    }

    /// A path in the request, which unlike FCM's free text is the same for every device.
    fn faulty_field(&self) -> Option<&str> {
        self.fields().find(|field| field.starts_with("message.") && field.len() <= 64)
    }

    fn blames_token(&self) -> bool {
        let message = self.message.to_lowercase();
        self.fields().any(|field| field == "message.token")
            || (message.contains("registration token") && message.contains("not a valid"))
            || message.contains("registration token is not valid")
    }

    fn blames_device(&self) -> bool {
        let violations = self.details.iter().flat_map(|detail| &detail.violations);
        let mut texts = violations.flat_map(|v| [&v.subject, &v.description]).chain([&self.message]);
        texts.any(|text| text.to_lowercase().contains("device"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_reply_gets_its_verdict() {
        crate::tests::check_replies("fcm", super::read);
    }
}
