//! One leased batch, as a source for the pipeline.
//!
//! The batch already lists its deliveries, so a claim only counts how many of them may have been sent. What
//! is left at the end is put back, for a later lease or the retry pass.

use std::{
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tracing::warn;

use super::{
    lane_run::LaneRun,
    outcomes::{BatchSink, Unfinished},
    recorder::Request,
    unclaimed::Unclaimed,
};
use crate::{
    campaign::BatchText,
    jobs::{Lease, LeaseId},
    model::{Batch, Claim, DeliveryState, Misconfigured, Sending, Stage, Wait},
    send::{
        lane::Priority,
        pipeline::{Claimed, Demand, Pipeline, Requests, Source},
    },
};

pub struct Sender {
    loaded: Loaded,
    lease: Lease,
    unclaimed: Unclaimed,
}

/// Counts as one of its lane's batches in memory until it is dropped, even by a panic.
struct Loaded(Arc<LaneRun>);

struct BatchSource<'a> {
    lane_run: &'a Arc<LaneRun>,
    lease: LeaseId,
    unclaimed: &'a mut Unclaimed,
    text: BatchText,
    unfinished: &'a Arc<Mutex<Unfinished>>,
    /// Devices that the campaign's own rate has allowed and the lane has not yet.
    credit: usize,
}

impl Sender {
    pub fn new(lane_run: &Arc<LaneRun>, lease: Lease, batch: Batch, tokens: Vec<Bytes>) -> Self {
        lane_run.loaded.fetch_add(1, Relaxed);
        lane_run.run.weigh(batch.provider, batch.due());
        Self { loaded: Loaded(lane_run.clone()), lease, unclaimed: Unclaimed::new(batch, tokens) }
    }

    /// Drops `until_written` once its last message is on the wire, however long the answers take.
    pub async fn run(self, until_written: impl Sized) {
        let Self { loaded, lease, mut unclaimed } = self;
        let lane_run = &loaded.0.clone();
        let run = &lane_run.run;
        let mut pipeline = Pipeline::new(&lane_run.lane, &lane_run.stop, run.stopwatch.clone());
        let unfinished = &Arc::default();
        let written = async {
            // Loaded while the batch before this one is sending, so that the lane does not wait for it.
            unclaimed.look_up(lane_run, 1).await?;
            let text = run.text(&lane_run.lane.settings, unclaimed.ahead()).await?;
            let Some(_order) = lane_run.stop.run_until_cancelled(lane_run.order.lock()).await else {
                return Ok(());
            };
            let unclaimed = &mut unclaimed;
            pipeline
                .send(&mut BatchSource { lane_run, lease: lease.id, unclaimed, text, unfinished, credit: 0 })
                .await
        };
        match written.await.map_err(anyhow::Error::downcast) {
            Ok(()) => {}
            Err(Ok(Misconfigured(cause))) => lane_run.hold(&cause),
            Err(Err(error)) => warn!(campaign = %run.campaign.id, "a batch is left for later: {error:#}"),
        }
        let mut rest = unclaimed.batch.entries[unclaimed.claimed..].to_vec();
        let emptied = unclaimed.batch.with(Vec::new(), Wait::default());
        drop((unclaimed, loaded, until_written));

        if !pipeline.drain().await {
            // Some answers are lost. Dropping the lease has the batch taken over, as after a crash.
            run.recorder.flush().await;
            return run.note_failure();
        }
        let Unfinished { deliveries, wait } = mem::take(&mut *unfinished.lock());
        rest.extend(deliveries);
        run.recorder.ask(Request::PutBack(lease.id, emptied.with(rest, wait))).await;
        run.changed.notify_one();
    }
}

impl Source for BatchSource<'_> {
    type Sink = BatchSink;

    async fn demand(&mut self) -> anyhow::Result<Option<Demand>> {
        let LaneRun { run, lane, limiter, .. } = &**self.lane_run;
        let (per_request, mut devices) = self.unclaimed.per_request();
        let own_rate = run.own_rate(lane.provider);
        if devices == 0 {
            return Ok(None);
        } else if let Some(rate) = own_rate {
            if self.credit == 0 {
                let claim_size = lane.claim_size(rate);
                let _timer = run.stopwatch.start(Stage::WaitForRate);
                limiter.lock().await.take(devices.min(claim_size), claim_size, rate).await;
                self.credit = devices.min(claim_size);
            }
            devices = devices.min(self.credit);
        }
        Ok(Some(Demand {
            devices,
            per_request: if self.text.is_personal() { 1 } else { per_request },
            priority: Priority { of_type: run.kind.priority, is_single: false },
            is_self_limited: own_rate.is_some(),
        }))
    }

    async fn claim(&mut self, devices: usize, requests: usize) -> anyhow::Result<Option<Claimed<BatchSink>>> {
        let run = &self.lane_run.run;
        self.unclaimed.look_up(self.lane_run, devices).await?;
        self.text.refresh(run.fanfare.store.now())?;
        let (per_request, _) = self.unclaimed.per_request();
        let taken = self.unclaimed.take(&self.text, devices, requests, per_request);

        let claim =
            Claim { entries: self.unclaimed.claimed + taken.len(), version: run.campaign.status.version };
        let numbers =
            taken.iter().filter(|(_, prepared)| prepared.is_ok()).map(|(it, _)| it.msisdn).collect();
        let began = Instant::now();
        let granted = run.recorder.ask(Request::Claim(self.lease, claim, numbers)).await;
        let Some(suppressed) = granted.flatten() else { return Ok(None) };
        let commit_took = began.elapsed();
        self.unclaimed.claimed = claim.entries;

        let sink = BatchSink::new(self.lane_run, self.lease, self.unclaimed.batch.is_resend, self.unfinished);
        let mut requests = Requests::new(per_request, taken.len());
        for (delivery, prepared) in taken {
            match (suppressed.get(&(delivery.msisdn, Sending::Campaign(run.campaign.id))), prepared) {
                (Some(reason), _) => sink.skip(delivery, DeliveryState::Suppressed, reason),
                (None, Err((state, reason))) => sink.skip(delivery, state, &reason),
                (None, Ok((token, payload))) => {
                    requests.push(delivery, token, payload);
                    self.credit = self.credit.saturating_sub(1);
                }
            }
        }
        Ok(Some(Claimed { requests, sink, commit_took }))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let LaneRun { run, lane, loaded, .. } = &*self.0;
        if loaded.fetch_sub(1, Relaxed) == 1 {
            run.weigh(lane.provider, 0);
        }
        run.changed.notify_one();
    }
}
