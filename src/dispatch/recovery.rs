//! Takes over from workers that have died or frozen.

use tracing::warn;

use crate::{
    Fanfare, Time,
    campaign::{
        Fate, Locked,
        delivery::{Outcome, of_device},
        share::{Entry, Wait},
    },
    jobs::{OnDeath, Worker},
    store::{Leased, MessageClaim},
};

const UNANSWERED: &str = "the worker stopped before an answer was recorded";

pub async fn take_over_orphans(fanfare: &Fanfare, worker: &Worker) -> anyhow::Result<()> {
    let mut leased = fanfare.store.leased_jobs().await?;
    leased.retain(|job| job.on_death == OnDeath::Managed);
    for orphan in worker.orphans(&leased).await? {
        take_over(fanfare, orphan).await?;
    }
    Ok(())
}

/// Ends the single messages that nobody else will: those of dead workers, and those that are too late.
/// Returns the claims that it found.
pub async fn end_stranded_messages(fanfare: &Fanfare) -> anyhow::Result<Vec<MessageClaim>> {
    let (store, now) = (&fanfare.store, fanfare.store.now());
    // By then even a frozen worker's requests have timed out.
    let overdue = now - fanfare.config.dispatch.request_timeout * 2;
    let (claims, mut lost) = (store.message_claims().await?, Vec::new());
    for &(worker, _, _, since) in &claims {
        if !store.is_present(worker).await? {
            lost.push((worker, Time(i64::MAX)));
        } else if since < overdue {
            lost.push((worker, overdue));
        }
    }
    if lost.is_empty() && !store.has_expired_messages(now).await? {
        return Ok(claims);
    }
    let mut tx = store.begin().await?;
    for (worker, before) in lost {
        tx.unconfirm_messages(worker, before, UNANSWERED).await?;
    }
    tx.expire_messages(now, super::courier::EXPIRED).await?;
    tx.commit().await?;
    Ok(claims)
}

/// Marks what was claimed and never answered as unconfirmed, and puts the rest of the share back.
async fn take_over(fanfare: &Fanfare, orphan: &Leased) -> anyhow::Result<()> {
    let lease = orphan.lease;
    let Some(campaign) = fanfare.store.campaign_of_share(lease.id).await? else { return Ok(()) };
    let mut locked = Locked::new(&fanfare.store, campaign).await?;
    if !locked.tx.leases_of(orphan.worker).await?.contains(&lease) {
        return Ok(());
    }
    let (share, claim) = locked.tx.share(lease.id).await?;
    let (claimed, unclaimed) = share.entries.split_at(claim.entries);
    let numbers: Vec<_> = claimed.iter().map(|entry| entry.msisdn).collect();
    let old = locked.tx.deliveries_to(campaign, &numbers).await?;

    let unconfirmed = Outcome::new(Fate::Unconfirmed, Some(UNANSWERED), claim.version, locked.now);
    let unconfirmed = Outcome { provider: Some(share.provider), lease: lease.attempt, ..unconfirmed };
    let (mut rest, mut lost) = (unclaimed.to_vec(), Vec::new());
    for entry in claimed {
        match of_device(&old, entry.msisdn, entry.device).filter(|old| old.outcome.lease == lease.attempt) {
            Some(answered) if answered.outcome.is_queued() => rest.push(Entry::resuming(answered)),
            Some(_) => {}
            None => lost.push(entry.attempted().delivery(unconfirmed.clone())),
        }
    }

    warn!(campaign, provider = %share.provider, unconfirmed = lost.len(), "took over a share");
    let failed_at = old.iter().filter(|old| old.outcome.is_queued()).map(|old| old.outcome.at).max();
    // A row has the time of its request, and its failure may have come a whole timeout later.
    let settings = &fanfare.config.dispatch;
    let wait = failed_at
        .map(|at| Wait::starting(locked.now.min(at + settings.request_timeout), settings.retry_delay));
    let rest = share.with(rest, wait.unwrap_or_default());
    locked.record(&old, lost).await?;
    locked.put_back(lease, &rest).await?;
    locked.commit().await
}
