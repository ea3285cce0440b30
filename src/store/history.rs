//! What campaigns have done, read across campaigns or over time.

use std::collections::HashMap;

use super::{Result, Store, Tx, query::json, sql};
use crate::{
    Msisdn, Provider, Time,
    model::{CampaignId, Content, ImportSummary, State},
};

/// A campaign whose list has a certain number.
#[derive(sqlx::FromRow)]
pub struct Listing {
    pub campaign: CampaignId,
    pub app: String,
    pub version: i64,
    /// As it concerns those who are waiting, whom a retry of the failures leaves alone.
    pub state: State,
    /// The number's cells, as JSON.
    pub cells: String,
    pub summary: ImportSummary,
}

impl Store {
    pub async fn campaigns_listing(&self, msisdn: Msisdn, limit: usize) -> Result<Vec<Listing>> {
        // One probe of the recipients' key for each campaign.
        sql!(
            "SELECT * FROM (
                 SELECT id AS campaign, app, version, COALESCE(returns_to, state) AS state,
                     (SELECT sum FROM lists WHERE id = list_id) AS summary,
                     (SELECT COALESCE(cells, '[]') FROM recipients
                      WHERE list_id = campaigns.list_id AND msisdn = $1) AS cells
                 FROM campaigns WHERE started_at IS NOT NULL AND pruned_at IS NULL) AS started
             WHERE cells IS NOT NULL ORDER BY campaign DESC LIMIT $2",
            msisdn,
            limit
        )
        .all(self)
        .await
    }

    /// Every version of these campaigns' contents, by campaign and version.
    pub async fn contents(&self, campaigns: &[CampaignId]) -> Result<HashMap<(CampaignId, i64), Content>> {
        let rows: Vec<(_, _, _)> = sql!(
            "SELECT campaign_id, version, content FROM json_each($1) CROSS JOIN contents
             WHERE campaign_id = CAST(value AS BIGINT)",
            json(&campaigns)
        )
        .all(self)
        .await?;
        Ok(rows.into_iter().map(|(id, version, content)| ((id, version), content)).collect())
    }

    /// The present titles of those of these campaigns that exist.
    pub async fn titles(&self, campaigns: &[CampaignId]) -> Result<HashMap<CampaignId, String>> {
        let rows: Vec<(_, Content)> = sql!(
            "SELECT id, content FROM campaigns JOIN contents ON campaign_id = id AND contents.version = campaigns.version
             WHERE id IN (SELECT CAST(value AS BIGINT) FROM json_each($1))",
            json(&campaigns)
        )
        .all(self)
        .await?;
        Ok(rows.into_iter().map(|(id, content)| (id, content.title)).collect())
    }

    pub async fn samples(&self, id: CampaignId) -> Result<Vec<(Time, i64)>> {
        sql!("SELECT at, sent FROM samples WHERE campaign_id = $1 ORDER BY at", id).all(self).await
    }

    pub async fn last_acceptance(&self, app: &str, provider: Provider) -> Result<Option<Time>> {
        sql!(
            "SELECT MAX(sampled_at) FROM campaigns CROSS JOIN tallies
             WHERE app = $1 AND campaign_id = id AND provider = $2 AND tallies.state = 'accepted'",
            app,
            provider
        )
        .value(self)
        .await
    }
}

impl Tx {
    pub async fn add_sample(&mut self, id: CampaignId, at: Time, sent: i64) -> Result<()> {
        sql!("INSERT INTO samples (campaign_id, at, sent) VALUES ($1, $2, $3)", id, at, sent).run(self).await
    }
}
