//! The Apple Push Notification service, with token authentication: a request per device, over the
//! HTTP/2 pool.

mod client;
mod jwt;
mod payload;
mod reply;

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};

pub(crate) use self::{client::connect, payload::payload};
use crate::{DataKeys, Endpoint, Extra, Mode};

/// The `[apps.NAME.apns]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub key_file: PathBuf,
    #[serde(deserialize_with = "apple_id")]
    pub key_id: String,
    #[serde(deserialize_with = "apple_id")]
    pub team_id: String,
    /// The app's bundle id.
    #[serde(deserialize_with = "topic")]
    pub topic: String,
    #[serde(default = "default_endpoint")]
    pub endpoint: Endpoint,
    #[serde(default = "default_rate")]
    pub rate: NonZeroU32,
    #[serde(default, with = "crate::duration")]
    pub ramp_up: Duration,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub data_keys: DataKeys,
    #[serde(default)]
    pub extra: Extra,
}

/// A wrong id is not quoted back, as it may be the key.
fn apple_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = String::deserialize(deserializer)?;
    if id.len() != 10 || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(D::Error::custom(
            "`key_id` and `team_id` have 10 letters and digits; copy them from the Apple Developer account",
        ));
    }
    Ok(id)
}

fn topic<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let topic = String::deserialize(deserializer)?;
    if topic.is_empty() || !topic.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(D::Error::custom("`topic` must be the app's bundle id, such as com.example.wallet"));
    }
    Ok(topic)
}

fn default_endpoint() -> Endpoint {
    Endpoint::official("https://api.push.apple.com")
}

/// Apple publishes no limit, so this is the lower of the other providers' defaults.
fn default_rate() -> NonZeroU32 {
    const { NonZeroU32::new(5000).unwrap() }
}
