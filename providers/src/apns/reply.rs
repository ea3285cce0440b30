//! What APNs' replies mean. A token is dead only when the body says so, never by the status alone.

use serde::Deserialize;

use crate::{
    Answer, Doubt, Verdict,
    reply::{self, Meaning, Reading, Reply},
};

#[derive(Deserialize)]
struct Body<'a> {
    reason: &'a str,
}

pub(super) fn read(reply: Reply, is_probe: bool) -> Reading {
    let code = code(&reply);
    // A probe names no real device, so this refusal is the best that it can get.
    let passed = reply.status == 200 || (is_probe && code == "BadDeviceToken");
    let (verdict, reason) = if passed { (Verdict::Accepted, "".into()) } else { refusal(&reply, code) };
    let unauthorized = code == "ExpiredProviderToken";
    let answer = Answer {
        verdict,
        reason,
        request_id: None,
        dead_since: None,
        response: Some((reply.status, reply.body)),
    };
    if unauthorized { Reading::Unauthorized(answer) } else { Reading::Final(answer) }
}

/// A connection is bound to the key and the topics of its first push, and limits how often its access
/// token may change. So whatever mends one of these refusals takes effect on a new connection.
pub(super) fn spoils_connection(reply: &Reply) -> bool {
    match code(reply) {
        "IdleTimeout" | "Shutdown" | "TopicDisallowed" | "TooManyProviderTokenUpdates" => true,
        code => reply.status == 403 && !code.is_empty(),
    }
}

/// APNs' one word for a refusal, or nothing. Any other text might hold a token.
fn code(reply: &Reply) -> &str {
    if reply.status == 200 {
        return "";
    }
    let is_word = |code: &&str| code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
    serde_json::from_slice(&reply.body).ok().map(|body: Body| body.reason).filter(is_word).unwrap_or_default()
}

fn refusal(&Reply { status, retry_after, .. }: &Reply, code: &str) -> Meaning {
    let (doubtful, wrong) = (Verdict::Doubtful, Verdict::Misconfigured);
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
        (_, "BadTopic" | "MissingTopic" | "TopicDisallowed") => {
            (wrong, "set `topic` to the app's bundle id, and check that the key may send to it")
        }
        (_, "BadEnvironmentKeyIdInToken") => {
            (wrong, "the key is for the other environment; check `endpoint`")
        }
        (
            _,
            "InvalidProviderToken"
            | "MissingProviderToken"
            | "BadCertificate"
            | "BadCertificateEnvironment"
            | "Forbidden",
        ) => (wrong, "APNs refused the key; check `key_file`, `key_id` and `team_id`"),

        (_, "ExpiredProviderToken") => (Verdict::Unprocessed, "the access token was refused"),
        (_, "IdleTimeout" | "UnrelatedKeyIdInToken") => (Verdict::Unprocessed, "a new connection is needed"),
        (_, "TooManyProviderTokenUpdates") => {
            (Verdict::Throttled { retry_after }, "the access token was renewed too often; check the clock")
        }
        // It concerns one server, and must not cost the device its retry.
        (_, "Shutdown") => (Verdict::Outage { retry_after }, "the server is shutting down"),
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
        for (status, code, spoils) in [
            (400, "IdleTimeout", true),
            (403, "UnrelatedKeyIdInToken", true),
            (503, "Shutdown", true),
            (400, "BadDeviceToken", false),
            (429, "TooManyRequests", false),
            (500, "InternalServerError", false),
        ] {
            let reply = Reply { status, retry_after: None, body: format!(r#"{{"reason":"{code}"}}"#).into() };
            assert_eq!(spoils_connection(&reply), spoils, "{code}");
        }
    }
}
