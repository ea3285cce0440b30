//! An HTTP response, before a provider has said what it means.

use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

use crate::{Answer, Verdict};

/// A wrong `Retry-After` must not stall a provider for days.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub(crate) struct Reply {
    pub status: u16,
    pub retry_after: Option<Duration>,
    /// The provider's id of the request, where it comes in a header.
    pub id: Option<Box<str>>,
    /// As much as arrived, which may not be all.
    pub body: Bytes,
}

/// What a reply says about the request and about its access token.
#[derive(Debug)]
pub(crate) enum Reading {
    /// The access token was not at fault.
    Final(Answer),
    /// The access token was refused. The answer stands unless the credentials prove to be wrong.
    Unauthorized(Answer),
}

impl Reply {
    pub fn head(status: StatusCode, headers: &HeaderMap) -> Self {
        let retry_after = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        Self {
            status: status.as_u16(),
            retry_after: retry_after.and_then(|value| wait(value, Timestamp::now())),
            id: None,
            body: Bytes::new(),
        }
    }

    /// Reads until the body ends, fails or reaches `limit` bytes.
    pub async fn read_body<E>(
        &mut self,
        mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
        limit: usize,
    ) {
        while self.body.len() < limit
            && let Some(Ok(chunk)) = chunks.next().await
        {
            if self.body.is_empty() {
                self.body = chunk;
            } else if !chunk.is_empty() {
                let mut body = Vec::from(std::mem::take(&mut self.body));
                body.extend_from_slice(&chunk);
                self.body = body.into();
            }
        }
    }

    pub async fn read(response: reqwest::Response, limit: usize) -> Self {
        let mut reply = Self::head(response.status(), response.headers());
        reply.read_body(response.bytes_stream(), limit).await;
        reply
    }
}

/// A verdict and its reason.
pub(crate) type Meaning = (Verdict, Cow<'static, str>);

/// What a status means when the body is not the provider's own.
pub(crate) fn unexplained(status: u16, retry_after: Option<Duration>) -> Meaning {
    let (verdict, advice) = match status {
        200..300 => (Verdict::Unknown, "the reply could not be read"),
        408 | 500.. => (Verdict::Outage { retry_after }, "the provider is not answering"),
        _ => (Verdict::Misconfigured, "check `endpoint` and the credentials"),
    };
    (verdict, format!("HTTP {status}: {advice}").into())
}

/// Apple's one word for a refusal, or nothing. Any other text might hold a token.
pub(crate) fn apple_code(reason: &str) -> &str {
    let is_word = reason.len() <= 40 && reason.bytes().all(|byte| byte.is_ascii_alphabetic());
    if is_word { reason } else { "" }
}

/// Reads `Retry-After`, which is either seconds or a date.
fn wait(value: &str, now: Timestamp) -> Option<Duration> {
    let wait = match value.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let until = DateTimeParser::new().parse_timestamp(value).ok()?;
            until.duration_since(now).try_into().unwrap_or_default()
        }
    };
    Some(wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2027-01-02T09:00:00Z".parse().unwrap();
        for (value, seconds) in [
            ("30", Some(30)),
            ("Sat, 02 Jan 2027 09:01:00 GMT", Some(60)),
            ("Sat, 02 Jan 2027 08:00:00 GMT", Some(0)),
            ("18446744073709551615", Some(3600)),
            ("soon", None),
        ] {
            assert_eq!(wait(value, now), seconds.map(Duration::from_secs), "{value}");
        }
    }

    #[tokio::test]
    async fn endless_body_is_read_only_to_the_limit() {
        let mut reply = Reply::head(StatusCode::OK, &HeaderMap::new());
        reply.read_body(futures::stream::repeat(Ok::<_, ()>(Bytes::from("abcd"))), 12).await;
        assert_eq!(reply.body, "abcdabcdabcd");
    }
}
