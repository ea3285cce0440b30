//! Huawei Push Kit, v1: up to 1,000 devices a request, over reqwest.

mod client;
mod oauth;
mod payload;
mod reply;

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

pub(crate) use self::{client::Huawei, payload::payload};
use crate::{DataKeys, Endpoint, Extra, Mode};

pub const CATEGORIES: &[&str] = &[
    "MARKETING",
    "IM",
    "VOIP",
    "SUBSCRIPTION",
    "TRAVEL",
    "HEALTH",
    "WORK",
    "ACCOUNT",
    "EXPRESS",
    "FINANCE",
    "DEVICE_REMINDER",
    "MAIL",
    "PLAY_VOICE",
];
/// Huawei no longer lists `HIGH`, but an app may have been granted it.
pub const IMPORTANCES: &[&str] = &["LOW", "NORMAL", "HIGH"];

/// The `[apps.NAME.huawei]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "client_id")]
    pub client_id: String,
    pub client_secret_file: PathBuf,
    #[serde(default = "default_endpoint")]
    pub endpoint: Endpoint,
    #[serde(default = "default_token_endpoint")]
    pub token_endpoint: Endpoint,
    #[serde(default = "default_rate")]
    pub rate: NonZeroU32,
    #[serde(default, with = "crate::duration")]
    pub ramp_up: Duration,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub data_keys: DataKeys,
    /// What a tap opens: an action, an intent URI, or `"link"` for the message's link. Without one,
    /// a tap opens the app.
    pub tap_action: Option<String>,
    #[serde(default)]
    pub extra: Extra,
}

/// Takes the id with or without quotes. A wrong one is not quoted back, as it may be the secret.
fn client_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    if !(1..=64).contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(D::Error::custom("`client_id` must be digits; copy the app's from AppGallery Connect"));
    }
    Ok(id)
}

fn default_endpoint() -> Endpoint {
    Endpoint::official("https://push-api.cloud.huawei.com")
}

fn default_token_endpoint() -> Endpoint {
    Endpoint::official("https://oauth-login.cloud.huawei.com/oauth2/v3/token")
}

/// Under the 6,000 devices a second that Huawei allows the smallest app.
fn default_rate() -> NonZeroU32 {
    const { NonZeroU32::new(5000).unwrap() }
}
