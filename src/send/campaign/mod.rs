//! One process's part in sending one campaign.
//!
//! A run sees one revision of its campaign. A pause, an edit or a new rate stops it, and the scheduler
//! starts another from what the database then says, just as it does after a crash.

mod assign;
mod chunk;
mod driver;
mod lane_run;
mod outcomes;
mod recorder;
mod remaining;
mod sender;
mod unclaimed;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use fanfare_providers::Settings;
use strum::VariantArray;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;
use tracing::warn;

pub use self::driver::drive;
use self::recorder::{Recorder, Request};
use crate::{
    Fanfare, Msisdn, Provider, Refusal,
    campaign::{BatchText, CompiledContent},
    config::Type,
    jobs::Worker,
    model::{Campaign, PendingDelivery, RuleSet, Stage},
    observe::Stopwatch,
    store::{self, Target},
};

const MOST_FAILURES: usize = 3;

pub struct Run {
    pub fanfare: Fanfare,
    pub worker: Arc<Worker>,
    pub campaign: Campaign,
    pub kind: Type,
    pub rules: RuleSet,
    /// Compiled when it is first needed.
    compiled: OnceCell<CompiledContent>,
    pub stop: CancellationToken,
    provider_stops: [CancellationToken; Provider::VARIANTS.len()],
    recorder: Recorder,
    stopwatch: Arc<Stopwatch>,
    /// A batch has been written or put back, so there may be something new to do.
    pub changed: Notify,
    workers: AtomicUsize,
    failures: AtomicUsize,
    /// By provider, the size of the batch that it is sending, or zero if it has none.
    weights: [AtomicUsize; Provider::VARIANTS.len()],
}

impl Run {
    pub fn new(
        fanfare: &Fanfare,
        worker: &Arc<Worker>,
        campaign: Campaign,
        stop: CancellationToken,
    ) -> Result<Arc<Self>, Refusal> {
        fanfare.config.app(Some(&campaign.app))?;
        Ok(Arc::new(Self {
            fanfare: fanfare.clone(),
            worker: worker.clone(),
            kind: fanfare.config.kind(&campaign.r#type)?.clone(),
            rules: campaign.rules(&fanfare.config),
            compiled: OnceCell::new(),
            campaign,
            provider_stops: std::array::from_fn(|_| stop.child_token()),
            stop,
            recorder: Recorder::new(usize::MAX),
            stopwatch: Arc::default(),
            changed: Notify::new(),
            workers: AtomicUsize::new(1),
            failures: AtomicUsize::new(0),
            weights: Default::default(),
        }))
    }

    /// Leaves a provider's deliveries waiting until somebody resumes the campaign. `refused` is the
    /// fingerprint of the credentials, if an operator may accept the refusals.
    fn hold(&self, provider: Provider, reason: &str, refused: Option<Arc<str>>) {
        if self.stop_provider(provider, reason) {
            drop(self.recorder.ask(Request::Hold { provider, reason: reason.into(), refused }));
        }
    }

    /// Ends claiming for a provider that is held. Returns whether it had not ended already.
    fn stop_provider(&self, provider: Provider, reason: &str) -> bool {
        let stop = &self.provider_stops[provider as usize];
        let is_news = !stop.is_cancelled();
        if is_news {
            stop.cancel();
            warn!(campaign = %self.campaign.id, %provider, reason, "provider held");
        }
        is_news
    }

    /// Each failed sender may leave a claim unconfirmed, so one that fails every time must not spend the list.
    fn note_failure(&self) {
        if self.failures.fetch_add(1, Relaxed) + 1 >= MOST_FAILURES {
            let app = self.fanfare.config.app(Some(&self.campaign.app));
            for provider in app.iter().flat_map(|(_, app)| app.providers()) {
                self.hold(provider, "its sender keeps failing; the daemon's log has the cause", None);
            }
        }
    }

    pub fn share_with(&self, other_workers: usize) {
        self.workers.store(other_workers + 1, Relaxed);
    }

    pub fn weigh(&self, provider: Provider, devices: usize) {
        self.weights[provider as usize].store(devices, Relaxed);
    }

    /// A provider's part of this process's part of the campaign's own rate, if it has one. The providers
    /// divide it as they divide a chunk, so that they finish together.
    pub fn own_rate(&self, provider: Provider) -> Option<f64> {
        let rate = self.campaign.status.rate?.per_second() / self.workers.load(Relaxed) as f64;
        let own = self.weights[provider as usize].load(Relaxed).max(1);
        let all: usize = self.weights.iter().map(|weight| weight.load(Relaxed)).sum();
        Some(rate * own as f64 / all.max(own) as f64)
    }

    pub async fn text(&self, settings: &Settings, entries: &[PendingDelivery]) -> anyhow::Result<BatchText> {
        let _timer = self.stopwatch.start(Stage::Read);
        let compiled = self.compiled.get_or_try_init(|| self.campaign.compile(&self.fanfare)).await?;
        BatchText::load(&self.fanfare, &self.campaign, compiled, settings, entries).await
    }

    pub async fn look_up(&self, numbers: &[Msisdn]) -> store::Result<Vec<Target>> {
        let _timer = self.stopwatch.start(Stage::LookUp);
        self.fanfare.store.targets(&self.campaign.app, numbers, self.campaign.status.device_clock).await
    }
}
