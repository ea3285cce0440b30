//! Addresses FCM's requests, which all go to the project's one URL.

use http::Uri;

use super::{Settings, oauth::ServiceAccount, reply};
use crate::{
    Answer, Network, Payload, SetupError,
    pool::{PooledClient, Wire},
    reply::{Reading, Reply},
    setup::fingerprint,
};

pub(crate) struct Fcm {
    uri: Uri,
}

pub(crate) fn connect(settings: &Settings, network: &Network) -> Result<PooledClient<Fcm>, SetupError> {
    let account = ServiceAccount::read(&settings.service_account, network)?;
    let uri = settings.endpoint.join(&["v1", "projects", account.project(), "messages:send"])?;
    let key = account.key();
    let fingerprint = fingerprint(&[&uri.to_string(), &key.token_uri, &key.client_email, &key.private_key]);
    Ok(PooledClient::new(Fcm { uri: uri.clone() }, uri, account, fingerprint, network))
}

impl Wire for Fcm {
    fn uri(&self, _: &Payload, _: &[u8]) -> Result<Uri, Answer> {
        Ok(self.uri.clone())
    }

    fn read(reply: Reply, _: bool) -> Reading {
        reply::read(reply)
    }
}
