//! Removes the rows of campaigns that ended long ago, and keeps their totals.
//!
//! A campaign is marked as pruned before its first row goes, and whatever needs the rows checks the mark.
//! So the work is safe to interrupt, and nobody is shown half of a list as the whole.

use tracing::info;

use crate::{Fanfare, Time, store::Unwanted};

/// What ended before this time is due to go. With no retention set, nothing did.
fn cutoff(fanfare: &Fanfare) -> Time {
    fanfare.config.retention.period().map_or(Time(i64::MIN), |period| fanfare.store.now() - period)
}

pub async fn is_due(fanfare: &Fanfare) -> anyhow::Result<bool> {
    let store = &fanfare.store;
    let cutoff = cutoff(fanfare);
    Ok(!store.campaigns_to_prune(cutoff).await?.is_empty()
        || store.has_messages_before(cutoff).await?
        || store.has_test_sends_before(cutoff).await?
        || !store.lists_to_prune().await?.is_empty()
        || store.has_jobs_ended_before(cutoff).await?)
}

pub async fn prune(fanfare: &Fanfare) -> anyhow::Result<()> {
    let store = &fanfare.store;
    let cutoff = cutoff(fanfare);
    for campaign in store.campaigns_to_prune(cutoff).await? {
        let mut tx = store.begin().await?;
        if tx.prune_campaign(campaign, cutoff, store.now()).await? {
            tx.commit().await?;
            info!(%campaign, "removing the rows that retention no longer keeps");
            store.delete_in_batches(Unwanted::OfCampaign(campaign)).await?;
        }
    }
    // Lists go after, because erasing a person finds their deliveries by way of the lists.
    for list in store.lists_to_prune().await? {
        let mut tx = store.begin().await?;
        if tx.prune_list(list, store.now()).await? {
            tx.commit().await?;
            store.delete_in_batches(Unwanted::OfList(list)).await?;
        }
    }
    store.delete_in_batches(Unwanted::MessagesBefore(cutoff)).await?;
    store.delete_in_batches(Unwanted::TestSendsBefore(cutoff)).await?;
    Ok(store.delete_in_batches(Unwanted::JobsEndedBefore(cutoff)).await?)
}
