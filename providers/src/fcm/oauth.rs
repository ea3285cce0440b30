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
    CustomHyperClientBuilder, Error, ServiceAccountAuthenticator, ServiceAccountKey,
    error::{AuthError, AuthErrorCode},
};

use crate::{
    Answer, Endpoint, Network, SetupError, Verdict,
    credentials::{Grant, Issuer, MAX_GRANT, unreadable_grant},
    network::unreachable,
    reply::Reply,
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

    /// yup-oauth2 hides the status of a reply that it cannot read, so an empty request asks for it. A
    /// real token endpoint refuses that with an OAuth error; a bare 4xx comes from something else.
    async fn second_look(&self) -> Answer {
        let request = self.network.fresh_http().post(&self.key.token_uri).form(&[("grant_type", "")]);
        let Ok(response) = request.send().await else { return unreadable_grant() };
        let Reply { status, body, .. } = Reply::read(response, MAX_GRANT).await;
        let is_bare = serde_json::from_slice::<AuthError>(&body).is_err();
        if is_bare && (400..500).contains(&status) && ![408, 429].contains(&status) {
            let reason =
                format!("HTTP {status} from the token endpoint; check the key's `token_uri`, or {NEW_KEY}");
            return Answer::new(Verdict::Misconfigured, reason);
        }
        unreadable_grant()
    }
}

impl Issuer for ServiceAccount {
    fn issue(&self) -> BoxFuture<'_, Result<Grant, Answer>> {
        Box::pin(async {
            let token = match self.fetch().await {
                Err(Error::JSONError(_) | Error::MissingAccessToken) => return Err(self.second_look().await),
                fetched => fetched.map_err(failure)?,
            };
            let lifetime = token.expiration_time().map(|expiry| {
                let seconds = expiry.unix_timestamp() - Timestamp::now().as_second();
                Duration::from_secs(seconds.try_into().unwrap_or_default())
            });
            let Some(access_token) = token.token() else { return Err(self.second_look().await) };
            Ok(Grant { access_token: access_token.into(), lifetime })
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
