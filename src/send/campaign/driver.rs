//! Keeps a run's lanes supplied, a chunk to a permit, and ends the campaign when nothing is left.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::future::try_join_all;
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::timeout,
};
use tracing::warn;

use super::{
    Run,
    assign::{Assignment, Need, assign},
    chunk,
    lane_run::LaneRun,
    remaining::Remaining,
    sender::Sender,
};
use crate::{
    Provider,
    campaign::{due, suspects},
    model::Reason,
    send::{lane::Lane, pipeline::survived},
};

/// A chunk keeps its permit no longer, so that a slow or silent lane cannot hold up the others.
const LONGEST_PERMIT: Duration = Duration::from_secs(2);

struct Driver {
    run: Arc<Run>,
    lane_runs: Vec<Arc<LaneRun>>,
    /// The providers that the last chunk had devices for.
    in_last_chunk: Vec<Provider>,
    /// What this process last gave as the campaign's reason for waiting.
    reason: Option<Reason>,
}

/// Sends until the run is stopped or nothing is left, and returns when every outcome is stored.
pub async fn drive(run: Arc<Run>, lanes: Vec<Arc<Lane>>) {
    // Even after a panic, the scheduler must see that this run is over.
    let _stopped = run.stop.clone().drop_guard();
    let in_last_chunk = lanes.iter().map(|lane| lane.provider).collect();
    let lane_runs = match try_join_all(lanes.into_iter().map(|lane| LaneRun::new(&run, lane))).await {
        Ok(lane_runs) => lane_runs,
        Err(error) => return warn!(campaign = %run.campaign.id, "cannot start sending: {error:#}"),
    };
    let driver =
        Driver { run: run.clone(), lane_runs, in_last_chunk, reason: run.campaign.status.reason.clone() };
    tokio::select! {
        never = run.record() => match never {},
        () = driver.drive() => {}
    }
}

impl Driver {
    async fn drive(mut self) {
        let run = self.run.clone();
        let settings = &run.fanfare.config.dispatch;
        let permits = Arc::new(Semaphore::new(settings.chunks_in_flight.get()));
        let mut tasks = JoinSet::new();
        let log_panic = |ended| {
            if !survived(ended) {
                run.note_failure();
            }
        };
        while let Some(Ok(permit)) = run.stop.run_until_cancelled(permits.clone().acquire_owned()).await {
            let mut senders = Vec::new();
            let has_moved = self.step(&mut senders).await.unwrap_or_else(|error| {
                warn!(campaign = %run.campaign.id, "cannot take the next chunk: {error:#}");
                false
            });
            // The channel closes when the last of the chunk's senders has written everything.
            let (until_written, mut written) = mpsc::channel::<()>(1);
            for sender in senders {
                tasks.spawn(sender.run(until_written.clone()));
            }
            drop(until_written);
            tasks.spawn(async move { drop((timeout(LONGEST_PERMIT, written.recv()).await, permit)) });

            std::iter::from_fn(|| tasks.try_join_next()).for_each(log_panic);
            if !has_moved {
                run.stop.run_until_cancelled(timeout(settings.poll_interval, run.changed.notified())).await;
            }
        }
        while let Some(ended) = tasks.join_next().await {
            log_panic(ended);
        }
        run.recorder.flush().await;
    }

    /// Takes one chunk's worth of work, or ends the campaign. Returns whether there was anything to take.
    async fn step(&mut self, senders: &mut Vec<Sender>) -> anyhow::Result<bool> {
        let run = self.run.clone();
        let Some(remaining) = Remaining::read(&run, &self.lane_runs).await? else {
            run.stop.cancel();
            return Ok(false);
        };
        let id = run.campaign.id;
        let revision = run.campaign.status.revision;
        if remaining.resend.from.is_some() {
            return remaining.resend.queue_page(&run.fanfare.store, id, revision).await.map(|()| true);
        }
        let reason = remaining.reason(&self.lane_runs);
        if remaining.is_over(&self.lane_runs) {
            if !suspects::settle(&run.fanfare.store, id, revision).await? {
                due::conclude(&run.fanfare, id, revision, reason).await?;
            }
            return Ok(true);
        }
        if reason != self.reason {
            due::explain(&run.fanfare.store, id, revision, reason.clone()).await?;
            self.reason = reason;
        }

        let is_retry_pass = remaining.is_retry_pass(&self.lane_runs);
        let need = |it: &Arc<LaneRun>| Need {
            provider: it.lane.provider,
            can_send: it.can_send(),
            has_room: it.loaded.load(Relaxed) < run.fanfare.config.dispatch.chunks_in_flight.get(),
            has_due: remaining.has_due(it.lane.provider, is_retry_pass),
            was_in_last_chunk: self.in_last_chunk.contains(&it.lane.provider),
        };
        let Assignment { from_queue, from_list } = assign(&Vec::from_iter(self.lane_runs.iter().map(need)));
        for lane_run in self.lane_runs.iter().filter(|it| from_queue.contains(&it.lane.provider)) {
            senders.extend(chunk::lease_queued(lane_run, is_retry_pass).await?);
        }
        let Some(from) = remaining.walk_from.filter(|_| !from_list.is_empty()) else {
            return Ok(!senders.is_empty());
        };
        let chunk = chunk::walk(&run, from, &self.lane_runs, &from_list).await?;
        senders.extend(chunk.senders);
        self.in_last_chunk = chunk.providers;
        Ok(true)
    }
}
