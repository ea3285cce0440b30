//! Shares, and the claims on them.

use sqlx::types::Text;

use super::{Result, Store, Tx, sql};
use crate::{
    Provider, Time,
    campaign::{
        CampaignId,
        share::{Claim, Entry, Share},
    },
    jobs::JobId,
};

/// The shares that one provider has left in one pass of a campaign.
#[derive(sqlx::FromRow)]
pub struct Backlog {
    pub provider: Text<Provider>,
    pub is_retry: bool,
    pub leased: i64,
    /// When the first of those that are not leased may be.
    pub due_at: Option<Time>,
}

impl Store {
    pub async fn backlog(&self, id: CampaignId, with_retries: bool) -> Result<Vec<Backlog>> {
        // Uses shares_by_campaign.
        sql!(
            "SELECT provider, is_retry, COUNT(worker) AS leased,
                 MIN(CASE WHEN state = 'queued' THEN not_before END) AS due_at
             FROM shares CROSS JOIN jobs
             WHERE campaign_id = $1 AND is_retry <= $2 AND id = job_id AND state <> 'cancelled'
             GROUP BY provider, is_retry",
            id,
            with_retries
        )
        .all(self)
        .await
    }

    pub async fn campaign_of_share(&self, job: JobId) -> Result<Option<CampaignId>> {
        Ok(sql!("SELECT campaign_id FROM shares WHERE job_id = $1", job).values(self).await?.pop())
    }

    /// The campaign, app and provider that each worker is sending for.
    pub async fn senders(&self) -> Result<Vec<(i64, CampaignId, String, Text<Provider>)>> {
        // Uses jobs_leased.
        sql!(
            "SELECT DISTINCT worker, campaign_id, app, provider FROM jobs CROSS JOIN shares CROSS JOIN campaigns
             WHERE worker IS NOT NULL AND job_id = jobs.id AND campaigns.id = campaign_id"
        )
        .all(self)
        .await
    }
}

impl Tx {
    pub async fn save_share(&mut self, job: JobId, share: &Share) -> Result<()> {
        sql!(
            "INSERT INTO shares (job_id, campaign_id, provider, is_retry, retry_at)
             VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (job_id) DO UPDATE SET is_retry = $4, retry_at = $5, claimed = 0",
            job,
            share.campaign,
            share.provider,
            share.is_retry(),
            share.retry_at
        )
        .run(self)
        .await?;
        sql!(
            "INSERT INTO share_entries (job_id, entries) VALUES ($1, $2)
             ON CONFLICT (job_id) DO UPDATE SET entries = $2",
            job,
            Entry::encode(&share.entries)
        )
        .run(self)
        .await
    }

    pub async fn share(&mut self, job: JobId) -> Result<(Share, Claim)> {
        let (campaign, Text(provider), claimed, version, retry_at, entries): (_, _, i64, _, _, Vec<u8>) =
            sql!(
                "SELECT campaign_id, provider, claimed, claimed_version, retry_at, entries
             FROM shares JOIN share_entries USING (job_id) WHERE job_id = $1",
                job
            )
            .one(self)
            .await?;
        let share = Share { campaign, provider, entries: Entry::decode(&entries), retry_at };
        Ok((share, Claim { entries: claimed as usize, version }))
    }

    pub async fn claim(&mut self, job: JobId, claim: Claim) -> Result<()> {
        sql!(
            "UPDATE shares SET claimed = $2, claimed_version = $3 WHERE job_id = $1",
            job,
            claim.entries,
            claim.version
        )
        .run(self)
        .await
    }

    pub async fn has_leased_shares(&mut self, id: CampaignId) -> Result<bool> {
        sql!(
            "SELECT EXISTS (SELECT 1 FROM jobs CROSS JOIN shares
                 WHERE worker IS NOT NULL AND job_id = id AND campaign_id = $1)",
            id
        )
        .value(self)
        .await
    }

    /// Takes a campaign's shares out of their queues, or puts them back.
    pub async fn shelve_shares(&mut self, id: CampaignId, shelved: bool) -> Result<()> {
        sql!(
            "UPDATE jobs SET state = $2
             WHERE worker IS NULL AND id IN (SELECT job_id FROM shares WHERE campaign_id = $1)",
            id,
            if shelved { "cancelled" } else { "queued" }
        )
        .run(self)
        .await
    }
}
