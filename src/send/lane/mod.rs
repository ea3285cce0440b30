//! The sender for one app and provider, which all campaigns share: its client, its pace, its window of
//! requests in flight, and its circuit breaker.

mod breaker;
mod failures;
mod limiter;
mod pace;
mod ramp;
mod turns;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use bytes::Bytes;
use fanfare_providers::{Answer, Client, Network, Settings, SetupError, Slots, Verdict};
use parking_lot::Mutex;
use tokio::{
    sync::{MutexGuard, Notify},
    task::JoinSet,
};

use self::{
    breaker::Breaker,
    failures::{Failures, TRIAL_WINDOW},
    pace::Pace,
    turns::Turns,
};
pub use self::{
    limiter::Limiter,
    turns::{Priority, Ticket},
};
use super::pipeline::Demand;
use crate::{
    Config, Provider,
    model::{PendingDelivery, Stage},
    observe::{Stopwatch, metrics::LaneMeter},
};

/// Every configured lane.
pub struct Lanes {
    lanes: Vec<Arc<Lane>>,
    _breakers: JoinSet<()>,
}

pub struct Lane {
    pub app: String,
    pub provider: Provider,
    pub settings: Settings,
    pub breaker: Breaker,
    pub meter: LaneMeter,
    network: Network,
    pub request_timeout: Duration,
    client: Mutex<Arc<dyn Client>>,
    turns: Turns,
    pace: Mutex<Pace>,
    failures: Mutex<Failures>,
    in_flight: Mutex<usize>,
    answered: Notify,
}

/// Leave to claim and write to so many devices. Nobody else sends on the lane until it is dropped, so at
/// most one claim is ever ahead of the wire.
pub struct SendPermit<'a> {
    pub slots: Box<dyn Slots>,
    pub window: WindowPermit,
    turn: MutexGuard<'a, Limiter>,
}

/// A part of the lane's window, which is given back when it is dropped.
pub struct WindowPermit {
    lane: Arc<Lane>,
    pub devices: usize,
}

pub enum Denied {
    /// The lane is waiting for its provider.
    Stopped,
    Misconfigured(String),
}

