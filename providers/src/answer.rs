//! What a provider's answer means for the devices that the request named.

use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

use bytes::Bytes;

/// The end of one request.
#[derive(Clone)]
pub struct Answer {
    pub verdict: Verdict,
    /// Why, for people; empty for [`Verdict::Accepted`]. Equal causes give equal text, with no token in
    /// it. Where the set-up or the payload may be at fault, it names the remedy.
    pub reason: Cow<'static, str>,
    /// What the provider's support asks for, where a request has such an id.
    pub request_id: Option<Arc<str>>,
    /// For [`Verdict::Dead`], since when, if the provider says. A token that was registered later is alive.
    pub dead_since_ms: Option<i64>,
    /// The HTTP status and body, if a response came.
    pub response: Option<(u16, Bytes)>,
}

impl Answer {
    /// An answer that no response came with.
    pub fn new(verdict: Verdict, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { verdict, reason: reason.into(), request_id: None, dead_since_ms: None, response: None }
    }

    pub(crate) fn outage(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Verdict::Outage { retry_after: None }, reason)
    }

    pub(crate) fn unsent() -> Self {
        Self::new(Verdict::Unprocessed, "the connection did not take the request")
    }

    pub(crate) fn cut_off() -> Self {
        Self::new(Verdict::Unknown, "the connection failed before an answer came")
    }
}

/// Leaves out the body, which can list tokens.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("verdict", &self.verdict)
            .field("reason", &self.reason)
            .field("request_id", &self.request_id)
            .field("status", &self.response.as_ref().map(|(status, _)| status))
            .finish()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The provider took the message for every token.
    Accepted,
    /// It took the message, except for the tokens at these ascending positions, which are dead.
    Partial { dead: Vec<usize> },
    /// The token will never work again.
    Dead,
    /// A lasting refusal that concerns this device alone and leaves its token good.
    Refused,
    /// A lasting refusal that a wrong set-up or payload would draw for every device.
    Doubtful(Doubt),
    /// This device has had too many messages; the provider as a whole is fine.
    DeviceBusy { retry_after: Option<Duration> },
    /// Too many messages, without a word of whether the limit is the device's or the app's.
    Limited { retry_after: Option<Duration> },
    /// The provider's own report of an internal error, which can follow a delivery.
    Error { retry_after: Option<Duration> },
    /// The app is over its quota.
    Throttled { retry_after: Option<Duration> },
    /// The provider or its token endpoint was not reached, or only a gateway answered.
    Outage { retry_after: Option<Duration> },
    /// Not processed, and fine to send again at once: a refused stream, or an access token gone stale.
    Unprocessed,
    /// The keys, the project or the payload are wrong for everybody.
    Misconfigured,
    /// The request may have been processed, and no answer says whether it was.
    Unknown,
}

/// What a [`Verdict::Doubtful`] refusal means once the set-up is known to be right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The tokens are dead. Any message accepted under the same credentials settles it.
    Dead,
    /// The tokens are no tokens, unless the payload is at fault. An acceptance of the same payload settles it.
    Malformed,
    /// These devices fail and keep their tokens. An acceptance of the same payload settles it.
    Refused,
    /// The same, but the provider blames the app or the text, so it holds only while others are accepted.
    Denied,
}

impl Verdict {
    /// How long the provider asked to be left alone, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        match *self {
            Self::Throttled { retry_after }
            | Self::Limited { retry_after }
            | Self::DeviceBusy { retry_after }
            | Self::Error { retry_after }
            | Self::Outage { retry_after } => retry_after,
            _ => None,
        }
    }
}
