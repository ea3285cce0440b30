//! A JWT taken apart, for Google's assertions and Apple's provider tokens alike.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) struct Jwt<'a, Claims> {
    pub header: Value,
    pub claims: Claims,
    /// What the signature covers.
    pub signed: &'a [u8],
    pub signature: Vec<u8>,
}

impl<'a, Claims: DeserializeOwned> Jwt<'a, Claims> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        Some(Self {
            header: serde_json::from_slice(&decode(header)?).ok()?,
            claims: serde_json::from_slice(&decode(claims)?).ok()?,
            signed: signed.as_bytes(),
            signature: decode(signature)?,
        })
    }
}

/// Takes padding, which JWTs should not have but yup-oauth2's do.
fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok()
}
