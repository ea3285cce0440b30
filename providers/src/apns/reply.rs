//! What APNs' replies mean. A token is dead only when the body says so, never by the status alone.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    Answer, Doubt, Verdict,
    reply::{self, Meaning, Reading, Reply},
};

/// How long a connection is trusted to know which topics its key may send to.
const TOPICS_FRESH_FOR: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
struct Body<'a> {
    reason: &'a str,
    /// Of any type, so that an odd one does not hide the reason.
    #[serde(default)]
    timestamp: Value,
}

impl<'a> Body<'a> {
    fn of(reply: &'a Reply) -> Self {
        if reply.status == 200 {
            return Self::default();
        }
        serde_json::from_slice(&reply.body).unwrap_or_default()
    }

    fn code(&self) -> &'a str {
        reply::apple_code(self.reason)
    }
}

pub(super) fn read(reply: Reply, is_probe: bool) -> Reading {
    let body = Body::of(&reply);
    let code = body.code();
    // A probe names no real device, so this refusal is the best that it can get.
    let passed = reply.status == 200 || (is_probe && code == "BadDeviceToken");
    let (verdict, reason) = if passed { (Verdict::Accepted, "".into()) } else { refusal(&reply, code) };
    let unauthorized = code == "ExpiredProviderToken";
    let answer = Answer {
        verdict,
        reason,
        request_id: reply.id.as_deref().filter(|id| is_uuid(id)).map(Into::into),
        dead_since_ms: body.timestamp.as_i64(),
        response: Some((reply.status, reply.body)),
    };
    if unauthorized { Reading::Unauthorized(answer) } else { Reading::Final(answer) }
}

/// A connection is bound to the key and the topics of its first push, and limits how often its access
/// token may change. So whatever mends one of these refusals takes effect on a new connection.
pub(super) fn spoils_connection(reply: &Reply, dialled_at: Instant) -> bool {
    match Body::of(reply).code() {
        "IdleTimeout" | "Shutdown" | "TooManyProviderTokenUpdates" => true,
        // Single devices draw this too, and must not cost a connection each.
        "TopicDisallowed" => dialled_at.elapsed() >= TOPICS_FRESH_FOR,
        code => reply.status == 403 && !code.is_empty(),
    }
}

/// The id is stored and exported, so nothing else may pass for one.
fn is_uuid(id: &str) -> bool {
    id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn refusal(&Reply { status, retry_after, .. }: &Reply, code: &str) -> Meaning {
    let doubtful = Verdict::Doubtful;
    let wrong = Verdict::Misconfigured;
    let (verdict, advice) = match (status, code) {
        (429, "") => return (Verdict::Throttled { retry_after }, "HTTP 429: too many requests".into()),
        (..400, _) | (_, "") => return reply::unexplained(status, retry_after),

        (410, "Unregistered" | "ExpiredToken") => (Verdict::Dead, "the app was removed or the token expired"),
        (_, "BadDeviceToken") => {
            (doubtful(Doubt::Dead), "the token is invalid, or of the other environment; check `endpoint`")
        }
        (_, "DeviceTokenNotForTopic") => (doubtful(Doubt::Dead), "the token is another app's; check `topic`"),
        (_, "MissingDeviceToken") => (Verdict::Refused, "the token is empty"),
        (_, "TooManyRequests") => {
            (Verdict::DeviceBusy { retry_after }, "the device has had too many messages")
        }
        (_, "BadPath") => (doubtful(Doubt::Refused), "the token is malformed, or `endpoint` is wrong"),
        (_, "PayloadTooLarge") => (doubtful(Doubt::Refused), "shorten the text or the data"),

        (
            _,
            "BadCollapseId" | "BadExpirationDate" | "BadMessageId" | "BadPriority" | "InvalidPushType"
            | "DuplicateHeaders" | "PayloadEmpty" | "MethodNotAllowed",
        ) => (wrong, "APNs refused the request; check `mode`, `extra` and `endpoint`"),
        (_, "BadTopic" | "MissingTopic") => (wrong, "set `topic` to the app's bundle id"),
        (_, "TopicDisallowed") => (
            doubtful(Doubt::Denied),
            "check that `topic` is the app's bundle id, and that the key may send to it",
        ),
        // The first is in Apple's table, and the second is what the service says.
        (_, "BadEnvironmentKeyIdInToken" | "BadEnvironmentKeyInToken") => {
            (wrong, "the key is for the other environment; check `endpoint`")
        }

        (_, "ExpiredProviderToken") => (Verdict::Unprocessed, "the access token was refused"),
        (_, "IdleTimeout" | "UnrelatedKeyIdInToken") => (Verdict::Unprocessed, "a new connection is needed"),
        (_, "TooManyProviderTokenUpdates") => {
            (Verdict::Throttled { retry_after }, "the access token was renewed too often; check the clock")
        }
        // It concerns one server, and must not cost the device its retry.
        (_, "Shutdown") => (Verdict::Outage { retry_after }, "the server is shutting down"),
        (403, _) => (wrong, "APNs refused the key; check `key_file`, `key_id` and `team_id`"),
        (500.., _) => (Verdict::Error { retry_after }, "APNs failed"),
        _ => (doubtful(Doubt::Refused), "APNs refused the message; check the set-up and `extra`"),
    };
    (verdict, format!("{code}: {advice}").into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::check_replies;

    #[test]
    fn every_reply_gets_its_verdict() {
        check_replies("apns", |reply| read(reply, false));
    }

    #[test]
    fn only_refusals_that_stick_to_a_connection_spoil_it() {
        for (status, code, seconds_old, spoils) in [
            (400, "IdleTimeout", 0, true),
            (403, "UnrelatedKeyIdInToken", 0, true),
            (503, "Shutdown", 0, true),
            (400, "TopicDisallowed", 0, false),
            (400, "TopicDisallowed", 60, true),
            (400, "BadDeviceToken", 60, false),
            (429, "TooManyRequests", 60, false),
            (500, "InternalServerError", 60, false),
        ] {
            let body = format!(r#"{{"reason":"{code}"}}"#).into();
            let reply = Reply { status, retry_after: None, id: None, body };
            let dialled_at = Instant::now() - Duration::from_secs(seconds_old);
            assert_eq!(spoils_connection(&reply, dialled_at), spoils, "{code}");
        }
    }
}