impl Lanes {
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let network = config.network()?;
        let quota_window = config.dispatch.quota_window;
        let mut lanes = Vec::new();
        let mut breakers = JoinSet::new();
        for (name, app) in &config.apps {
            for settings in app.settings() {
                let provider = settings.provider();
                let client =
                    settings.connect(&network).with_context(|| format!("[apps.{name}.{provider}]"))?;
                let pace = Pace::new(provider, settings.rate().get(), settings.ramp_up(), quota_window);
                let lane = Arc::new(Lane {
                    app: name.clone(),
                    provider,
                    settings,
                    breaker: Breaker::default(),
                    meter: LaneMeter::new(name, provider),
                    network: network.clone(),
                    request_timeout: config.dispatch.request_timeout,
                    client: Mutex::new(client),
                    turns: Turns::default(),
                    pace: Mutex::new(pace),
                    failures: Mutex::default(),
                    in_flight: Mutex::new(0),
                    answered: Notify::new(),
                });
                breakers.spawn(breaker::watch_over(lane.clone()));
                lanes.push(lane);
            }
        }
        Ok(Self { lanes, _breakers: breakers })
    }

    /// Keeps what the lanes before a reload had learnt, so that it is neither a slow start nor a flood.
    pub fn carry_on_from(&self, old: &Self) {
        for lane in self.iter() {
            if let Some(old) = old.iter().find(|old| (&old.app, old.provider) == (&lane.app, lane.provider)) {
                lane.pace.lock().carry_on_from(&old.pace.lock());
                // Other keys or another endpoint may have none of the old ones' trouble.
                if lane.client().fingerprint() == old.client().fingerprint() {
                    lane.breaker.carry_on_from(&old.breaker);
                    lane.failures.lock().clone_from(&old.failures.lock());
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Lane>> {
        self.lanes.iter()
    }

    pub fn of(&self, app: &str) -> Vec<Arc<Lane>> {
        self.iter().filter(|lane| lane.app == app).cloned().collect()
    }
}

impl Lane {
    /// Reads the key files again, so that a mended key needs no restart. Returns their fingerprint.
    pub fn reload_keys(&self) -> Result<String, SetupError> {
        let fresh = self.settings.connect(&self.network)?;
        let mut client = self.client.lock();
        // The same keys keep their connections and their access token.
        if fresh.fingerprint() != client.fingerprint() {
            *client = fresh;
        }
        Ok(client.fingerprint().into())
    }

    pub fn share_with(&self, other_workers: usize) {
        self.pace.lock().workers = other_workers + 1;
    }

    pub fn rate(&self) -> f64 {
        self.pace.lock().rate(Instant::now())
    }

    pub fn is_slowed(&self) -> bool {
        self.pace.lock().is_slowed(Instant::now())
    }

    pub fn claim_size(&self, rate: f64) -> usize {
        self.pace.lock().claim_size(rate)
    }

    /// How many devices may await an answer.
    fn window(&self) -> usize {
        if self.failures.lock().is_on_trial(Instant::now()) {
            return TRIAL_WINDOW;
        }
        let pace = self.pace.lock();
        pace.window(pace.rate(Instant::now()))
    }

    pub fn join(&self, priority: Priority) -> Ticket<'_> {
        self.turns.join(priority)
    }

    /// Waits for a turn, room in the window, stream slots and rate permits, for some of the demand.
    /// In that order nothing is left to wait for between the claim and the write. There may be fewer
    /// slots than the devices need.
    pub async fn admit<'a>(
        self: &Arc<Self>,
        ticket: &Ticket<'a>,
        demand: &Demand,
        stopwatch: &Stopwatch,
    ) -> Result<SendPermit<'a>, Denied> {
        let admission = || async {
            let mut turn = ticket.turn().await;
            let prepare = async {
                let rate = self.rate();
                let claim_size = self.claim_size(rate);
                let window = self.window_for(demand.devices.min(claim_size).min(self.window())).await;
                let client = self.client();
                let reserving = client.reserve(window.devices.div_ceil(demand.per_request));
                let slots =
                    stopwatch.time(Stage::Provider, reserving).await.map_err(|answer| self.deny(&answer))?;
                stopwatch.time(Stage::WaitForRate, turn.take(window.devices, claim_size, rate)).await;
                Ok((slots, window))
            };
            // Permits for a large batch take a while, and something more urgent must not wait for them.
            let prepared = tokio::select! {
                biased;
                prepared = prepare => prepared,
                () = ticket.outranked() => return None,
            };
            Some(prepared.map(|(slots, window)| SendPermit { slots, window, turn }))
        };
        loop {
            tokio::select! {
                biased;
                () = self.breaker.stopped() => return Err(Denied::Stopped),
                permit = admission() => if let Some(permit) = permit { return permit },
            }
        }
    }

    /// Notes a claim, and how long it took to commit.
    pub fn claimed(&self, devices: usize, took: Duration) {
        self.pace.lock().claimed(devices, took, Instant::now());
    }

    /// Learns what an answer says of the provider as a whole. `delivery` is the request's first. Returns whether
    /// the request was a trial of a provider that has been failing.
    pub fn observe(
        &self,
        answer: &Answer,
        tokens: &[Bytes],
        delivery: &PendingDelivery,
        written: Instant,
    ) -> bool {
        let now = Instant::now();
        self.meter.answered(&answer.verdict, now - written);
        let mut failures = self.failures.lock();
        let is_trial = failures.is_on_trial(written);
        // Later attempts are of devices that have failed before, so their failures are no sample of the whole.
        let is_first_attempt = delivery.attempts == 0 && delivery.gateway_errors == 0;
        let slow_down = || (self.pace.lock().throttled(answer.verdict.retry_after(), now), &*answer.reason);
        match answer.verdict {
            Verdict::Throttled { .. } => self.breaker.stop(self, written, slow_down),
            Verdict::Limited { .. } if is_first_attempt && failures.limited(delivery.device) => {
                self.breaker.stop(self, written, slow_down)
            }
            Verdict::Limited { .. } => self.breaker.distrust(tokens),
            Verdict::Unprocessed | Verdict::Unknown => self.breaker.suspect(),
            Verdict::Error { .. } | Verdict::Outage { .. } => {
                self.breaker.distrust(tokens);
                if is_first_attempt
                    && let Some(wait) = failures.failed(delivery.device, tokens.len(), written, now)
                {
                    let asked = breaker::wait_after(self, answer);
                    self.breaker.stop(self, written, || (wait.max(asked), &answer.reason));
                }
            }
            _ => {
                failures.answered(tokens.len());
                self.pace.lock().allowed(tokens.len(), now - written, now);
            }
        }
        if matches!(answer.verdict, Verdict::Accepted | Verdict::Partial { .. }) {
            self.breaker.accepted(&tokens[0], written);
        }
        is_trial
    }

    fn client(&self) -> Arc<dyn Client> {
        self.client.lock().clone()
    }

    fn deny(&self, answer: &Answer) -> Denied {
        if answer.verdict == Verdict::Misconfigured {
            return Denied::Misconfigured(answer.reason.to_string());
        }
        self.breaker.stop(self, Instant::now(), || (breaker::wait_after(self, answer), &answer.reason));
        Denied::Stopped
    }

    async fn window_for(self: &Arc<Self>, devices: usize) -> WindowPermit {
        loop {
            {
                let window = self.window();
                let mut in_flight = self.in_flight.lock();
                if *in_flight + devices <= window.max(devices) {
                    *in_flight += devices;
                    return WindowPermit { lane: self.clone(), devices };
                }
            }
            self.answered.notified().await;
        }
    }
}

impl SendPermit<'_> {
    /// Gives back the room and the permits of all but so many devices.
    pub fn shrink_to(&mut self, devices: usize) {
        let unused = self.window.split(self.window.devices - devices);
        self.turn.give_back(unused.devices);
    }
}

impl WindowPermit {
    pub fn lane(&self) -> &Lane {
        &self.lane
    }

    /// Takes a part, to be given back on its own.
    pub fn split(&mut self, devices: usize) -> Self {
        self.devices -= devices;
        Self { lane: self.lane.clone(), devices }
    }
}

impl Drop for WindowPermit {
    fn drop(&mut self) {
        *self.lane.in_flight.lock() -= self.devices;
        self.lane.answered.notify_one();
    }
}
