//! The `[webhook]` and `[retention]` tables.

use std::{num::NonZeroU16, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use fanfare_providers::{Endpoint, duration};
use ring::hmac;
use serde::Deserialize;

const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Endpoint,
    pub secret_file: PathBuf,
    /// The wait after the first failure.
    #[serde(default = "default_retry_delay", with = "duration")]
    pub retry_delay: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// For how long rows are kept after their campaign or job has ended. Without it, for ever.
    pub days: Option<NonZeroU16>,
}

fn default_retry_delay() -> Duration {
    Duration::from_secs(10)
}

impl Webhook {
    /// Reads the secret.
    pub fn key(&self) -> anyhow::Result<hmac::Key> {
        let file = self.secret_file.display();
        let secret = std::fs::read_to_string(&self.secret_file)
            .with_context(|| format!("cannot read the webhook's `secret_file`, {file}"))?;
        ensure!(
            secret.trim().len() >= SHORTEST_SECRET,
            "the webhook's secret in {file} is too short; write {SHORTEST_SECRET} random characters or more"
        );
        Ok(hmac::Key::new(hmac::HMAC_SHA256, secret.trim().as_bytes()))
    }
}

impl Retention {
    pub fn period(&self) -> Option<Duration> {
        self.days.map(|days| Duration::from_hours(24) * days.get().into())
    }
}
