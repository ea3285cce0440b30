//! Removes the rows of campaigns that ended long ago, and keeps their totals.
//!
//! A campaign is marked as pruned before its first row goes, and whatever needs the rows checks the mark.
//! So the work is safe to interrupt, and nobody is shown half of a list as the whole.

use tracing::info;

use crate::{
    Fanfare, Refusal, Store, Time,
    campaign::Campaign,
    import::{ListId, bulk::Pace},
    store::Shrunk,
};

/// What ended before this time is due to go. With no retention set, nothing did.
fn cutoff(fanfare: &Fanfare) -> Time {
    fanfare.config.retention.period().map_or(Time(i64::MIN), |period| fanfare.store.now() - period)
}

pub async fn is_due(fanfare: &Fanfare) -> anyhow::Result<bool> {
    let (store, cutoff) = (&fanfare.store, cutoff(fanfare));
    Ok(!store.campaigns_to_prune(cutoff).await?.is_empty()
        || store.has_messages_before(cutoff).await?
        || !store.lists_to_prune().await?.is_empty()
        || !store.jobs_to_prune(cutoff, Pace::new(store).rows()).await?.is_empty())
}

pub async fn prune(fanfare: &Fanfare) -> anyhow::Result<()> {
    let (store, cutoff) = (&fanfare.store, cutoff(fanfare));
    let mut pace = Pace::new(store);
    for campaign in store.campaigns_to_prune(cutoff).await? {
        info!(campaign, "removing the rows that retention no longer keeps");
        let (mut remains, mut shrunk) = (true, Shrunk::default());
        while remains {
            let mut tx = pace.begin().await?;
            remains = tx.prune_campaign(campaign, cutoff, store.now()).await?
                && tx.shrink_campaign(campaign, &mut shrunk, pace.rows()).await?;
            pace.commit(tx).await?;
        }
    }
    // Lists go after, because erasing a person finds their deliveries by way of the lists.
    for list in store.lists_to_prune().await? {
        let (mut remains, mut shrunk) = (true, Shrunk::default());
        while remains {
            let mut tx = pace.begin().await?;
            remains = tx.prune_list(list, store.now()).await?
                && tx.shrink_list(list, &mut shrunk, pace.rows()).await?;
            pace.commit(tx).await?;
        }
    }
    let mut after = Some(0);
    while let Some(from) = after {
        let mut tx = pace.begin().await?;
        after = tx.delete_messages_before(from, pace.rows(), cutoff).await?;
        pace.commit(tx).await?;
    }
    while let jobs @ [_, ..] = &store.jobs_to_prune(cutoff, pace.rows()).await?[..] {
        let mut tx = pace.begin().await?;
        tx.delete_jobs(jobs).await?;
        pace.commit(tx).await?;
    }
    Ok(())
}

impl Campaign {
    /// Refuses if its rows are gone.
    pub(crate) fn expect_rows(&self) -> Result<(), Refusal> {
        self.pruned_at.map_or(Ok(()), |at| Err(gone(&format!("campaign {}", self.id), at)))
    }
}

/// Refuses if a list's rows are gone.
pub async fn expect_list_rows(store: &Store, list: ListId) -> anyhow::Result<()> {
    store.list_pruned_at(list).await?.map_or(Ok(()), |at| Err(gone(&format!("list {list}"), at).into()))
}

fn gone(subject: &str, at: Time) -> Refusal {
    Refusal::Conflict(format!("retention removed the rows of {subject} at {at}; only its totals are kept"))
}
