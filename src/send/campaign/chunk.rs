//! Finds a run its next work: batches that were left for later, and the next chunk of the list.

use std::sync::Arc;

use super::{Run, lane_run::LaneRun, sender::Sender};
use crate::{
    Msisdn, Provider,
    campaign::{ByProvider, Locked},
    model::{Batch, DeliveryState, Outcome, Stage},
};

/// What came of walking on through the list.
#[derive(Default)]
pub struct Chunk {
    pub senders: Vec<Sender>,
    /// The providers that had a batch in it, whether that is sent now or later.
    pub providers: Vec<Provider>,
}

/// Leases the next batch that is queued for a lane.
pub async fn lease_queued(lane_run: &Arc<LaneRun>, is_retry: bool) -> anyhow::Result<Option<Sender>> {
    let run = &lane_run.run;
    let _timer = run.stopwatch.start(Stage::Read);
    let store = &run.fanfare.store;
    let mut tx = store.begin().await?;
    let Some(job) = tx.next_batch(run.campaign.id, lane_run.lane.provider, is_retry, store.now()).await?
    else {
        return Ok(None);
    };
    let lease = run.worker.lease(&mut tx, job).await?;
    let (batch, _) = tx.batch(job).await?;
    tx.commit().await?;
    Ok(Some(Sender::new(lane_run, lease, batch, Vec::new())))
}

/// Turns the numbers after `from` into batches. Those of the `idle` providers are leased at once, and the
/// others are queued. The chunk is empty if another worker got there first.
pub async fn walk(
    run: &Run,
    from: Msisdn,
    lane_runs: &[Arc<LaneRun>],
    idle: &[Provider],
) -> anyhow::Result<Chunk> {
    let store = &run.fanfare.store;
    let campaign = &run.campaign;
    let size = run.fanfare.config.dispatch.chunk_size.get();
    let numbers =
        run.stopwatch.time(Stage::Read, store.recipients_after(campaign.list_id, from, size)).await?;
    let targets = run.look_up(&numbers).await?;
    let providers: Vec<_> = lane_runs.iter().map(|lane_run| lane_run.lane.provider).collect();
    let sorted = ByProvider::new(
        &numbers,
        &targets,
        &providers,
        Outcome::new(DeliveryState::NoDevice, None, campaign.status.version, store.now()),
    );

    let _timer = run.stopwatch.start(Stage::Record);
    let mut locked = Locked::new(store, campaign.id).await?;
    let status = &mut locked.campaign.status;
    if status.revision != campaign.status.revision || status.walks_from() != Some(from) {
        return Ok(Chunk::default());
    }
    status.walked_to = numbers.get(size - 1).copied();
    locked.record_outcomes(&[], sorted.unreachable).await?;

    let mut leased = Vec::new();
    let mut providers = Vec::new();
    for (lane_run, (entries, tokens)) in lane_runs.iter().zip(sorted.batches) {
        if entries.is_empty() {
            continue;
        }
        let batch = Batch::new(campaign.id, lane_run.lane.provider, entries);
        let job = locked.add_batch(&batch).await?;
        providers.push(batch.provider);
        if idle.contains(&batch.provider) {
            leased.push((lane_run, run.worker.lease(&mut locked.tx, job).await?, batch, tokens));
        }
    }
    locked.commit().await?;
    let senders = leased
        .into_iter()
        .map(|(lane_run, lease, batch, tokens)| Sender::new(lane_run, lease, batch, tokens));
    Ok(Chunk { senders: senders.collect(), providers })
}
