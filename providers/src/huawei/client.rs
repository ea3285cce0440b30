//! Writes Huawei's requests.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, ready};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Settings, oauth::AppSecret, reply};
use crate::{
    Answer, Client, Network, Payload, SetupError, Slots,
    credentials::{AccessToken, Credentials},
    network::{causes, unreachable},
    reply::Reply,
    setup::fingerprint,
};

/// Each open request takes a connection.
const MAX_REQUESTS: usize = 256;
/// Room for a partial success that lists a whole batch of long tokens.
const MAX_BODY: usize = 4 << 20;

pub(crate) struct Huawei {
    url: Arc<str>,
    credentials: Credentials,
    network: Network,
    http: Mutex<reqwest::Client>,
    room: Arc<Semaphore>,
    fingerprint: String,
}

impl Huawei {
    pub fn new(settings: &Settings, network: &Network) -> Result<Self, SetupError> {
        let secret = AppSecret::read(settings, network)?;
        let url = settings.endpoint.join(&["v1", &settings.client_id, "messages:send"])?.to_string();
        Ok(Self {
            fingerprint: fingerprint(&[&url, settings.token_endpoint.as_str(), secret.expose()]),
            url: url.into(),
            credentials: Credentials::new(secret, network.request_timeout()),
            network: network.clone(),
            http: Mutex::new(network.fresh_http()),
            room: Arc::new(Semaphore::new(MAX_REQUESTS)),
        })
    }
}

impl Client for Huawei {
    fn reserve(&self, requests: usize) -> BoxFuture<'_, Result<Box<dyn Slots>, Answer>> {
        Box::pin(async move {
            let mut room = self.room.clone().acquire_owned().await.expect("the semaphore is never closed");
            let access_token = self.credentials.access_token().await?;
            let more = requests.saturating_sub(1).min(self.room.available_permits());
            if let Ok(more) = self.room.clone().try_acquire_many_owned(more as u32) {
                room.merge(more);
            }
            let http = self.http.lock().clone();
            Ok(Box::new(HuaweiSlots { url: self.url.clone(), access_token, http, room }) as _)
        })
    }

    fn redial(&self) {
        *self.http.lock() = self.network.fresh_http();
    }

    fn fingerprint(&self) -> &str {
        &self.fingerprint
    }
}

struct HuaweiSlots {
    url: Arc<str>,
    access_token: Arc<AccessToken>,
    http: reqwest::Client,
    room: OwnedSemaphorePermit,
}

impl Slots for HuaweiSlots {
    fn remaining(&self) -> usize {
        self.room.num_permits()
    }

    fn send(&mut self, payload: &Payload, tokens: &[Bytes]) -> BoxFuture<'static, Answer> {
        let Some(room) = self.room.split(1) else { return Box::pin(ready(Answer::unsent())) };
        let request = self
            .http
            .post(&*self.url)
            .header(AUTHORIZATION, self.access_token.authorization())
            .header(CONTENT_TYPE, "application/json;charset=UTF-8")
            .body(payload.body(tokens));

        let access_token = self.access_token.clone();
        let tokens = tokens.to_vec();
        Box::pin(async move {
            let _room = room;
            match request.send().await {
                Ok(response) => {
                    access_token.settle(reply::read(Reply::read(response, MAX_BODY).await, &tokens))
                }
                Err(error) => failure(&error),
            }
        })
    }
}

/// Only a failed dial and a request that hyper never started are known not to have been written.
fn failure(error: &reqwest::Error) -> Answer {
    if error.is_connect() {
        unreachable(error.url().and_then(|url| url.host_str()).unwrap_or("Huawei"), error)
    } else if causes(error).filter_map(|cause| cause.downcast_ref()).any(hyper::Error::is_canceled) {
        Answer::unsent()
    } else {
        Answer::cut_off()
    }
}
