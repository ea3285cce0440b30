//! One process's part in sending one campaign.
//!
//! A run sees one revision of its campaign. A pause, an edit or a new rate stops it, and the scheduler
//! starts another from what the database then says, just as it does after a crash.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use fanfare_providers::Message;
use strum::VariantArray;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

use super::{recorder::Recorder, stopwatch::Stopwatch};
use crate::{
    Fanfare, Msisdn, Provider, Refusal, Time,
    campaign::{Campaign, Script, Stage},
    config::Type,
    jobs::Worker,
    rules::RuleSet,
    store::{self, Target},
};

pub struct Run {
    pub fanfare: Fanfare,
    pub worker: Arc<Worker>,
    pub campaign: Campaign,
    message: Message,
    pub kind: Type,
    pub rules: RuleSet,
    /// Compiled when it is first needed.
    pub script: OnceCell<Script>,
    pub stop: CancellationToken,
    pub recorder: Recorder,
    pub stopwatch: Stopwatch,
    /// A share has been written or put back, so there may be something new to do.
    pub changed: Notify,
    workers: AtomicUsize,
    /// By provider, the size of the share that it is sending, or zero if it has none.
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
            message: campaign.message(&fanfare.config, fanfare.store.now())?,
            kind: fanfare.config.kind(&campaign.r#type)?.clone(),
            rules: campaign.rules(&fanfare.config),
            script: OnceCell::new(),
            campaign,
            stop,
            recorder: Recorder::default(),
            stopwatch: Stopwatch::default(),
            changed: Notify::new(),
            workers: AtomicUsize::new(1),
            weights: Default::default(),
        }))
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
        let rate = self.campaign.status.rate? as f64 / self.workers.load(Relaxed) as f64;
        let own = self.weights[provider as usize].load(Relaxed).max(1);
        let all: usize = self.weights.iter().map(|weight| weight.load(Relaxed)).sum();
        Some(rate * own as f64 / all.max(own) as f64)
    }

    /// The message for requests that are written within a second of `now`, with the places still in its text.
    pub fn message(&self, now: Time) -> Message {
        let lifetime = self.campaign.status.lifetime(self.kind.lifetime, now + Duration::from_secs(1));
        Message { sent_at: now.into(), lifetime, ..self.message.clone() }
    }

    pub async fn look_up(&self, numbers: &[Msisdn]) -> store::Result<Vec<Target>> {
        let _timer = self.stopwatch.start(Stage::LookUp);
        self.fanfare.store.targets(&self.campaign.app, numbers, self.campaign.status.device_clock).await
    }
}
