//! Access tokens from a Google service account's key file.

use std::{path::Path, time::Duration};

use futures::future::BoxFuture;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use jiff::Timestamp;
use rustls::{
    SignatureAlgorithm,
    crypto::ring::sign::any_supported_type,
    pki_types::{PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;
use yup_oauth2::{
    CustomHyperClientBuilder, Error, ServiceAccountAuthenticator, ServiceAccountKey, error::AuthErrorCode,
};

use crate::{
    Answer, Endpoint, Network, SetupError, Verdict,
    credentials::{Grant, Issuer, unreadable_grant},
    network::unreachable,
    setup::read_file,
};

const SCOPE: &str = "https://www.googleapis.com/auth/firebase.messaging";
const NEW_KEY: &str = "generate a new private key in the Firebase console, under Service accounts";

pub(super) struct ServiceAccount {
    key: ServiceAccountKey,
    network: Network,
}

impl ServiceAccount {
    pub fn read(path: &Path, network: &Network) -> Result<Self, SetupError> {
        let key = parse_key(&read_file(path, "service_account")?)
            .map_err(|fault| SetupError::in_file(path, format!("{fault}; {NEW_KEY}")))?;
        Ok(Self { key, network: network.clone() })
    }

    pub fn key(&self) -> &ServiceAccountKey {
        &self.key
    }

    pub fn project(&self) -> &str {
        self.key.project_id.as_deref().unwrap_or_default()
    }

    /// Builds an authenticator each time: one that was kept would hand back a refused token from its cache.
    async fn fetch(&self) -> Result<yup_oauth2::AccessToken, Error> {
        let client = Client::builder(TokioExecutor::new()).build(self.network.connector("http/1.1"));
        let builder = ServiceAccountAuthenticator::with_client(
            self.key.clone(),
            CustomHyperClientBuilder::from(client),
        );
        builder.build().await?.token(&[SCOPE]).await
    }
}

impl Issuer for ServiceAccount {
    fn issue(&self) -> BoxFuture<'_, Result<Grant, Answer>> {
        Box::pin(async {
            let token = self.fetch().await.map_err(failure)?;
            let lifetime = token.expiration_time().map(|expiry| {
                let seconds = expiry.unix_timestamp() - Timestamp::now().as_second();
                Duration::from_secs(seconds.try_into().unwrap_or_default())
            });
            Ok(Grant { access_token: token.token().ok_or_else(unreadable_grant)?.into(), lifetime })
        })
    }

    fn remedy(&self) -> &'static str {
        "FCM refuses every fresh access token; check `service_account` and `endpoint`"
    }
}

/// Describes a fault without serde's messages, which can quote the file.
fn parse_key(text: &str) -> Result<ServiceAccountKey, String> {
    let json: Value = serde_json::from_str(text).map_err(|e| format!("is not JSON at line {}", e.line()))?;
    for field in ["project_id", "client_email", "private_key", "token_uri"] {
        if json[field].as_str().is_none_or(str::is_empty) {
            return Err(format!("is not a service account key, as it has no `{field}`"));
        }
    }
    let mut key: ServiceAccountKey =
        serde_json::from_value(json).map_err(|_| "has a field that is not text")?;

    let token_uri: Endpoint = key.token_uri.parse().map_err(|_| "its `token_uri` is not an https:// URL")?;
    key.token_uri = token_uri.to_string();
    PrivateKeyDer::from_pem_slice(key.private_key.as_bytes())
        .ok()
        .and_then(|der| any_supported_type(&der).ok())
        .filter(|signer| signer.algorithm() == SignatureAlgorithm::RSA)
        .ok_or("its `private_key` is not an RSA key")?;
    Ok(key)
}

/// yup-oauth2 hides the HTTP status, so only the OAuth error code can blame the key.
fn failure(error: Error) -> Answer {
    match error {
        Error::AuthError(error) if blames_key(&error.error) => {
            let code = error.error.as_str();
            let reason = format!("Google refused the key ({code}); check the clock, or {NEW_KEY}");
            Answer::new(Verdict::Misconfigured, reason)
        }
        Error::HttpClientError(_) | Error::HttpError(_) => unreachable("the token endpoint", &error),
        _ => unreadable_grant(),
    }
}

fn blames_key(code: &AuthErrorCode) -> bool {
    match code {
        AuthErrorCode::Other(code) => matches!(code.as_str(), "disabled_client" | "deleted_client"),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{reply::Reading, tests::check_replies};

    #[test]
    fn every_refusal_gets_its_verdict() {
        check_replies("fcm-token", |reply| {
            Reading::Final(failure(Error::AuthError(serde_json::from_slice(&reply.body).unwrap())))
        });
    }
}
