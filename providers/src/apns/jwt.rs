//! Access tokens that are signed here, with a team's `.p8` key. Apple calls them provider tokens.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::future::BoxFuture;
use jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair},
};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::json;

use super::Settings;
use crate::{
    Answer, SetupError,
    credentials::{Grant, Issuer, RENEW_AHEAD},
    setup::read_file,
};

/// Apple refuses a renewal within 20 minutes, and a token that is older than 60.
const RENEW_AFTER: Duration = Duration::from_secs(50 * 60);

pub(super) struct SigningKey {
    key: EcdsaKeyPair,
    key_id: String,
    team_id: String,
}

impl SigningKey {
    pub fn read(settings: &Settings) -> Result<Self, SetupError> {
        let path = &settings.key_file;
        let key = parse_key(&read_file(path, "key_file")?).ok_or_else(|| {
            let fault =
                "is not an APNs key; download the .p8 file from the Apple Developer account, under Keys";
            SetupError::in_file(path, fault)
        })?;
        Ok(Self { key, key_id: settings.key_id.clone(), team_id: settings.team_id.clone() })
    }

    pub fn public(&self) -> String {
        encode(self.key.public_key())
    }

    fn sign(&self, now: Timestamp) -> Option<String> {
        let header = json!({"alg": "ES256", "kid": self.key_id});
        let claims = json!({"iss": self.team_id, "iat": now.as_second()});
        let signed = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes()).ok()?;
        Some(format!("{signed}.{}", encode(signature)))
    }
}

impl Issuer for SigningKey {
    fn issue(&self) -> BoxFuture<'_, Result<Grant, Answer>> {
        Box::pin(async {
            let access_token = self
                .sign(Timestamp::now())
                .ok_or_else(|| Answer::outage("the system gave no random numbers to sign with"))?;
            Ok(Grant { access_token, lifetime: Some(RENEW_AFTER + RENEW_AHEAD) })
        })
    }

    fn remedy(&self) -> &'static str {
        "APNs takes every fresh access token for an expired one; check the clock"
    }

    fn scheme(&self) -> &'static str {
        "bearer"
    }
}

/// A JWT's signature is the fixed form, r and s, and not DER.
fn parse_key(pem: &str) -> Option<EcdsaKeyPair> {
    let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok()?;
    EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der.secret_pkcs8_der(), &SystemRandom::new())
        .ok()
}

fn encode(part: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(part)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::credentials::Credentials;

    #[tokio::test]
    async fn one_token_serves_for_fifty_minutes() {
        let key =
            parse_key(&rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem())
                .unwrap();
        let key = SigningKey { key, key_id: "KEY1234567".into(), team_id: "TEAM123456".into() };
        let credentials = Credentials::new(key, Duration::MAX);
        let token = credentials.access_token().await.unwrap();
        assert_eq!(token.authorization(), credentials.access_token().await.unwrap().authorization());
        assert_eq!(token.renew_after(), Duration::from_secs(3000));
    }
}
