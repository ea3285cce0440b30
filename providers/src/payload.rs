//! A request body, serialised once, with a gap for its tokens.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Map, Value};

use crate::{PayloadError, Provider};

/// Both providers take this many bytes besides the tokens. Neither says exactly what it counts, so
/// the whole request counts here, which leaves a margin.
const LIMIT: usize = 4096;
const VALIDATE_ONLY: &str = r#""validate_only":true,"#;

/// A request body that lacks only its tokens, so that a campaign's JSON is built once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Payload(Arc<Halves>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Halves {
    provider: Provider,
    before: Arc<str>,
    /// Every field of the message but its tokens.
    after: String,
}

impl Payload {
    /// Wraps `message`, whose field `target` is to hold the tokens.
    pub(crate) fn new(
        provider: Provider,
        target: &str,
        message: Map<String, Value>,
        validate_only: bool,
    ) -> Result<Self, PayloadError> {
        let (open, close) = if provider.tokens_per_request() > 1 { ("[", "]") } else { ("", "") };
        let flag = if validate_only { VALIDATE_ONLY } else { "" };
        let fields: String =
            message.into_iter().map(|(name, value)| format!(",{}:{value}", Value::from(name))).collect();
        let before = format!(r#"{{{flag}"message":{{"{target}":{open}"#);
        let after = format!("{close}{fields}}}}}");
        Self::checked(Halves { provider, before: before.into(), after })
    }

    /// The part that holds the message's texts.
    pub(crate) fn fields(&self) -> &str {
        &self.0.after
    }

    pub(crate) fn with_fields(&self, after: String) -> Result<Self, PayloadError> {
        Self::checked(Halves { provider: self.0.provider, before: self.0.before.clone(), after })
    }

    fn checked(halves: Halves) -> Result<Self, PayloadError> {
        // The flag is left out, so that a message that fits can always be probed with.
        let size = halves.before[1..].trim_start_matches(VALIDATE_ONLY).len() + 1 + halves.after.len();
        if size > LIMIT {
            return Err(PayloadError::TooBig { provider: halves.provider, size, limit: LIMIT });
        }
        Ok(Self(Arc::new(halves)))
    }

    /// The exact request for `tokens`: at least one, and at most [`Provider::tokens_per_request`].
    pub fn body(&self, tokens: &[Bytes]) -> Bytes {
        let Halves { before, after, .. } = &*self.0;
        let quoted: usize = tokens.iter().map(|token| token.len() + r#""","#.len()).sum();
        let mut body = Vec::with_capacity(before.len() + quoted.saturating_sub(1) + after.len());
        body.extend_from_slice(before.as_bytes());
        for (position, token) in tokens.iter().enumerate() {
            if position > 0 {
                body.push(b',');
            }
            push_quoted(&mut body, token);
        }
        body.extend_from_slice(after.as_bytes());
        body.into()
    }

    /// How much longer the message could be.
    pub fn bytes_left(&self) -> usize {
        LIMIT.saturating_sub(self.0.before.len() + self.0.after.len())
    }
}

fn push_quoted(body: &mut Vec<u8>, token: &[u8]) {
    // Without an early exit the compiler checks many bytes at a time.
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    if token.iter().fold(true, |plain, &byte| plain & is_plain(byte)) {
        body.push(b'"');
        body.extend_from_slice(token);
        body.push(b'"');
    } else {
        body.extend_from_slice(Value::from(String::from_utf8_lossy(token)).to_string().as_bytes());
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
