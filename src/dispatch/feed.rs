//! One run's traffic into one lane, and whether its set-up can be trusted.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fanfare_providers::Doubt;
use tokio::{
    sync::{Mutex, OnceCell},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{lane::Lane, recorder::Request, run::Run};

/// How long sending goes on, refused throughout, in search of one acceptance.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(5);

pub struct Feed {
    pub run: Arc<Run>,
    pub lane: Arc<Lane>,
    /// Ends claiming: the run has stopped, or this provider's share is held.
    pub stop: CancellationToken,
    /// Lets one share send at a time, so that the next is loaded while it does.
    pub order: Mutex<()>,
    /// Shares in memory that still have something to write.
    pub loaded: AtomicUsize,
    fingerprint: String,
    has_acceptance: AtomicBool,
    /// For each kind of [`Doubt`], whether such refusals turned out to be the devices' own.
    rulings: [OnceCell<bool>; 4],
}

impl Feed {
    pub fn new(run: &Arc<Run>, lane: Arc<Lane>) -> Arc<Self> {
        let keys = lane.reload_keys();
        let feed = Self {
            run: run.clone(),
            lane,
            stop: run.stop.child_token(),
            order: Mutex::default(),
            loaded: AtomicUsize::new(0),
            fingerprint: keys.as_deref().unwrap_or_default().into(),
            has_acceptance: AtomicBool::new(false),
            rulings: Default::default(),
        };
        if let Err(error) = keys {
            feed.hold(&error.to_string());
        }
        Arc::new(feed)
    }

    pub fn is_open(&self) -> bool {
        !self.stop.is_cancelled() && self.lane.breaker.trouble().is_none()
    }

    pub fn is_hungry(&self) -> bool {
        self.is_open() && self.loaded.load(Relaxed) < self.run.fanfare.config.dispatch.chunks_in_flight.get()
    }

    /// Leaves this provider's share waiting until somebody resumes the campaign.
    pub fn hold(&self, reason: &str) {
        if !self.stop.is_cancelled() {
            self.stop.cancel();
            warn!(campaign = self.run.campaign.id, provider = %self.lane.provider, reason, "share held");
            drop(self.run.recorder.ask(Request::Hold(self.lane.provider, reason.into())));
        }
    }

    pub fn accepted(&self) {
        if !self.has_acceptance.load(Relaxed) && !self.has_acceptance.swap(true, Relaxed) {
            drop(self.run.recorder.ask(Request::Prove { fingerprint: self.fingerprint.clone() }));
        }
    }

    /// Whether a refusal is the device's own beyond doubt, as far as this process knows.
    pub fn is_trusted(&self, doubt: Doubt) -> bool {
        self.has_acceptance.load(Relaxed)
            || self.run.campaign.status.accepts_refusals
            || self.rulings[doubt as usize].get() == Some(&true)
    }

    /// Waits to learn whether a refusal is the device's own. If nothing shows that, the share is held.
    pub async fn rule_on(&self, doubt: Doubt, reason: &str) -> bool {
        let deliberate = async {
            let (campaign, store) = (&self.run.campaign, &self.run.fanfare.store);
            let content = (doubt == Doubt::Refused).then_some((campaign.id, campaign.status.version));
            let mut deadline = Instant::now() + BENEFIT_OF_DOUBT;
            while Instant::now() < deadline {
                let is_proven = store.is_proven(&self.fingerprint, content).await;
                if self.is_trusted(doubt) || matches!(is_proven, Ok(true)) {
                    return true;
                }
                // Time in which nothing could be sent shows nothing.
                if is_proven.is_err() || !self.is_open() {
                    deadline = Instant::now() + BENEFIT_OF_DOUBT;
                }
                sleep(Duration::from_millis(50)).await;
            }
            self.hold(&format!(
                "nothing was accepted, and devices were refused: {reason}. If the set-up is right and these \
                 devices are at fault, go on with `fanfare campaign resume {} --accept-refusals`",
                campaign.id
            ));
            false
        };
        let ruling = self.rulings[doubt as usize].get_or_init(|| deliberate);
        self.is_trusted(doubt) || self.stop.run_until_cancelled(ruling).await == Some(&true)
    }
}
