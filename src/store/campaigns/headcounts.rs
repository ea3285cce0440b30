//! Each campaign's latest headcount, and the job that makes the next.

use crate::{
    model::{CampaignId, Headcount, job::JobId},
    store::{Result, Store, Tx, query::json, sql},
};

impl Store {
    pub async fn headcount(&self, id: CampaignId) -> Result<Option<Headcount>> {
        let query = sql!("SELECT headcount FROM headcounts WHERE campaign_id = $1", id);
        Ok(query.values(self).await?.pop().flatten())
    }

    pub async fn counting_job(&self, id: CampaignId) -> Result<Option<JobId>> {
        let query = sql!("SELECT job_id FROM headcounts WHERE campaign_id = $1", id);
        Ok(query.values(self).await?.pop().flatten())
    }
}

impl Tx {
    pub async fn save_headcount(&mut self, id: CampaignId, headcount: &Headcount) -> Result<()> {
        sql!(
            "INSERT INTO headcounts (campaign_id, headcount) VALUES ($1, $2)
             ON CONFLICT (campaign_id) DO UPDATE SET headcount = $2",
            id,
            json(headcount)
        )
        .run(self)
        .await
    }

    /// Returns whether it did, which it does not if somebody else has replaced the `old` job meanwhile.
    pub async fn replace_counting_job(
        &mut self,
        id: CampaignId,
        old: Option<JobId>,
        new: JobId,
    ) -> Result<bool> {
        let replace = sql!(
            "INSERT INTO headcounts (campaign_id, job_id) VALUES ($1, $3)
             ON CONFLICT (campaign_id) DO UPDATE SET job_id = $3 WHERE headcounts.job_id IS NOT DISTINCT FROM $2",
            id,
            old,
            new
        );
        Ok(replace.count(self).await? == 1)
    }
}
