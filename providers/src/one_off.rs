//! Requests that belong to no delivery and leave no record: test sends and probes.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;

use crate::{Answer, Client, Message, Payload, Verdict};

/// Enough for a stale access token, or a closing connection, to be replaced.
const TRIES: usize = 5;

pub async fn send(client: &dyn Client, payload: &Payload, token: Bytes, timeout: Duration) -> Answer {
    let attempt = async || match client.reserve(1).await {
        Ok(mut slots) => within(timeout, slots.send(payload, std::slice::from_ref(&token))).await,
        Err(answer) => answer,
    };
    let mut answer = attempt().await;
    for _ in 1..TRIES {
        if answer.verdict == Verdict::Unprocessed {
            answer = attempt().await;
        }
    }
    answer
}

/// A request that times out may have been processed all the same.
pub fn within(timeout: Duration, request: impl Future<Output = Answer>) -> impl Future<Output = Answer> {
    let late = |_| Answer::new(Verdict::Unknown, "no answer came within the request timeout");
    tokio::time::timeout(timeout, request).map(move |answer| answer.unwrap_or_else(late))
}

/// A message that only serves to see whether a provider answers.
pub fn check_message() -> Message {
    Message {
        title: "Fanfare".into(),
        body: "Checking the connection".into(),
        tag: "fanfare-check".into(),
        label: "check".into(),
        lifetime: Duration::from_secs(60),
        sent_at: jiff::Timestamp::now(),
        validate_only: true,
        ..Message::default()
    }
}
