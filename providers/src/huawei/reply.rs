//! What Huawei's replies mean. Errors come with HTTP 200 too, so the result code decides, and the
//! status counts only where there is none.

use std::{collections::HashSet, time::Duration};

use bytes::Bytes;
use serde::Deserialize;

use crate::{
    Answer, Doubt, Verdict,
    reply::{self, Meaning, Reading, Reply},
};

/// Huawei counts its quota by the second and documents no `Retry-After`.
const QUOTA_WINDOW: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    code: Option<String>,
    msg: Option<String>,
    request_id: Option<String>,
}

/// The JSON inside the `msg` of a partial success.
#[derive(Deserialize)]
struct Partial {
    success: usize,
    failure: usize,
    illegal_tokens: Vec<String>,
}

pub(super) fn read(reply: Reply, tokens: &[Bytes]) -> Reading {
    let body: Body = serde_json::from_slice(&reply.body).unwrap_or_default();
    let code = body.code.and_then(|code| code.parse().ok());
    let (verdict, reason) = match code {
        Some(80000000) => (Verdict::Accepted, "".into()),
        Some(80100000) => partial_success(&body.msg.unwrap_or_default(), tokens),
        Some(code) => by_code(code, reply.retry_after),
        None => by_status(&reply),
    };
    let unauthorized = verdict == Verdict::Unprocessed || code == Some(80600003);
    let request_id = body.request_id.filter(|id| !id.is_empty()).map(Into::into);
    let answer = Answer {
        verdict,
        reason,
        request_id,
        dead_since_ms: None,
        response: Some((reply.status, reply.body)),
    };
    if unauthorized { Reading::Unauthorized(answer) } else { Reading::Final(answer) }
}

fn by_code(code: u32, retry_after: Option<Duration>) -> Meaning {
    let wrong = Verdict::Misconfigured;
    let denied = Verdict::Doubtful(Doubt::Denied);
    let (verdict, reason) = match code {
        80300007 => (
            Verdict::Doubtful(Doubt::Dead),
            "the token is invalid; if all are, check `client_id` and `endpoint`",
        ),
        80200001 | 80200003 | 80200005 => (Verdict::Unprocessed, "the access token was refused"),
        80600003 => (Verdict::Outage { retry_after }, "Push Kit could not check the access token"),
        80100001 | 80100003 => (wrong, "the message is malformed; check `tap_action` and `extra`"),
        80100004 => (wrong, "the message would already have expired; lengthen its lifetime"),
        80100013 => (wrong, "the collapse key is invalid; check `extra`"),
        80100016 => (denied, "the content was judged sensitive; reword the message"),
        80100018 => (wrong, "the content differs from what was reviewed; send the reviewed text"),
        80100002 => (wrong, "a system message takes one token only; check `extra`"),
        80300008 => {
            (Verdict::Doubtful(Doubt::Refused), "the message is too big; shorten the text or the data")
        }
        80300010 => (wrong, "the request must name 1 to 1,000 tokens; check `endpoint`"),
        80300002 => {
            (denied, "the app may not send; enable Push Kit, and check that `client_id` is this app's")
        }
        80300011 => (wrong, "the app may not send high-level notifications; lower the importance"),
        80300013 => {
            (wrong, "the receipt URL is unusable; check it and its certificate in AppGallery Connect")
        }
        80100017 => (throttled(retry_after), "too many sends at once"),
        81000001 => (Verdict::Error { retry_after }, "Huawei failed"),
        _ => (
            Verdict::Doubtful(Doubt::Refused),
            "Huawei refused the message; look the code up in its reference",
        ),
    };
    (verdict, format!("{code}: {reason}").into())
}

fn by_status(reply: &Reply) -> Meaning {
    match reply.status {
        401 => (Verdict::Unprocessed, "HTTP 401: the access token was refused".into()),
        429 | 503 => (throttled(reply.retry_after), "the app is over its quota at Huawei".into()),
        status => reply::unexplained(status, reply.retry_after),
    }
}

fn throttled(retry_after: Option<Duration>) -> Verdict {
    Verdict::Throttled { retry_after: retry_after.or(Some(QUOTA_WINDOW)) }
}

fn partial_success(msg: &str, tokens: &[Bytes]) -> Meaning {
    match illegal_positions(msg, tokens) {
        None => (Verdict::Unknown, "80100000: the partial success does not add up".into()),
        Some(dead) if dead.is_empty() => (Verdict::Accepted, "".into()),
        // With nothing accepted, nothing shows that the credentials fit these tokens.
        Some(dead) if dead.len() == tokens.len() => by_code(80300007, None),
        Some(dead) => (Verdict::Partial { dead }, "80100000: the token is invalid".into()),
    }
}

/// Where the listed tokens stood in the request, if the counts and the list agree with it.
fn illegal_positions(msg: &str, tokens: &[Bytes]) -> Option<Vec<usize>> {
    let Partial { success, failure, illegal_tokens } = serde_json::from_str(msg).ok()?;
    let mut listed: HashSet<_> = illegal_tokens.iter().map(String::as_bytes).collect();
    let dead: Vec<_> = (0..tokens.len()).filter(|&position| listed.remove(&*tokens[position])).collect();
    (failure == illegal_tokens.len() && failure == dead.len() && success == tokens.len() - failure)
        .then_some(dead)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_reply_gets_its_verdict() {
        let tokens = ["tokA", "tokB", "tokC"].map(Into::into);
        crate::tests::check_replies("huawei", |reply| super::read(reply, &tokens));
    }
}
