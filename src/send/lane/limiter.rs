//! A rate limit that can change from one call to the next.
//!
//! governor fixes its quota when it is built. So its cells here are microseconds, which come at one rate
//! always, and a message costs as many of them as it takes at the rate of the moment.

use std::{num::NonZeroU32, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};

const MICROSECONDS: Quota = Quota::per_second(NonZeroU32::new(1_000_000).unwrap());

/// What may build up beyond one claim, so that a late timer costs no rate.
const SLACK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Limiter {
    cells: Option<(DefaultDirectRateLimiter, Duration)>,
    /// Permits that were taken and not used.
    spare: usize,
}

impl Limiter {
    /// Waits until `devices` more may be sent to, out of claims that hold up to `claim_size`.
    pub async fn take(&mut self, devices: usize, claim_size: usize, rate: f64) {
        if let Some(spare) = self.spare.checked_sub(devices) {
            self.spare = spare;
            return;
        }
        let devices = devices - self.spare;
        let cost = |devices| Duration::from_secs_f64(devices as f64 / rate);
        let limiter = self.with_burst(cost(claim_size.max(devices)) + SLACK);
        while let Ok(Err(not_until)) = limiter.check_n(cells(cost(devices))) {
            tokio::time::sleep(not_until.wait_time_from(limiter.clock().now())).await;
        }
        self.spare = 0;
    }

    pub fn give_back(&mut self, devices: usize) {
        self.spare += devices;
    }

    fn with_burst(&mut self, least: Duration) -> &DefaultDirectRateLimiter {
        let replaced = self.cells.take_if(|(_, burst)| !(least..least * 2).contains(burst));
        let build = || {
            let burst = least.mul_f64(1.2);
            let limiter = RateLimiter::direct(MICROSECONDS.allow_burst(cells(burst)));
            // A new limiter starts full, which must not hand out the same time twice.
            if replaced.is_some() {
                let _ = limiter.check_n(cells(burst));
            }
            (limiter, burst)
        };
        &self.cells.get_or_insert_with(build).0
    }
}

fn cells(time: Duration) -> NonZeroU32 {
    NonZeroU32::new(time.as_micros().try_into().unwrap_or(u32::MAX)).unwrap_or(NonZeroU32::MIN)
}
