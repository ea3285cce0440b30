//! Tells one device's failure from the provider's, and keeps the lane stopped while the provider is down.
//!
//! A failure only raises a suspicion. Traffic clears it, if a request written afterwards is accepted, and
//! otherwise a probe decides. Probes are `validate_only`, so they reach nobody.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fanfare_providers::{Answer, Verdict, one_off};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, sleep_until},
};
use tracing::{info, warn};

use super::Lane;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// No answer can stop a lane for longer without being asked again.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// A token accepted longer ago than this may have gone bad, and would then fake an outage.
const RECENT: Duration = Duration::from_secs(10 * 60);
const PROBE_TOKENS: usize = 8;

#[derive(Default)]
pub struct Breaker {
    health: watch::Sender<Health>,
    suspicion: Notify,
    /// Tokens that were accepted, by when their request was written. The last is the latest.
    accepted: Mutex<VecDeque<(Instant, Bytes)>>,
}

#[derive(Default)]
struct Health {
    /// While the lane is stopped: when to probe next, and why.
    trouble: Option<(Instant, String)>,
    /// When the lane last stopped or went on.
    changed_at: Option<Instant>,
    /// The provider is known to have worked after this.
    good_after: Option<Instant>,
}

impl Health {
    /// A failure of a request that was written before the last stop has been covered by that stop.
    fn is_news(&self, written: Instant) -> bool {
        self.trouble.is_none() && self.changed_at <= Some(written)
    }

    fn change(&mut self, trouble: Option<(Instant, String)>, now: Instant) {
        self.trouble = trouble;
        self.changed_at = Some(now);
    }

    /// Whether the provider worked from when a request was `written` until it `failed`, if that is known yet.
    fn was_sound(&self, written: Instant, failed: Instant) -> Option<bool> {
        if self.is_news(written) { (self.good_after >= Some(failed)).then_some(true) } else { Some(false) }
    }
}

impl Breaker {
    /// Why the lane is stopped, if it is.
    pub fn trouble(&self) -> Option<String> {
        self.health.borrow().trouble.as_ref().map(|(_, reason)| reason.clone())
    }

    pub async fn stopped(&self) {
        let _ = self.health.subscribe().wait_for(|health| health.trouble.is_some()).await;
    }

    /// Whether the provider is working, so that the failure of a request is that request's own.
    pub async fn is_sound(&self, written: Instant) -> bool {
        let failed = Instant::now();
        self.suspect();
        let mut health = self.health.subscribe();
        let known = health.wait_for(|health| health.was_sound(written, failed).is_some()).await;
        known.is_ok_and(|health| health.was_sound(written, failed) == Some(true))
    }

    /// Waits out what the breaker from before a reload was waiting for.
    pub(super) fn carry_on_from(&self, old: &Self) {
        let trouble = old.health.borrow().trouble.clone();
        if trouble.is_some() {
            self.health.send_modify(|health| health.trouble = trouble);
            self.suspect();
        }
    }

    pub(super) fn suspect(&self) {
        self.suspicion.notify_one();
    }

    pub(super) fn accepted(&self, token: &Bytes, written: Instant) {
        let mut accepted = self.accepted.lock();
        // One token per claim is plenty. It is copied so as not to keep its whole chunk in memory.
        if accepted.back().is_none_or(|(latest, _)| *latest < written) {
            accepted.push_back((written, Bytes::copy_from_slice(token)));
            if accepted.len() > PROBE_TOKENS {
                accepted.pop_front();
            }
        }
    }

    /// Keeps tokens that have just failed from being the test of whether everything is failing.
    pub(super) fn distrust(&self, tokens: &[Bytes]) {
        self.accepted.lock().retain(|(_, token)| !tokens.contains(token));
    }

    /// Stops the lane for the failure of a request, if that is news.
    pub(super) fn stop<'a>(
        &self,
        lane: &Lane,
        written: Instant,
        cause: impl FnOnce() -> (Duration, &'a str),
    ) {
        self.health.send_if_modified(|health| {
            let is_news = health.is_news(written);
            if is_news {
                let (wait, reason) = cause();
                warn!(app = lane.app, provider = %lane.provider, reason, ?wait, "lane stopped");
                health.change(Some((probe_at(wait), reason.into())), Instant::now());
            }
            is_news
        });
        self.suspect();
    }

