//! The ways in which a provider can be told to misbehave.

use std::time::{Duration, Instant};

use jiff::fmt::serde::unsigned_duration::optional;
use serde::{Deserialize, Serialize};

/// The default is a healthy provider. Quotas count devices, not requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// Replaces [`Options::latency`](super::Options::latency).
    #[serde(with = "optional")]
    pub latency: Option<Duration>,
    /// Replaces [`Options::slow_latency`](super::Options::slow_latency).
    #[serde(with = "optional")]
    pub slow_latency: Option<Duration>,
    /// Every Nth request ends its connection, with GOAWAY or `Connection: close`.
    pub go_away_every: Option<u64>,
    /// Every Nth request gets `REFUSED_STREAM`, if it came over HTTP/2.
    pub refuse_stream_every: Option<u64>,
    /// Throttles beyond this many a second, with `Retry-After: 1`.
    pub quota_per_second: Option<u64>,
    /// Throttles without `Retry-After`.
    pub window_quota: Option<WindowQuota>,
    /// Throttles one real send, without `Retry-After`, once so many devices have been sent to.
    pub throttle_once_after: Option<u64>,
    /// Requests are tallied, and neither accepted nor answered.
    pub black_hole: bool,
    /// A gateway's HTML 502.
    pub bad_gateway: bool,
    /// The provider's own 503.
    pub unavailable: bool,
    /// The provider's own 500 for every real send, while probes pass.
    pub sends_fail: bool,
    /// The token endpoint answers an HTML 502.
    pub token_endpoint_down: bool,
    /// Every access token is refused, however fresh.
    pub unauthorized: bool,
    /// FCM's 403, Huawei's 80300002 or APNs' `TopicDisallowed`.
    pub wrong_project: bool,
    /// APNs' `BadEnvironmentKeyInToken`. The other providers have one environment.
    pub wrong_key_environment: bool,
    /// An empty 404.
    pub wrong_path: bool,
    /// Every token behaves as `mismatch-` does.
    pub wrong_sender: bool,
    /// Every token behaves as `malformed-` does.
    pub tokens_refused: bool,
    /// FCM's 400, Huawei's 80100003 or APNs' `InvalidPushType`.
    pub payload_refused: bool,
}

/// A quota that is refilled in full at the start of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WindowQuota {
    #[serde(with = "fanfare_providers::duration")]
    pub window: Duration,
    pub limit: u64,
    /// How much of `limit` another sender takes in each window.
    #[serde(default)]
    pub used_by_others: u64,
}

/// What has been used of a quota.
#[derive(Default)]
pub(crate) struct Meter {
    first_use: Option<Instant>,
    window: u128,
    used: u64,
}

impl Meter {
    /// A request larger than the whole allowance passes in an unused window, or it never would.
    pub fn admit(&mut self, quota: WindowQuota, devices: u64, now: Instant) -> bool {
        let elapsed = now - *self.first_use.get_or_insert(now);
        let window = elapsed.as_nanos() / quota.window.as_nanos().max(1);
        if window != self.window {
            self.window = window;
            self.used = 0;
        }
        let allowance = quota.limit.saturating_sub(quota.used_by_others);
        let admitted = self.used + devices <= allowance || (self.used == 0 && allowance > 0);
        if admitted {
            self.used += devices;
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_quota_is_refilled_each_window() {
        let quota = WindowQuota { window: Duration::from_secs(60), limit: 10, used_by_others: 4 };
        let mut meter = Meter::default();
        let start = Instant::now();
        for (second, devices, admitted) in
            [(0, 5, true), (1, 2, false), (2, 1, true), (59, 1, false), (60, 6, true)]
        {
            assert_eq!(
                meter.admit(quota, devices, start + Duration::from_secs(second)),
                admitted,
                "{second}"
            );
        }
    }
}
