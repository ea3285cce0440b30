//! One process's part in sending one campaign.
//!
//! A run sees one revision of its campaign. A pause, an edit or a new rate stops it, and the scheduler
//! starts another from what the database then says, just as it does after a crash.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use fanfare_providers::Message;
use tokio::sync::{Mutex, Notify, OnceCell};
use tokio_util::sync::CancellationToken;

use super::{limiter::Limiter, recorder::Recorder, stopwatch::Stopwatch};
use crate::{
    Fanfare, Msisdn, Refusal,
    campaign::{Campaign, Script, Stage},
    config::Type,
    jobs::Worker,
    store::{self, Target},
};

pub struct Run {
    pub fanfare: Fanfare,
    pub worker: Arc<Worker>,
    pub campaign: Campaign,
    pub message: Message,
    pub kind: Type,
    /// Compiled when it is first needed.
    pub script: OnceCell<Script>,
    pub stop: CancellationToken,
    pub recorder: Recorder,
    pub stopwatch: Stopwatch,
    /// For the campaign's own rate.
    pub limiter: Mutex<Limiter>,
    /// A share has been written or put back, so there may be something new to do.
    pub changed: Notify,
    workers: AtomicUsize,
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
            script: OnceCell::new(),
            campaign,
            stop,
            recorder: Recorder::default(),
            stopwatch: Stopwatch::default(),
            limiter: Mutex::default(),
            changed: Notify::new(),
            workers: AtomicUsize::new(1),
        }))
    }

    pub fn share_with(&self, other_workers: usize) {
        self.workers.store(other_workers + 1, Relaxed);
    }

    /// This process's part of the campaign's own rate, if it has one.
    pub fn own_rate(&self) -> Option<f64> {
        self.campaign.status.rate.map(|rate| rate as f64 / self.workers.load(Relaxed) as f64)
    }

    pub async fn look_up(&self, numbers: &[Msisdn]) -> store::Result<Vec<Target>> {
        let _timer = self.stopwatch.start(Stage::LookUp);
        self.fanfare.store.targets(&self.campaign.app, numbers, self.campaign.status.device_clock).await
    }
}
