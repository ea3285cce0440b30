//! One run's traffic into one lane, and whether its set-up can be trusted.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fanfare_providers::Doubt;
use tokio::{sync::Mutex, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Run, recorder::Request};
use crate::{
    model::Hold,
    send::lane::{Lane, Limiter},
};

/// How long sending goes on, refused throughout, in search of one acceptance.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(5);
/// After so many requests in a row, it is the app or the text that is denied, whatever was accepted before.
const MOST_DENIED: usize = 100;

pub struct LaneRun {
    pub run: Arc<Run>,
    pub lane: Arc<Lane>,
    /// Ends claiming: the run has stopped, or this provider is held.
    pub stop: CancellationToken,
    /// Lets one batch send at a time, so that the next is loaded while it does.
    pub order: Mutex<()>,
    /// Batches in memory that still have something to write.
    pub loaded: AtomicUsize,
    /// For its part of the campaign's own rate.
    pub limiter: Mutex<Limiter>,
    pub fingerprint: Arc<str>,
    /// An operator has said that refusals of this text, under these credentials, are the devices' own.
    pub is_waived: bool,
    are_keys_proven: AtomicBool,
    is_text_proven: AtomicBool,
    /// Requests that were denied since the last acceptance.
    denied: AtomicUsize,
    /// Lets one refusal wait for a ruling on behalf of all.
    ruling: Mutex<()>,
}

impl LaneRun {
    pub async fn new(run: &Arc<Run>, lane: Arc<Lane>) -> anyhow::Result<Arc<Self>> {
        let keys = lane.reload_keys();
        let fingerprint: Arc<str> = keys.clone().unwrap_or_default().into();
        let id = run.campaign.id;
        let version = run.campaign.status.version;
        let lane_run = Self {
            is_waived: run.fanfare.store.is_waived(id, lane.provider, &fingerprint, version).await?,
            run: run.clone(),
            stop: run.provider_stops[lane.provider as usize].clone(),
            lane,
            order: Mutex::default(),
            loaded: AtomicUsize::new(0),
            limiter: Mutex::default(),
            fingerprint,
            are_keys_proven: AtomicBool::new(false),
            is_text_proven: AtomicBool::new(false),
            denied: AtomicUsize::new(0),
            ruling: Mutex::default(),
        };
        if let Err(error) = keys {
            lane_run.hold(&error.to_string());
        }
        Ok(Arc::new(lane_run))
    }

    pub fn can_send(&self) -> bool {
        !self.stop.is_cancelled() && self.lane.breaker.trouble().is_none()
    }

    pub fn hold(&self, reason: &str) {
        self.run.hold(self.lane.provider, &Hold::of_set_up(reason), None);
    }

    pub fn accepted(&self) {
        self.denied.store(0, Relaxed);
        if !self.is_text_proven.load(Relaxed) && !self.is_text_proven.swap(true, Relaxed) {
            drop(self.run.recorder.ask(Request::Prove { fingerprint: self.fingerprint.clone() }));
        }
    }

    pub fn refused(&self, doubt: Doubt) {
        if doubt == Doubt::Denied {
            self.denied.fetch_add(1, Relaxed);
        }
    }

    /// Whether a refusal is the device's own, as far as this process knows.
    pub fn is_trusted(&self, doubt: Doubt) -> bool {
        let is_text_proven = self.is_text_proven.load(Relaxed);
        self.is_waived
            || match doubt {
                Doubt::Dead => is_text_proven || self.are_keys_proven.load(Relaxed),
                Doubt::Malformed | Doubt::Refused => is_text_proven,
                Doubt::Denied => is_text_proven && self.denied.load(Relaxed) <= MOST_DENIED,
            }
    }

    /// Waits to learn whether a refusal is the device's own. If nothing shows that, the provider is held.
    pub async fn rule_on(&self, doubt: Doubt, reason: &str) -> bool {
        // One device must not decide it, however slowly the campaign is sent.
        let benefit = BENEFIT_OF_DOUBT.div_f64(self.run.own_rate(self.lane.provider).unwrap_or(1.0).min(1.0));
        let deliberate = async {
            let _turn = self.ruling.lock().await;
            let mut deadline = Instant::now() + benefit;
            while Instant::now() < deadline {
                let looked = if self.is_trusted(doubt) { Ok(()) } else { self.look_for_proof(doubt).await };
                if self.is_trusted(doubt) {
                    return true;
                }
                // Time in which nothing could be sent shows nothing.
                if looked.is_err() || !self.can_send() {
                    deadline = Instant::now() + benefit;
                }
                sleep(Duration::from_millis(50)).await;
            }
            let reason = format!(
                "nothing was accepted with this text and these keys, and devices were refused: {reason}"
            );
            self.run.hold(self.lane.provider, &Hold::of_set_up(&reason), Some(self.fingerprint.clone()));
            false
        };
        self.is_trusted(doubt) || self.stop.run_until_cancelled(deliberate).await == Some(true)
    }

    /// Another run or another worker may have had the acceptance that settles a doubt.
    async fn look_for_proof(&self, doubt: Doubt) -> anyhow::Result<()> {
        let campaign = &self.run.campaign;
        let (proven, text) = match doubt {
            Doubt::Dead => (&self.are_keys_proven, None),
            _ => (&self.is_text_proven, Some((campaign.id, campaign.status.version))),
        };
        proven.fetch_or(self.run.fanfare.store.is_proven(&self.fingerprint, text).await?, Relaxed);
        Ok(())
    }
}
