//! How fast a lane sends, how much it claims at once and how much it keeps in flight. No I/O.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::Provider;

/// A lane that has claimed nothing for this long ramps up again.
const IDLE: Duration = Duration::from_secs(30);
/// Claims run ahead of the wire by this much traffic, which is what a crash can leave unsent.
const CLAIM_LEAD: Duration = Duration::from_millis(10);
/// One full batch at Huawei.
const LARGEST_CLAIM: usize = 1000;
/// Bounds memory. It carries the default rate at one second per answer.
const LARGEST_WINDOW: usize = 8192;
/// After throttling, the rate gains a tenth in 17 s and doubles in this long.
const RECOVERY: Duration = Duration::from_secs(45);
const BUCKET: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Pace {
    provider: Provider,
    limit: f64,
    ramp_up: Duration,
    pub quota_window: Duration,
    /// The processes that divide the limit between them.
    pub workers: usize,
    /// When the present spell of sending began, and when it last claimed.
    spell: Option<(Instant, Instant)>,
    /// The rate that throttling has taught, and when it may start to rise again.
    ceiling: Option<(f64, Instant)>,
    /// Devices that the provider let through, by when, over the last quota window.
    allowed: VecDeque<(Instant, usize)>,
    latency: Duration,
    /// How long the last claims took to commit.
    commits: [Duration; 9],
}

impl Pace {
    pub fn new(provider: Provider, limit: u32, ramp_up: Duration, quota_window: Duration) -> Self {
        Self {
            provider,
            limit: limit.into(),
            ramp_up,
            quota_window,
            workers: 1,
            spell: None,
            ceiling: None,
            allowed: VecDeque::new(),
            // High enough that the window is no slow start before the first answers correct it.
            latency: Duration::from_millis(250),
            commits: Default::default(),
        }
    }

    pub fn carry_on_from(&mut self, old: &Self) {
        *self =
            Self { limit: self.limit, ramp_up: self.ramp_up, quota_window: self.quota_window, ..old.clone() };
    }

    /// Devices a second.
    pub fn rate(&self, now: Instant) -> f64 {
        let sending_for = self.spell_began(now).map_or(Duration::ZERO, |began| now - began);
        let ramp = if sending_for < self.ramp_up {
            0.1 + 0.9 * sending_for.div_duration_f64(self.ramp_up)
        } else {
            1.0
        };
        let ceiling = self.ceiling.map_or(f64::INFINITY, |(rate, rises_at)| {
            rate * now.saturating_duration_since(rises_at).div_duration_f64(RECOVERY).powi(2).exp2()
        });
        ((self.limit * ramp).max(1.0) / self.workers as f64).min(ceiling)
    }

    /// How many devices to claim at once at `rate`.
    pub fn claim_size(&self, rate: f64) -> usize {
        let mut commits = self.commits;
        commits.sort_unstable();
        // Workers take turns at the campaign's row, so together they claim no more often than one would.
        let lead = CLAIM_LEAD * self.workers as u32;
        // The rate cannot pass one claim per commit, so claims grow on a slow disk, but not for a hiccup.
        let lead = lead.max(commits[commits.len() / 2].mul_f64(1.25));
        let request = self.provider.tokens_per_request().min((rate / 5.0) as usize);
        ((rate * lead.as_secs_f64()) as usize).max(request).clamp(1, LARGEST_CLAIM)
    }

    /// How many devices may await an answer: twice what `rate` needs, which leaves room for stragglers.
    pub fn window(&self, rate: f64) -> usize {
        let in_flight = (rate * self.latency.as_secs_f64()) as usize + self.claim_size(rate);
        (2 * in_flight + 32).min(LARGEST_WINDOW)
    }

    pub fn latency(&self) -> Duration {
        self.latency
    }

    pub fn claimed(&mut self, commit_took: Duration, now: Instant) {
        self.spell = Some((self.spell_began(now).unwrap_or(now), now));
        self.commits.rotate_left(1);
        self.commits[self.commits.len() - 1] = commit_took;
    }

