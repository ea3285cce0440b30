//! Addresses APNs' requests, which name their device in the path.

use http::Uri;

use super::{Settings, jwt::SigningKey, reply};
use crate::{
    Answer, Network, Payload, SetupError, Verdict,
    pool::{Policy, PooledClient, Wire},
    reply::{Reading, Reply},
    setup::fingerprint,
};

/// APNs has no dry run, so a probe is a real request for a device that does not exist.
const NOBODY: &[u8] = &[b'0'; 64];
/// Apple fixes no length. This is several times that of any token it has issued.
const LONGEST_TOKEN: usize = 1024;

pub(crate) struct Apns {
    /// The URL that a token is appended to.
    devices: Uri,
}

pub(crate) fn connect(settings: &Settings, network: &Network) -> Result<PooledClient<Apns>, SetupError> {
    let key = SigningKey::read(settings)?;
    let devices = settings.endpoint.join(&["3", "device", ""])?;
    let Settings { key_id, team_id, topic, .. } = settings;
    let fingerprint = fingerprint(&[&devices.to_string(), key_id, team_id, topic, &key.public()]);
    Ok(PooledClient::new(Apns { devices: devices.clone() }, devices, key, fingerprint, network))
}

impl Apns {
    /// Apple's tokens are hexadecimal. The few other characters are the sandbox's, and mean nothing in a path.
    fn device(&self, token: &[u8]) -> Option<Uri> {
        let is_inert = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_:@".contains(byte);
        if !(1..=LONGEST_TOKEN).contains(&token.len()) || !token.iter().all(is_inert) {
            return None;
        }
        let mut uri = self.devices.clone().into_parts();
        uri.path_and_query = Some([self.devices.path().as_bytes(), token].concat().try_into().ok()?);
        uri.try_into().ok()
    }
}

impl Wire for Apns {
    /// Apple asks that a burst be spread, and one connection would otherwise carry a whole campaign.
    const POLICY: Policy =
        Policy { spread: 4, id_header: Some("apns-id"), spoils_connection: reply::spoils_connection };

    fn uri(&self, payload: &Payload, token: &[u8]) -> Result<Uri, Answer> {
        self.device(if payload.is_probe() { NOBODY } else { token }).ok_or_else(|| {
            Answer::new(Verdict::Refused, "the token is not an APNs token; register it in hexadecimal")
        })
    }

    fn read(reply: Reply, is_probe: bool) -> Reading {
        reply::read(reply, is_probe)
    }
}
