//! Firebase Cloud Messaging, HTTP v1: a request per device, over the HTTP/2 pool.

mod client;
mod oauth;
mod payload;
mod reply;
mod status;

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use serde::Deserialize;

pub(crate) use self::{client::connect, payload::payload};
use crate::{DataKeys, Endpoint, Extra, Mode};

/// The `[apps.NAME.fcm]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub service_account: PathBuf,
    #[serde(default = "default_endpoint")]
    pub endpoint: Endpoint,
    #[serde(default = "default_rate")]
    pub rate: NonZeroU32,
    #[serde(default = "default_ramp_up", with = "crate::duration")]
    pub ramp_up: Duration,
    #[serde(default)]
    pub target: Target,
    #[serde(default)]
    pub mode: Mode,
    /// In data mode, iPhones are shown an alert all the same.
    #[serde(default)]
    pub iphone_alert: bool,
    #[serde(default)]
    pub data_keys: DataKeys,
    /// The intent-filter action that a tap starts. Without one, a tap opens the app.
    pub tap_action: Option<String>,
    #[serde(default)]
    pub extra: Extra,
}

impl Settings {
    pub(crate) fn alerts_iphones(&self) -> bool {
        self.mode == Mode::Notification || self.iphone_alert
    }
}

/// The field that names the device. Google is moving from `token` to `fid`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Target {
    #[default]
    Token,
    Fid,
}

fn default_endpoint() -> Endpoint {
    Endpoint::official("https://fcm.googleapis.com")
}

/// Leaves a fifth of Google's default quota to other senders.
fn default_rate() -> NonZeroU32 {
    const { NonZeroU32::new(8000).unwrap() }
}

/// Google asks for a minute or more from nothing to the peak.
fn default_ramp_up() -> Duration {
    Duration::from_secs(60)
}
