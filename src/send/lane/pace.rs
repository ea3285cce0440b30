//! How fast a lane sends, how much it claims at once and how much it keeps in flight. No I/O.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::ramp::{LATELY, Ramp};
use crate::Provider;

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
    ramp: Ramp,
    /// Since when it has been sending without a break, and when it last claimed.
    spell: Option<(Instant, Instant)>,
    ceiling: Option<Ceiling>,
    /// Devices that the provider let through, by when, over the last quota window.
    allowed: VecDeque<(Instant, usize)>,
    latency: Duration,
    /// How long the last claims took to commit.
    commits: [Duration; 9],
}

/// The rate that throttling has taught.
#[derive(Clone, Copy)]
enum Ceiling {
    /// It is under a quota that has been measured, and rises slowly from a time on.
    Measured { rate: f64, rises_at: Instant },
    /// Too little had been sent to tell the quota, so it doubles after each window from a time on.
    Guessed { rate: f64, since: Instant },
}

impl Pace {
    pub fn new(provider: Provider, limit: u32, ramp_up: Duration, quota_window: Duration) -> Self {
        Self {
            provider,
            limit: limit.into(),
            ramp_up,
            quota_window,
            workers: 1,
            ramp: Ramp::default(),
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
        self.unthrottled(now).min(self.ceiling(now))
    }

    /// Whether throttling keeps it well under what it would otherwise send.
    pub fn is_slowed(&self, now: Instant) -> bool {
        self.ceiling(now) < self.unthrottled(now) * 0.9
    }

    fn unthrottled(&self, now: Instant) -> f64 {
        (self.limit * self.ramp.level(self.ramp_up, now)).max(1.0) / self.workers as f64
    }

    fn ceiling(&self, now: Instant) -> f64 {
        let passed = |since, period| now.saturating_duration_since(since).div_duration_f64(period);
        match self.ceiling {
            None => f64::INFINITY,
            Some(Ceiling::Measured { rate, rises_at }) => rate * passed(rises_at, RECOVERY).powi(2).exp2(),
            Some(Ceiling::Guessed { rate, since }) => rate * passed(since, self.quota_window).floor().exp2(),
        }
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

    pub fn claimed(&mut self, devices: usize, commit_took: Duration, now: Instant) {
        self.ramp.sent((devices * self.workers) as f64 / self.limit, self.ramp_up, now);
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
        let offered = self.rate(now);
        let achieved = allowed as f64 / span.as_secs_f64();
        let rate = if allowed == 0 { offered / 2.0 } else { offered.min(achieved) * part };
        let rate = rate.max(self.limit / 200.0).max(1.0);
        // A whole window shows the quota, if the lane was busy in it. A ramp or a doubling fills about half.
        let is_measured =
            self.spell_began(now).is_some_and(|began| now - began >= span) && achieved >= offered * 0.4;
        self.ceiling = Some(match retry_after.is_some() || is_measured {
            true => Ceiling::Measured { rate, rises_at: now + stay },
            false => Ceiling::Guessed { rate, since: now + wait },
        });
        self.spell = None;
        wait
    }

    fn spell_began(&self, now: Instant) -> Option<Instant> {
        self.spell.filter(|(_, last)| now - *last < LATELY).map(|(began, _)| began)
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
    fn its_rate_follows_the_ramp() {
        let (mut pace, mut now) = pace(MINUTE);
        assert_eq!(pace.rate(now), 800.0);
        for _ in 0..6100 {
            pace.claimed((pace.rate(now) / 100.0).ceil() as usize, Duration::ZERO, now);
            now += seconds(0.01);
        }
        assert_eq!([pace.rate(now), pace.rate(now + MINUTE)], [8000.0, 800.0]);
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
        for second in 0..=70 {
            pace.claimed(5000, Duration::ZERO, start + seconds(second.into()));
            pace.allowed(5000, seconds(0.05), start + seconds(second.into()));
        }
        assert_eq!(pace.throttled(None, start + seconds(70.5)), MINUTE);
        assert_eq!(pace.rate(start + MINUTE * 20), 4000.0);
    }

    #[test]
    fn until_a_window_is_measured_the_rate_doubles_after_each_clean_one() {
        // Codes may have kept the lane sending for hours before.
        for codes in [0, 200] {
            let (mut pace, mut start) = pace(Duration::ZERO);
            for _ in 0..codes {
                pace.claimed(1, Duration::ZERO, start);
                start += seconds(10.0);
            }
            pace.claimed(3750, Duration::ZERO, start);
            pace.allowed(3750, seconds(0.05), start);
            assert_eq!(pace.throttled(None, start), MINUTE);
            assert_eq!(
                [1, 2, 3, 9].map(|minutes| pace.rate(start + MINUTE * minutes)),
                [50.0, 100.0, 200.0, 8000.0]
            );
            assert!(pace.is_slowed(start + MINUTE * 8) && !pace.is_slowed(start + MINUTE * 9));
        }
    }

    #[test]
    fn claims_grow_for_a_slow_disk_but_not_for_a_hiccup() {
        let (mut pace, now) = pace(Duration::ZERO);
        pace.claimed(1, seconds(0.5), now);
        assert_eq!(pace.claim_size(8000.0), 80);
        (0..9).for_each(|_| pace.claimed(1, seconds(0.04), now));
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