    /// Notes an answer that used the provider's quota.
    pub fn allowed(&mut self, devices: usize, latency: Duration, now: Instant) {
        let weight = (devices as u32).clamp(1, 16);
        self.latency = (self.latency * (32 - weight) + latency * weight) / 32;
        match self.allowed.back_mut() {
            Some((at, count)) if now - *at < BUCKET => *count += devices,
            _ => {
                self.allowed.retain(|(at, _)| now - *at < self.quota_window.max(Duration::from_secs(1)));
                self.allowed.push_back((now, devices));
            }
        }
    }

    /// Lowers the rate to under what the provider let through, and returns how long to wait first.
    pub fn throttled(&mut self, retry_after: Option<Duration>, now: Instant) -> Duration {
        // With no time given, the quota is per window, and others may be using it: leave them room.
        let (wait, span, part, stay) = match retry_after {
            Some(wait) => (wait, Duration::from_secs(1), 0.9, wait),
            None => (self.quota_window, self.quota_window, 0.8, self.quota_window * 30),
        };
        let allowed: usize =
            self.allowed.iter().filter(|(at, _)| now - *at < span).map(|(_, count)| count).sum();
        let rate = match allowed {
            0 => self.rate(now) / 2.0,
            allowed => self.rate(now).min(allowed as f64 / span.as_secs_f64()) * part,
        };
        self.ceiling = Some((rate.max(self.limit / 200.0).max(1.0), now + stay));
        wait
    }

    fn spell_began(&self, now: Instant) -> Option<Instant> {
        self.spell.filter(|(_, last)| now - *last < IDLE).map(|(began, _)| began)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn seconds(seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds)
    }

    fn pace(ramp_up: Duration) -> (Pace, Instant) {
        (Pace::new(Provider::Fcm, 8000, ramp_up, MINUTE), Instant::now())
    }

    #[test]
    fn it_ramps_up_from_a_tenth_and_again_after_idling() {
        let (mut pace, start) = pace(MINUTE);
        assert_eq!(pace.rate(start), 800.0);
        let rates = [0, 15, 30, 45, 60].map(|second| {
            pace.claimed(Duration::ZERO, start + seconds(second.into()));
            pace.rate(start + seconds(second.into())).round()
        });
        assert_eq!(rates, [800.0, 2600.0, 4400.0, 6200.0, 8000.0]);
        assert_eq!(pace.rate(start + MINUTE * 2), 800.0);
    }

    #[test]
    fn it_settles_under_a_quota_and_recovers() {
        let (mut pace, start) = pace(Duration::ZERO);
        pace.allowed(3000, seconds(0.05), start);
        assert_eq!(pace.throttled(Some(seconds(2.0)), start + seconds(0.4)), seconds(2.0));
        assert_eq!(pace.rate(start + seconds(2.0)), 2700.0);
        assert!(pace.rate(start + seconds(15.0)) < 3000.0);
        assert_eq!(pace.rate(start + MINUTE * 2), 8000.0);
    }

    #[test]
    fn it_waits_out_a_shared_window_and_stays_a_fifth_below() {
        let (mut pace, start) = pace(Duration::ZERO);
        pace.allowed(300_000, seconds(0.05), start);
        assert_eq!(pace.throttled(None, start + seconds(40.0)), MINUTE);
        assert_eq!(pace.rate(start + MINUTE * 20), 4000.0);
    }

    #[test]
    fn claims_grow_for_a_slow_disk_but_not_for_a_hiccup() {
        let (mut pace, now) = pace(Duration::ZERO);
        pace.claimed(seconds(0.5), now);
        assert_eq!(pace.claim_size(8000.0), 80);
        (0..9).for_each(|_| pace.claimed(seconds(0.04), now));
        assert_eq!(pace.claim_size(8000.0), 400);
    }

    #[test]
    fn several_workers_claim_as_much_as_one_and_less_often() {
        let (mut pace, now) = pace(Duration::ZERO);
        pace.workers = 4;
        assert_eq!((pace.rate(now), pace.claim_size(2000.0)), (2000.0, 80));
    }

    #[test]
    fn the_window_follows_latency() {
        let (mut pace, now) = pace(Duration::ZERO);
        for latency in [0.05, 0.3] {
            (0..200).for_each(|_| pace.allowed(1, seconds(latency), now));
            let needed = 8000.0 * latency;
            assert!((needed * 1.9..needed * 2.6).contains(&(pace.window(8000.0) as f64)));
        }
    }
}
