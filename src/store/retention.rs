//! The rows that retention removes. A campaign or a list is marked as pruned first, and emptied after.

use super::{
    Result, Store, Tx,
    query::{On, json},
    sql,
};
use crate::{
    Time,
    model::{CampaignId, ListId, job::JobId},
};

impl Store {
    /// The campaigns that ended before `cutoff`, and the pruned ones that still have rows.
    pub async fn campaigns_to_prune(&self, cutoff: Time) -> Result<Vec<CampaignId>> {
        sql!(
            "SELECT id FROM campaigns WHERE CASE WHEN pruned_at IS NULL THEN ended_at < $1 ELSE
                 EXISTS (SELECT 1 FROM deliveries WHERE campaign_id = campaigns.id)
                 OR EXISTS (SELECT 1 FROM batches WHERE campaign_id = campaigns.id) END
             ORDER BY id",
            cutoff
        )
        .values(self)
        .await
    }

    /// The lists that still have rows, and whose campaigns have all been pruned.
    pub async fn lists_to_prune(&self) -> Result<Vec<ListId>> {
        sql!(
            "SELECT list_id FROM campaigns GROUP BY list_id HAVING COUNT(pruned_at) = COUNT(*) AND (
                 EXISTS (SELECT 1 FROM recipients WHERE list_id = campaigns.list_id)
                 OR EXISTS (SELECT 1 FROM rejected_rows WHERE list_id = campaigns.list_id))"
        )
        .values(self)
        .await
    }

    /// Jobs end in about the order of their ids, so only the oldest are looked at.
    pub async fn has_jobs_ended_before(&self, time: Time) -> Result<bool> {
        let oldest = sql!("SELECT ended_at FROM jobs WHERE ended_at IS NOT NULL ORDER BY id LIMIT 200");
        Ok(oldest.values::<Time>(self).await?.iter().any(|&ended_at| ended_at < time))
    }

    pub async fn list_pruned_at(&self, list: ListId) -> Result<Option<Time>> {
        pruned_at(list, self).await
    }
}

async fn pruned_at(list: ListId, on: impl Into<On<'_>>) -> Result<Option<Time>> {
    let pruned = sql!("SELECT pruned_at FROM lists WHERE id = $1 AND pruned_at IS NOT NULL", list);
    Ok(pruned.values(on).await?.pop())
}

impl Tx {
    pub async fn list_pruned_at(&mut self, list: ListId) -> Result<Option<Time>> {
        pruned_at(list, self).await
    }

    /// Returns whether the campaign is now pruned. One that has been reopened meanwhile is not.
    pub async fn prune_campaign(&mut self, id: CampaignId, cutoff: Time, now: Time) -> Result<bool> {
        let prune = sql!(
            "UPDATE campaigns SET pruned_at = COALESCE(pruned_at, $3)
             WHERE id = $1 AND (ended_at < $2 OR pruned_at IS NOT NULL)",
            id,
            cutoff,
            now
        );
        Ok(prune.count(self).await? == 1)
    }

    /// Returns whether the list is now pruned. One that a new campaign has come to use is not.
    pub async fn prune_list(&mut self, list: ListId, now: Time) -> Result<bool> {
        // Waiting for the lock first lets the update see a campaign that was being created meanwhile.
        self.list(list).await?;
        let prune = sql!(
            "UPDATE lists SET pruned_at = COALESCE(pruned_at, $2)
             WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM campaigns WHERE list_id = $1 AND pruned_at IS NULL)",
            list,
            now
        );
        Ok(prune.count(self).await? == 1)
    }

    pub async fn delete_jobs(&mut self, jobs: &[JobId]) -> Result<()> {
        sql!("DELETE FROM jobs WHERE id IN (SELECT CAST(value AS BIGINT) FROM json_each($1))", json(&jobs))
            .run(self)
            .await
    }
}
