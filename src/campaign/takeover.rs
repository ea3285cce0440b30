//! Takes batches over from workers that have died or frozen.

use tracing::warn;

use super::Locked;
use crate::{
    Fanfare,
    jobs::{OnDeath, Worker},
    model::{DeliveryState, Outcome, PendingDelivery, UNANSWERED, Wait, of_device},
    store::Leased,
};

/// One that fails does not keep it from the others.
pub async fn take_over_orphans(fanfare: &Fanfare, worker: &Worker) -> anyhow::Result<()> {
    let mut leased = fanfare.store.leased_jobs().await?;
    leased.retain(|job| job.on_death == OnDeath::Managed);
    let mut failed = None;
    for orphan in worker.orphans(&leased).await? {
        if let Err(error) = take_over(fanfare, orphan).await {
            failed = Some(error.context(format!("cannot take over the batch of job {}", orphan.lease.id)));
        }
    }
    failed.map_or(Ok(()), Err)
}

/// Marks what was claimed and never answered as unconfirmed, and puts the rest of the batch back.
async fn take_over(fanfare: &Fanfare, orphan: &Leased) -> anyhow::Result<()> {
    let lease = orphan.lease;
    let Some(campaign) = fanfare.store.campaign_of_batch(lease.id).await? else { return Ok(()) };
    let mut locked = Locked::new(&fanfare.store, campaign).await?;
    if !locked.tx.leases_of(orphan.worker).await?.contains(&lease) {
        return Ok(());
    }
    let (batch, claim) = locked.tx.batch(lease.id).await?;
    let (claimed, unclaimed) = batch.entries.split_at(claim.entries);
    let numbers: Vec<_> = claimed.iter().map(|entry| entry.msisdn).collect();
    let old = locked.tx.deliveries_to(campaign, &numbers).await?;

    let unconfirmed = Outcome::new(DeliveryState::Unconfirmed, Some(UNANSWERED), claim.version, locked.now);
    let unconfirmed = Outcome { provider: Some(batch.provider), lease: lease.attempt, ..unconfirmed };
    let mut rest = unclaimed.to_vec();
    let mut lost = Vec::new();
    for entry in claimed {
        match of_device(&old, entry.msisdn, entry.device).filter(|old| old.outcome.lease == lease.attempt) {
            Some(answered) if answered.outcome.is_queued() => {
                rest.extend(PendingDelivery::resuming(answered))
            }
            Some(_) => {}
            None => lost.push(entry.attempted().delivery(unconfirmed.clone())),
        }
    }

    warn!(%campaign, provider = %batch.provider, unconfirmed = lost.len(), "took over a batch");
    let failed_at = old.iter().filter(|old| old.outcome.is_queued()).map(|old| old.outcome.at).max();
    // A row has the time of its request, and its failure may have come a whole timeout later.
    let settings = &fanfare.config.dispatch;
    let wait = failed_at
        .map(|at| Wait::starting(locked.now.min(at + settings.request_timeout), settings.retry_delay));
    let rest = batch.with(rest, wait.unwrap_or_default());
    locked.record_outcomes(&old, lost).await?;
    locked.put_back(lease, &rest).await?;
    locked.commit().await
}
