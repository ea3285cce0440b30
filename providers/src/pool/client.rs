//! The client of a provider that takes a request per device, over the pool.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready};
use http::{Method, Request, Uri, header::AUTHORIZATION};

use super::{Policy, Pool, Reservation};
use crate::{
    Answer, Client, Network, Payload, Slots,
    credentials::{AccessToken, Credentials, Issuer},
    reply::{Reading, Reply},
};

/// What differs between such providers.
pub(crate) trait Wire: Send + Sync + 'static {
    const POLICY: Policy = Policy::PLAIN;

    /// Where the request for `token` goes. The error is the answer of a request that must not be made.
    fn uri(&self, payload: &Payload, token: &[u8]) -> Result<Uri, Answer>;

    fn read(reply: Reply, is_probe: bool) -> Reading;
}

pub(crate) struct PooledClient<W> {
    wire: Arc<W>,
    credentials: Credentials,
    pool: Pool,
    fingerprint: String,
}

impl<W: Wire> PooledClient<W> {
    pub fn new(wire: W, origin: Uri, issuer: impl Issuer, fingerprint: String, network: &Network) -> Self {
        Self {
            wire: Arc::new(wire),
            credentials: Credentials::new(issuer, network.request_timeout()),
            pool: Pool::new(origin, W::POLICY, network.clone()),
            fingerprint,
        }
    }
}

impl<W: Wire> Client for PooledClient<W> {
    fn reserve(&self, requests: usize) -> BoxFuture<'_, Result<Box<dyn Slots>, Answer>> {
        Box::pin(async move {
            let access_token = self.credentials.access_token().await?;
            let streams = self.pool.reserve(requests).await?;
            Ok(Box::new(PooledSlots { wire: self.wire.clone(), access_token, streams }) as _)
        })
    }

    fn redial(&self) {
        self.pool.redial();
    }

    fn fingerprint(&self) -> &str {
        &self.fingerprint
    }
}

struct PooledSlots<W> {
    wire: Arc<W>,
    access_token: Arc<AccessToken>,
    streams: Reservation,
}

impl<W: Wire> Slots for PooledSlots<W> {
    fn remaining(&self) -> usize {
        self.streams.remaining()
    }

    fn send(&mut self, payload: &Payload, tokens: &[Bytes]) -> BoxFuture<'static, Answer> {
        let mut request = Request::new(());
        *request.uri_mut() = match self.wire.uri(payload, tokens.first().map_or(&[], |token| token)) {
            Ok(uri) => uri,
            Err(answer) => return Box::pin(ready(answer)),
        };
        *request.method_mut() = Method::POST;
        let authorization = (AUTHORIZATION, self.access_token.authorization());
        request.headers_mut().extend(payload.headers().iter().cloned().chain([authorization]));

        let exchange = self.streams.send(request, payload.body(tokens));
        let access_token = self.access_token.clone();
        let is_probe = payload.is_probe();
        // An async block would hold the exchange twice, and thousands of these are in flight.
        Box::pin(exchange.map(move |reply| match reply {
            Ok(reply) => access_token.settle(W::read(reply, is_probe)),
            Err(answer) => answer,
        }))
    }
}