    /// With no recent token, a made-up one serves: to refuse it, the provider must be up.
    fn probe_token(&self) -> Bytes {
        let mut accepted = self.accepted.lock();
        accepted.retain(|(written, _)| written.elapsed() < RECENT);
        let index = rand::random_range(0..accepted.len().max(1));
        accepted.get(index).map_or(Bytes::from_static(b"fanfare-probe"), |(_, token)| token.clone())
    }
}

/// Follows up the lane's suspicions for as long as it exists.
pub async fn watch_over(lane: Arc<Lane>) {
    let breaker = &lane.breaker;
    loop {
        breaker.suspicion.notified().await;
        let began = Instant::now();
        if breaker.trouble().is_none() {
            let latency = lane.pace.lock().latency();
            sleep((latency + Duration::from_millis(30)).min(Duration::from_secs(1))).await;
            let is_flowing = breaker.accepted.lock().back().is_some_and(|(written, _)| *written >= began);
            if !is_flowing
                && breaker.trouble().is_none()
                && let Err(answer) = probe(&lane).await
            {
                breaker.stop(&lane, began, || (wait_after(&lane, &answer), &answer.reason));
            }
        }
        wait_out(&lane).await;
        breaker.health.send_modify(|health| health.good_after = Some(began));
    }
}

/// Backs off and probes, until the lane can go on.
async fn wait_out(lane: &Lane) {
    let health = &lane.breaker.health;
    let Some(mut next) = health.borrow().trouble.as_ref().map(|(next, _)| *next) else { return };
    let mut backoff = FIRST_BACKOFF;
    loop {
        sleep_until(next.into()).await;
        let Err(answer) = probe(lane).await else { break };
        backoff = LONGEST_BACKOFF.min(backoff * 2);
        // Jitter keeps several workers from coming back as one.
        next = probe_at(wait_after(lane, &answer).max(backoff.mul_f64(rand::random_range(0.5..1.0))));
        health.send_modify(|health| health.trouble = Some((next, answer.reason.into())));
    }
    info!(app = lane.app, provider = %lane.provider, "lane going again");
    health.send_modify(|health| health.change(None, Instant::now()));
}

fn probe_at(wait: Duration) -> Instant {
    Instant::now() + wait.min(LONGEST_WAIT)
}

/// Any judgement of the probe shows that the provider is there, even a refusal.
async fn probe(lane: &Lane) -> Result<(), Answer> {
    // Settings that no message can be built under show in the campaign's own payload.
    let Ok(payload) = lane.settings.payload(&one_off::check_message()) else { return Ok(()) };
    let client = lane.client();
    let answer = one_off::send(&*client, &payload, lane.breaker.probe_token(), lane.request_timeout).await;
    match answer.verdict {
        Verdict::Throttled { .. } | Verdict::Limited { .. } | Verdict::Error { .. } => Err(answer),
        Verdict::Outage { .. } | Verdict::Unprocessed | Verdict::Unknown => {
            client.redial();
            Err(answer)
        }
        _ => Ok(()),
    }
}

/// How long an answer that stops the lane asks it to wait.
pub fn wait_after(lane: &Lane, answer: &Answer) -> Duration {
    answer.verdict.retry_after().unwrap_or_else(|| match answer.verdict {
        Verdict::Throttled { .. } | Verdict::Limited { .. } => lane.pace.lock().quota_window,
        _ => FIRST_BACKOFF,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_a_devices_own_only_if_the_provider_worked_throughout() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut health = Health { good_after: Some(at(1)), ..Health::default() };
        assert_eq!(health.was_sound(at(0), at(1)), Some(true));
        assert_eq!(health.was_sound(at(1), at(2)), None);

        health.change(Some((at(9), "down".into())), at(3));
        assert_eq!(health.was_sound(at(1), at(2)), Some(false));
        assert!(!health.is_news(at(4)));

        health.change(None, at(10));
        health.good_after = Some(at(12));
        assert_eq!([2, 11].map(|written| health.was_sound(at(written), at(12))), [Some(false), Some(true)]);
        assert!(!health.is_news(at(2)) && health.is_news(at(11)));
    }
}
