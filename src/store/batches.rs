//! Batches, and the claims on them.

use std::time::Duration;

use sqlx::types::Text;

use super::{Result, Store, Tx, sql};
use crate::{
    Provider, Time,
    model::{Batch, CampaignId, Claim, PendingDelivery, Wait, WorkerId, job::JobId},
};

/// The batches that one provider has left in one pass of a campaign.
#[derive(sqlx::FromRow)]
pub struct Backlog {
    pub provider: Text<Provider>,
    pub is_retry: bool,
    pub leased: i64,
    /// When the first of those that are not leased may be.
    pub due_at: Option<Time>,
    /// When the latest of their waits began.
    pub waits_since: Time,
}

#[derive(sqlx::FromRow)]
struct ShareRow {
    campaign_id: CampaignId,
    provider: Text<Provider>,
    claimed: i64,
    claimed_version: i64,
    retry_at: Time,
    wait_ms: i64,
    is_resend: bool,
    entries: Vec<u8>,
}

impl Store {
    pub async fn backlog(&self, id: CampaignId, with_retries: bool) -> Result<Vec<Backlog>> {
        // Uses batches_by_campaign.
        sql!(
            "SELECT provider, is_retry, COUNT(worker) AS leased,
                 MIN(CASE WHEN state <> 'queued' THEN NULL WHEN is_delayed THEN retry_at ELSE 0 END) AS due_at,
                 MAX(retry_at - wait_ms) AS waits_since
             FROM batches CROSS JOIN jobs
             WHERE campaign_id = $1 AND is_retry <= $2 AND id = job_id AND state <> 'cancelled'
             GROUP BY provider, is_retry",
            id,
            with_retries
        )
        .all(self)
        .await
    }

    pub async fn has_leased_batches(&self, id: CampaignId) -> Result<bool> {
        sql!(
            "SELECT EXISTS (SELECT 1 FROM jobs CROSS JOIN batches
                 WHERE worker IS NOT NULL AND job_id = id AND campaign_id = $1)",
            id
        )
        .value(self)
        .await
    }

    pub async fn campaign_of_batch(&self, job: JobId) -> Result<Option<CampaignId>> {
        Ok(sql!("SELECT campaign_id FROM batches WHERE job_id = $1", job).values(self).await?.pop())
    }

    /// The campaign, app and provider that each worker is sending for.
    pub async fn senders(&self) -> Result<Vec<(WorkerId, CampaignId, String, Text<Provider>)>> {
        // Uses jobs_leased.
        sql!(
            "SELECT DISTINCT worker, campaign_id, app, provider FROM jobs CROSS JOIN batches CROSS JOIN campaigns
             WHERE worker IS NOT NULL AND job_id = jobs.id AND campaigns.id = campaign_id"
        )
        .all(self)
        .await
    }
}

impl Tx {
    pub async fn save_batch(&mut self, job: JobId, batch: &Batch) -> Result<()> {
        sql!(
            "INSERT INTO batches (job_id, campaign_id, provider, is_retry, retry_at, wait_ms, is_delayed, is_resend)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (job_id) DO UPDATE SET is_retry = $4, retry_at = $5, wait_ms = $6, is_delayed = $7,
                 claimed = 0",
            job,
            batch.campaign,
            batch.provider,
            batch.is_retry(),
            batch.wait.until,
            batch.wait.length.as_millis() as i64,
            batch.is_delayed(),
            batch.is_resend
        )
        .run(self)
        .await?;
        sql!(
            "INSERT INTO batch_entries (job_id, entries) VALUES ($1, $2)
             ON CONFLICT (job_id) DO UPDATE SET entries = $2",
            job,
            PendingDelivery::encode(&batch.entries)
        )
        .run(self)
        .await
    }

    pub async fn batch(&mut self, job: JobId) -> Result<(Batch, Claim)> {
        let row: ShareRow =
            sql!("SELECT * FROM batches JOIN batch_entries USING (job_id) WHERE job_id = $1", job)
                .one(self)
                .await?;
        let batch = Batch {
            campaign: row.campaign_id,
            provider: *row.provider,
            entries: PendingDelivery::decode(&row.entries),
            wait: Wait { until: row.retry_at, length: Duration::from_millis(row.wait_ms as u64) },
            is_resend: row.is_resend,
        };
        Ok((batch, Claim { entries: row.claimed as usize, version: row.claimed_version }))
    }

    /// The job of the next batch that is due in a pass, locked so that nobody else picks it.
    pub async fn next_batch(
        &mut self,
        id: CampaignId,
        provider: Provider,
        is_retry: bool,
        now: Time,
    ) -> Result<Option<JobId>> {
        // Uses batches_by_campaign. IS TRUE and + 0 keep the planner to it.
        let next = sql!(
            "SELECT id FROM batches CROSS JOIN jobs
             WHERE campaign_id = $1 AND is_retry = $2 AND provider = $3 AND (NOT is_delayed OR retry_at <= $4)
             AND id = job_id AND (state = 'queued') IS TRUE ORDER BY job_id + 0 LIMIT 1",
            id,
            is_retry,
            provider,
            now
        );
        Ok(next.skip_locked().values(self).await?.pop())
    }

    /// Starts again the waits that, by the clock, have not yet begun.
    pub async fn restart_waits(&mut self, id: CampaignId, now: Time) -> Result<()> {
        sql!(
            "UPDATE batches SET retry_at = $2 + wait_ms WHERE campaign_id = $1 AND retry_at - wait_ms > $2",
            id,
            now
        )
        .run(self)
        .await
    }

    pub async fn claim(&mut self, job: JobId, claim: Claim) -> Result<()> {
        sql!(
            "UPDATE batches SET claimed = $2, claimed_version = $3 WHERE job_id = $1",
            job,
            claim.entries,
            claim.version
        )
        .run(self)
        .await
    }

    /// Deletes what an earlier retry left unsent.
    pub async fn delete_resends(&mut self, id: CampaignId) -> Result<()> {
        sql!(
            "DELETE FROM jobs WHERE id IN (SELECT job_id FROM batches WHERE campaign_id = $1 AND is_resend)",
            id
        )
        .run(self)
        .await
    }

    /// Takes a campaign's batches out of their queues, or puts them back.
    pub async fn shelve_batches(&mut self, id: CampaignId, shelved: bool) -> Result<()> {
        sql!(
            "UPDATE jobs SET state = $2
             WHERE worker IS NULL AND id IN (SELECT job_id FROM batches WHERE campaign_id = $1)",
            id,
            if shelved { "cancelled" } else { "queued" }
        )
        .run(self)
        .await
    }
}
