//! The `[dispatch]` table.

use std::{num::NonZeroUsize, time::Duration};

use anyhow::ensure;
use fanfare_providers::duration;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dispatch {
    #[serde(with = "duration")]
    pub poll_interval: Duration,
    pub chunk_size: NonZeroUsize,
    pub chunks_in_flight: NonZeroUsize,
    /// The least wait between a failure and its retry.
    #[serde(with = "duration")]
    pub retry_delay: Duration,
    #[serde(with = "duration")]
    pub request_timeout: Duration,
    /// For how long a campaign may be unable to send before it is too late to.
    #[serde(with = "duration")]
    pub expire_after: Duration,
    /// How long to wait when a provider throttles without saying for how long.
    #[serde(with = "duration")]
    pub quota_window: Duration,
}

impl Default for Dispatch {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_millis(250),
            chunk_size: const { NonZeroUsize::new(5000).unwrap() },
            chunks_in_flight: const { NonZeroUsize::new(2).unwrap() },
            retry_delay: Duration::from_secs(10),
            request_timeout: Duration::from_secs(15),
            expire_after: Duration::from_hours(4),
            quota_window: Duration::from_mins(1),
        }
    }
}

impl Dispatch {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(self.chunk_size.get() <= 100_000, "dispatch.chunk_size must be at most 100000");
        ensure!(self.chunks_in_flight.get() <= 64, "dispatch.chunks_in_flight must be at most 64");
        for (key, duration) in [
            ("poll_interval", self.poll_interval),
            ("request_timeout", self.request_timeout),
            ("quota_window", self.quota_window),
        ] {
            let is_sensible = (Duration::from_millis(1)..=Duration::from_hours(1)).contains(&duration);
            ensure!(is_sensible, "dispatch.{key} must be between 1ms and 1h");
        }
        ensure!(!self.expire_after.is_zero(), "dispatch.expire_after must be more than zero");
        Ok(())
    }
}
