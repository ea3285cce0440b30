//! Raises a lane's rate from a tenth of its limit, as fast as traffic really uses it. No I/O.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// Traffic longer ago than this counts for nothing.
pub const LATELY: Duration = Duration::from_secs(30);
const SECOND: Duration = Duration::from_secs(1);
const FLOOR: f64 = 0.1;

/// Amounts here are parts of the limit: 1 is one second's sending at the full rate.
#[derive(Clone, Default)]
pub struct Ramp {
    level: f64,
    /// What was sent lately, by the second. The last is the latest.
    sent: VecDeque<(Instant, f64)>,
}

impl Ramp {
    /// The part of the limit that may be used, where it takes `ramp_up` to reach the whole.
    pub fn level(&self, ramp_up: Duration, now: Instant) -> f64 {
        match self.sent.back() {
            _ if ramp_up.is_zero() => 1.0,
            Some((at, _)) if now - *at < LATELY => self.level,
            _ => FLOOR,
        }
    }

    pub fn sent(&mut self, amount: f64, ramp_up: Duration, now: Instant) {
        let level = self.level(ramp_up, now);
        self.sent.retain(|(at, _)| now - *at < LATELY);
        match self.sent.back_mut() {
            Some((at, sum)) if now - *at < SECOND => *sum += amount,
            _ => self.sent.push_back((now, amount)),
        }
        let gain_per_second = (1.0 - FLOOR) / ramp_up.as_secs_f64();
        // The best second lags behind a rate that is rising, so the level may be that far ahead of it.
        let best = self.sent.iter().map(|(_, sum)| *sum).fold(FLOOR, f64::max);
        let earned = best * 1.1 + gain_per_second * 2.0;
        self.level = (level + gain_per_second * amount / level).min(earned).min(1.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Sends for some seconds, as much as is `wanted` and allowed, and returns the level.
    fn send(ramp: &mut Ramp, now: &mut Instant, seconds: u32, wanted: f64) -> f64 {
        for _ in 0..seconds * 100 {
            ramp.sent(ramp.level(MINUTE, *now).min(wanted) / 100.0, MINUTE, *now);
            *now += Duration::from_millis(10);
        }
        (ramp.level(MINUTE, *now) * 1000.0).round() / 1000.0
    }

    #[test]
    fn it_ramps_up_from_a_tenth_and_again_after_idling() {
        let mut ramp = Ramp::default();
        let mut now = Instant::now();
        assert_eq!(ramp.level(MINUTE, now), 0.1);
        assert_eq!([15; 4].map(|seconds| send(&mut ramp, &mut now, seconds, 1.0)), [0.325, 0.55, 0.775, 1.0]);
        assert_eq!(ramp.level(MINUTE, now + MINUTE), 0.1);
    }

    #[test]
    fn it_starts_from_the_rate_lately_achieved() {
        let mut ramp = Ramp::default();
        let mut now = Instant::now();
        assert!(send(&mut ramp, &mut now, 60, 0.0001) < 0.11, "a few codes");
        assert!((0.5..0.6).contains(&send(&mut ramp, &mut now, 600, 0.5)), "a slow campaign");
        assert!(send(&mut ramp, &mut now, 600, 0.01) < 0.15, "steady codes after it");
    }
}
