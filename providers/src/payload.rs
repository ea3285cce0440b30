//! A request, serialised once, with a gap for its tokens.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, header::CONTENT_TYPE};
use serde_json::{Map, Value};

use crate::{PayloadError, Provider};

/// Every provider takes this many bytes besides the tokens. Only Apple says exactly what it counts, so
/// the whole body counts here, which leaves the others a margin.
const LIMIT: usize = 4096;
const VALIDATE_ONLY: &str = r#""validate_only":true,"#;

/// A request that lacks only its tokens, so that a campaign's JSON is built once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Payload {
    envelope: Arc<Envelope>,
    /// The body from its tokens on, which holds every text of the message.
    fields: Arc<str>,
}

/// What messages share when they differ only in their texts.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Envelope {
    provider: Provider,
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The body up to its tokens. Empty if it holds none.
    opening: String,
    is_probe: bool,
}

impl Payload {
    /// Wraps `message`, whose field `target` is to hold the tokens.
    pub(crate) fn new(
        provider: Provider,
        target: &str,
        message: Map<String, Value>,
        is_probe: bool,
    ) -> Result<Self, PayloadError> {
        let (open, close) = if provider.tokens_per_request() > 1 { ("[", "]") } else { ("", "") };
        let flag = if is_probe { VALIDATE_ONLY } else { "" };
        let fields: String =
            message.into_iter().map(|(name, value)| format!(",{}:{value}", Value::from(name))).collect();
        let opening = format!(r#"{{{flag}"message":{{"{target}":{open}"#);
        let headers = vec![(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        let envelope = Envelope { provider, headers, opening, is_probe };
        Self::checked(envelope.into(), format!("{close}{fields}}}}}"))
    }

    /// For a provider that takes the token in the URL, and `message` as the whole body.
    pub(crate) fn without_tokens(
        provider: Provider,
        headers: Vec<(HeaderName, HeaderValue)>,
        message: Map<String, Value>,
        is_probe: bool,
    ) -> Result<Self, PayloadError> {
        let envelope = Envelope { provider, headers, opening: String::new(), is_probe };
        Self::checked(envelope.into(), Value::from(message).to_string())
    }

    pub fn headers(&self) -> &[(HeaderName, HeaderValue)] {
        &self.envelope.headers
    }

    pub(crate) fn is_probe(&self) -> bool {
        self.envelope.is_probe
    }

    pub(crate) fn fields(&self) -> &str {
        &self.fields
    }

    pub(crate) fn with_fields(&self, fields: String) -> Result<Self, PayloadError> {
        Self::checked(self.envelope.clone(), fields)
    }

    fn checked(envelope: Arc<Envelope>, fields: String) -> Result<Self, PayloadError> {
        let size = envelope.size() + fields.len();
        if size > LIMIT {
            return Err(PayloadError::TooBig { provider: envelope.provider, size, limit: LIMIT });
        }
        Ok(Self { envelope, fields: fields.into() })
    }

    /// The exact body for `tokens`: at least one, and at most [`Provider::tokens_per_request`].
    pub fn body(&self, tokens: &[Bytes]) -> Bytes {
        let opening = &self.envelope.opening;
        let fields = &self.fields;
        let tokens = if opening.is_empty() { &[] } else { tokens };
        let quoted: usize = tokens.iter().map(|token| token.len() + r#""","#.len()).sum();
        let mut body = Vec::with_capacity(opening.len() + quoted.saturating_sub(1) + fields.len());
        body.extend_from_slice(opening.as_bytes());
        for (position, token) in tokens.iter().enumerate() {
            if position > 0 {
                body.push(b',');
            }
            serde_json::to_writer(&mut body, &String::from_utf8_lossy(token))
                .expect("a vector takes any text");
        }
        body.extend_from_slice(fields.as_bytes());
        body.into()
    }

    /// How much longer the message could be.
    pub fn bytes_left(&self) -> usize {
        LIMIT - self.envelope.size() - self.fields.len()
    }
}

impl Envelope {
    /// A probe's flag is left out, so that a message that fits can always be probed with.
    fn size(&self) -> usize {
        self.opening.len().saturating_sub(if self.is_probe { VALIDATE_ONLY.len() } else { 0 })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn payload(text: &str) -> Result<Payload, PayloadError> {
        Payload::new(Provider::Huawei, "token", Map::from_iter([("data".into(), text.into())]), false)
    }

    #[test]
    fn no_token_can_break_out_of_its_string() {
        let tokens = [&b"plain"[..], br#"a","topic":"all\"#, b"\n\xff"].map(Bytes::from_static);
        let body: Value = serde_json::from_slice(&payload("x").unwrap().body(&tokens)).unwrap();
        let tokens = ["plain", r#"a","topic":"all\"#, "\n\u{fffd}"];
        assert_eq!(body, json!({"message": {"token": tokens, "data": "x"}}));
    }

    #[test]
    fn bytes_left_is_exactly_what_still_fits() {
        let room = payload("").unwrap().bytes_left();
        assert_eq!(payload(&"x".repeat(room)).unwrap().bytes_left(), 0);
        let too_big = PayloadError::TooBig { provider: Provider::Huawei, size: 4097, limit: 4096 };
        assert_eq!(payload(&"x".repeat(room + 1)).unwrap_err(), too_big);
    }
}
