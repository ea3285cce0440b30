//! What FCM's replies mean. A token is dead only when the body says so, never by the status alone.

use std::time::Duration;

use super::status::{Limit, Status};
use crate::{
    Answer, Doubt, Verdict,
    reply::{self, Meaning, Reading, Reply},
};

pub(super) fn read(reply: Reply) -> Reading {
    let (verdict, reason) =
        if reply.status == 200 { (Verdict::Accepted, "".into()) } else { refusal(&reply) };
    let unauthorized = verdict == Verdict::Unprocessed;
    let answer = Answer {
        verdict,
        reason,
        request_id: None,
        dead_since_ms: None,
        response: Some((reply.status, reply.body)),
    };
    if unauthorized { Reading::Unauthorized(answer) } else { Reading::Final(answer) }
}

fn refusal(&Reply { status, retry_after, ref body, .. }: &Reply) -> Meaning {
    let error = Status::parse(body);
    // This comes first, because FCM blames the token for whatever Apple refuses.
    if let (400 | 401 | 429, Some((status, code))) = (status, error.apples_answer()) {
        return apples_refusal(status, code, retry_after);
    }
    let doubtful = Verdict::Doubtful(Doubt::Refused);
    let (verdict, reason) = match (status, error.code()) {
        (404, "UNREGISTERED") => (Verdict::Dead, "UNREGISTERED: the app was removed or the token expired"),
        (400, _) if error.blames_token() => (
            Verdict::Doubtful(Doubt::Malformed),
            "INVALID_ARGUMENT: the token is not valid; if many are not, check `target`, the data and `extra`",
        ),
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
        (429, _) => match error.limit() {
            Some(Limit::Device) => {
                (Verdict::DeviceBusy { retry_after }, "QUOTA_EXCEEDED: the device has had too many messages")
            }
            Some(Limit::Project) => {
                (Verdict::Throttled { retry_after }, "QUOTA_EXCEEDED: the project is over its quota")
            }
            None => (
                Verdict::Limited { retry_after },
                "QUOTA_EXCEEDED: the device or the project is over its limit",
            ),
        },
        (503, _) if error.is_own() => (Verdict::Error { retry_after }, "UNAVAILABLE: FCM is overloaded"),
        (500.., _) if error.is_own() => (Verdict::Error { retry_after }, "INTERNAL: FCM failed"),
        _ => return reply::unexplained(status, retry_after),
    };
    (verdict, reason.into())
}

/// Android phones are served whatever Apple says, so this holds the provider only if nothing is accepted.
fn apples_refusal(status: u16, code: &str, retry_after: Option<Duration>) -> Meaning {
    let refused = Verdict::Doubtful(Doubt::Refused);
    let (verdict, advice) = match (status, code) {
        (410, _) | (_, "Unregistered") => (Verdict::Dead, "the app was removed or the token expired"),
        (429, _) | (_, "TooManyRequests") => {
            (Verdict::DeviceBusy { retry_after }, "the device has had too many messages")
        }
        (_, "BadDeviceToken") => {
            (refused, "check that the app gives Firebase its APNs token with the right environment")
        }
        (_, "BadTopic" | "MissingTopic" | "TopicDisallowed" | "DeviceTokenNotForTopic") => {
            (refused, "check the app's bundle id in Firebase, and that its APNs key may send to it")
        }
        (_, "BadEnvironmentKeyIdInToken" | "BadEnvironmentKeyInToken") => {
            (refused, "give Firebase an APNs key for the environment that the app was built for")
        }
        (403, _) => (refused, "renew the project's APNs key in Firebase"),
        (413, _) | (_, "PayloadTooLarge") => (refused, "shorten the text or the data"),
        (500.., _) => (refused, "Apple failed; retry later"),
        _ => (refused, "Apple refused the message; check `extra.apns` and the iPhone app in Firebase"),
    };
    let code = if code.is_empty() { &status.to_string() } else { code };
    (verdict, format!("ApnsError {code}: {advice}").into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_reply_gets_its_verdict() {
        crate::tests::check_replies("fcm", super::read);
    }
}
