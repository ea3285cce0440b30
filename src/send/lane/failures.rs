//! Tells from real sends that a provider is failing, where a probe would pass. No I/O.
//!
//! One device's failure says nothing of the provider, however often it comes. So each device counts once.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::model::DeviceId;

/// The first attempts that are looked back on.
const REMEMBERED: usize = 50;
/// The fewest that can show a provider to be failing, or to be well again.
const ENOUGH: usize = 20;
const ENOUGH_ON_TRIAL: usize = 4;
/// A request for many devices fails as one, so it counts for no more than this.
const HEAVIEST: usize = 5;
/// So many devices in a row cannot each be over a limit of its own.
const LIMITED_TOGETHER: usize = 3;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// How many devices a lane that is on trial has in flight.
pub const TRIAL_WINDOW: usize = 8;

#[derive(Clone, Default)]
pub struct Failures {
    /// For each recent first attempt, its device if it failed.
    recent: VecDeque<Option<DeviceId>>,
    /// While it is on trial: when the lane was last stopped, and for how long.
    stopped: Option<(Instant, Duration)>,
    /// Devices that drew an unexplained 429 since the last other answer.
    limited: Vec<DeviceId>,
}

impl Failures {
    /// Whether failures stopped the lane before `time`, and sends have yet to show that it is well.
    pub fn is_on_trial(&self, time: Instant) -> bool {
        self.stopped.is_some_and(|(at, _)| at <= time)
    }

    pub fn answered(&mut self, devices: usize) {
        self.limited.clear();
        self.remember(None, devices);
        if self.stopped.is_some() && self.recent.len() >= ENOUGH && !self.is_mostly_failing() {
            self.stopped = None;
        }
    }

    /// Notes a 5xx for a first attempt. Returns for how long to stop the lane, if most of them have drawn one.
    pub fn failed(
        &mut self,
        device: DeviceId,
        devices: usize,
        written: Instant,
        now: Instant,
    ) -> Option<Duration> {
        if self.stopped.is_some_and(|(at, _)| written < at) || self.recent.contains(&Some(device)) {
            return None;
        }
        self.remember(Some(device), devices);
        let enough = if self.stopped.is_some() { ENOUGH_ON_TRIAL } else { ENOUGH };
        if self.recent.len() < enough || !self.is_mostly_failing() {
            return None;
        }
        let wait = self.stopped.map_or(FIRST_WAIT, |(_, last)| LONGEST_WAIT.min(last * 2));
        self.stopped = Some((now, wait));
        self.recent.clear();
        Some(wait)
    }

    /// Notes a 429 that does not say whose limit it is. Returns whether it must be the app's.
    pub fn limited(&mut self, device: DeviceId) -> bool {
        if self.limited.len() < LIMITED_TOGETHER && !self.limited.contains(&device) {
            self.limited.push(device);
        }
        self.limited.len() == LIMITED_TOGETHER
    }

    fn remember(&mut self, failure: Option<DeviceId>, devices: usize) {
        self.recent.extend(std::iter::repeat_n(failure, devices.min(HEAVIEST)));
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED));
    }

    fn is_mostly_failing(&self) -> bool {
        self.recent.iter().flatten().count() * 2 > self.recent.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_failing_or_one_device_failing_again_and_again_stops_nothing() {
        let mut failures = Failures::default();
        let now = Instant::now();
        assert!(
            (0..100).all(
                |_| failures.failed(DeviceId(7), 1, now, now).is_none() && !failures.limited(DeviceId(7))
            )
        );
        for device in 100..300 {
            failures.answered(2);
            assert_eq!(failures.failed(DeviceId(device), 1, now, now), None);
        }
    }

    #[test]
    fn failing_sends_stop_the_lane_for_longer_each_time_until_they_pass() {
        let mut failures = Failures::default();
        let now = Instant::now();
        let stops: Vec<_> = (1..=28)
            .filter_map(|device| Some((device, failures.failed(DeviceId(device), 1, now, now)?)))
            .collect();
        assert_eq!(stops, [(20, FIRST_WAIT), (24, FIRST_WAIT * 2), (28, FIRST_WAIT * 4)]);
        assert!(failures.is_on_trial(now));
        (0..ENOUGH).for_each(|_| failures.answered(1));
        assert!(!failures.is_on_trial(now));
    }

    #[test]
    fn a_limit_is_the_apps_when_several_devices_meet_it_in_a_row() {
        let mut failures = Failures::default();
        assert_eq!([1, 2, 3].map(|device| failures.limited(DeviceId(device))), [false, false, true]);
        failures.answered(1);
        assert!(!failures.limited(DeviceId(4)));
    }
}
