//! Access tokens from a Huawei app's client id and secret.

use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;

use super::Settings;
use crate::{
    Answer, Endpoint, Network, SetupError, Verdict,
    credentials::{Grant, Issuer, MAX_GRANT, unreadable_grant},
    network::unreachable,
    reply::Reply,
    setup::read_file,
};

pub(super) struct AppSecret {
    client_id: String,
    secret: String,
    token_endpoint: Endpoint,
    network: Network,
}

impl AppSecret {
    pub fn read(settings: &Settings, network: &Network) -> Result<Self, SetupError> {
        let path = &settings.client_secret_file;
        let secret = read_file(path, "client_secret_file")?.trim_start_matches('\u{feff}').trim().to_owned();
        if secret.is_empty() || secret.contains(char::is_whitespace) {
            let fault =
                "is not a client secret; put the app's from AppGallery Connect in it, and nothing else";
            return Err(SetupError::in_file(path, fault));
        }
        Ok(Self {
            client_id: settings.client_id.clone(),
            secret,
            token_endpoint: settings.token_endpoint.clone(),
            network: network.clone(),
        })
    }

    pub fn expose(&self) -> &str {
        &self.secret
    }
}

impl Issuer for AppSecret {
    fn issue(&self) -> BoxFuture<'_, Result<Grant, Answer>> {
        Box::pin(async {
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", &self.client_id),
                ("client_secret", &self.secret),
            ];
            // A kept connection could be dead, and `redial` would not reach it.
            let request = self.network.fresh_http().post(self.token_endpoint.as_str()).form(&form);
            let response = request.send().await.map_err(|error| unreachable("the token endpoint", &error))?;
            grant(&Reply::read(response, MAX_GRANT).await)
        })
    }

    fn remedy(&self) -> &'static str {
        "Huawei refuses every fresh access token; check that `client_id` and its secret are the app's own"
    }
}

fn grant(reply: &Reply) -> Result<Grant, Answer> {
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let remedy = match (reply.status, body["access_token"].as_str(), body["sub_error"].as_u64()) {
        (200, Some(access_token), _) => {
            let lifetime = body["expires_in"].as_u64().map(Duration::from_secs);
            return Ok(Grant { access_token: access_token.into(), lifetime });
        }
        (408 | 429 | 500.., ..) | (200..300, _, None) => return Err(unreadable_grant()),
        (.., Some(12304 | 20171)) => "Huawei refused the secret; put the app's own in `client_secret_file`",
        (.., Some(20002 | 20003)) => "Huawei does not know `client_id`; copy it from AppGallery Connect",
        _ => "Huawei gave no access token; check `client_id`, `client_secret_file` and `token_endpoint`",
    };
    Err(Answer::new(Verdict::Misconfigured, remedy))
}

#[cfg(test)]
mod tests {
    use crate::{reply::Reading, tests::check_replies};

    #[test]
    fn every_refusal_gets_its_verdict() {
        check_replies("huawei-token", |reply| Reading::Final(super::grant(&reply).err().unwrap()));
    }
}
