//! Writes FCM's requests.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{
    HeaderMap, HeaderValue, Method, Request, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE},
};

use super::{Settings, oauth::ServiceAccount, reply};
use crate::{
    Answer, Client, Network, Payload, SetupError, Slots,
    credentials::{AccessToken, Credentials},
    pool::{Pool, Reservation},
    setup::fingerprint,
};

pub(crate) struct Fcm {
    uri: Uri,
    credentials: Credentials,
    pool: Pool,
    fingerprint: String,
}

impl Fcm {
    pub fn new(settings: &Settings, network: &Network) -> Result<Self, SetupError> {
        let account = ServiceAccount::read(&settings.service_account, network)?;
        let uri = settings.endpoint.join(&["v1", "projects", account.project(), "messages:send"])?;
        let key = account.key();
        Ok(Self {
            fingerprint: fingerprint(&[
                &uri.to_string(),
                &key.token_uri,
                &key.client_email,
                &key.private_key,
            ]),
            credentials: Credentials::new(account, network.request_timeout()),
            pool: Pool::new(uri.clone(), network.clone()),
            uri,
        })
    }
}

impl Client for Fcm {
    fn reserve(&self, requests: usize) -> BoxFuture<'_, Result<Box<dyn Slots>, Answer>> {
        Box::pin(async move {
            let access_token = self.credentials.access_token().await?;
            let streams = self.pool.reserve(requests).await?;
            Ok(Box::new(FcmSlots { uri: self.uri.clone(), access_token, streams }) as _)
        })
    }

    fn redial(&self) {
        self.pool.redial();
    }

    fn fingerprint(&self) -> &str {
        &self.fingerprint
    }
}

struct FcmSlots {
    uri: Uri,
    access_token: Arc<AccessToken>,
    streams: Reservation,
}

impl Slots for FcmSlots {
    fn remaining(&self) -> usize {
        self.streams.remaining()
    }

    fn send(&mut self, payload: &Payload, tokens: &[Bytes]) -> BoxFuture<'static, Answer> {
        let mut headers = HeaderMap::with_capacity(2);
        headers.insert(AUTHORIZATION, self.access_token.authorization());
        headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        let mut request = Request::new(());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = headers;

        let exchange = self.streams.send(request, payload.body(tokens));
        let access_token = self.access_token.clone();
        Box::pin(async move {
            match exchange.await {
                Ok(reply) => access_token.settle(reply::read(reply)),
                Err(answer) => answer,
            }
        })
    }
}
