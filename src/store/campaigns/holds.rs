//! What is known of a campaign's set-up: the providers that are held, and the evidence either way.

use std::collections::BTreeMap;

use sqlx::types::Text;

use crate::{
    Msisdn, Provider,
    model::{CampaignId, DeviceId, Hold},
    store::{Result, Store, Tx, query::json, sql},
};

#[derive(sqlx::FromRow)]
pub struct Suspect {
    pub device: DeviceId,
    /// Its number now, unless it has been erased.
    pub msisdn: Option<Msisdn>,
    pub is_spared: bool,
}

impl Store {
    /// How many campaigns have a provider that waits for a person.
    pub async fn count_held(&self) -> Result<i64> {
        sql!("SELECT COUNT(DISTINCT id) FROM holds JOIN campaigns ON id = campaign_id WHERE ended_at IS NULL")
            .value(self)
            .await
    }

    pub async fn holds(&self, id: CampaignId) -> Result<BTreeMap<Provider, Hold>> {
        let holds =
            sql!("SELECT provider, reason, version IS NOT NULL FROM holds WHERE campaign_id = $1", id);
        let hold = |(Text(provider), cause, is_for_refusals): (_, _, bool)| {
            (provider, Hold { cause, refusals_of: is_for_refusals.then_some(id) })
        };
        Ok(holds.all(self).await?.into_iter().map(hold).collect())
    }

    /// Whether a provider has accepted anything with these credentials, or that version of that campaign.
    pub async fn is_proven(&self, fingerprint: &str, content: Option<(CampaignId, i64)>) -> Result<bool> {
        let (campaign, version) = content.unzip();
        sql!(
            "SELECT EXISTS (SELECT 1 FROM proofs
                 WHERE fingerprint = $1 AND ($2 IS NULL OR campaign_id = $2 AND version = $3))",
            fingerprint,
            campaign,
            version
        )
        .value(self)
        .await
    }

    /// Whether an operator has accepted a provider's refusals of that version under these credentials.
    pub async fn is_waived(
        &self,
        id: CampaignId,
        provider: Provider,
        fingerprint: &str,
        version: i64,
    ) -> Result<bool> {
        sql!(
            "SELECT EXISTS (SELECT 1 FROM waivers
                 WHERE campaign_id = $1 AND provider = $2 AND fingerprint = $3 AND version = $4)",
            id,
            provider,
            fingerprint,
            version
        )
        .value(self)
        .await
    }
}

impl Tx {
    /// Holds a provider, and spares its suspects. `refused` is the fingerprint and the version, if it is held
    /// for refusals that could be the devices' own.
    pub async fn add_hold(
        &mut self,
        id: CampaignId,
        provider: Provider,
        reason: &str,
        refused: Option<(&str, i64)>,
    ) -> Result<()> {
        let (fingerprint, version) = refused.unzip();
        sql!(
            "INSERT INTO holds (campaign_id, provider, reason, fingerprint, version) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT DO NOTHING",
            id, provider, reason, fingerprint, version
        )
        .run(self)
        .await?;
        sql!("UPDATE suspects SET is_spared = TRUE WHERE campaign_id = $1 AND provider = $2", id, provider)
            .run(self)
            .await?;
        sql!("UPDATE tallies SET suspects = 0 WHERE campaign_id = $1 AND provider = $2", id, provider)
            .run(self)
            .await
    }

    pub async fn waive_refusals(&mut self, id: CampaignId) -> Result<()> {
        sql!(
            "INSERT INTO waivers (campaign_id, provider, fingerprint, version)
             SELECT campaign_id, provider, fingerprint, version FROM holds
             WHERE campaign_id = $1 AND version IS NOT NULL
             ON CONFLICT (campaign_id, provider)
             DO UPDATE SET fingerprint = excluded.fingerprint, version = excluded.version",
            id
        )
        .run(self)
        .await
    }

    /// Adds devices that were refused for `reason`. Under a hold they are spared at once.
    pub async fn add_suspects(
        &mut self,
        id: CampaignId,
        provider: Provider,
        reason: &str,
        devices: &[DeviceId],
    ) -> Result<()> {
        let is_held: bool = sql!(
            "SELECT EXISTS (SELECT 1 FROM holds WHERE campaign_id = $1 AND provider = $2)",
            id,
            provider
        )
        .value(&mut *self)
        .await?;
        let added = sql!(
            "INSERT INTO suspects (campaign_id, device_id, provider, is_spared)
             SELECT $1, CAST(value AS BIGINT), $3, $4 FROM json_each($2) WHERE TRUE ON CONFLICT DO NOTHING",
            id,
            json(&devices),
            provider,
            is_held
        )
        .count(self)
        .await?;
        sql!(
            "INSERT INTO tallies (campaign_id, provider, state, reason, deliveries, suspects)
             VALUES ($1, $2, 'failed', $3, 0, $4)
             ON CONFLICT (campaign_id, provider, state, reason) DO UPDATE SET suspects = tallies.suspects + $4",
            id,
            provider,
            reason,
            if is_held { 0 } else { added as i64 }
        )
        .run(self)
        .await
    }

    /// A provider's suspects that are not spared, and all the devices that it has been sent to.
    pub async fn count_suspects(&mut self, id: CampaignId, provider: Provider) -> Result<(i64, i64)> {
        sql!(
            "SELECT CAST(COALESCE(SUM(suspects), 0) AS BIGINT), CAST(COALESCE(SUM(deliveries), 0) AS BIGINT)
             FROM tallies WHERE campaign_id = $1 AND provider = $2 AND state IN ('accepted', 'failed', 'unconfirmed')",
            id, provider
        )
        .one(self)
        .await
    }

    /// Removes and returns some suspects.
    pub async fn take_suspects(&mut self, id: CampaignId, limit: usize) -> Result<Vec<Suspect>> {
        sql!(
            "DELETE FROM suspects WHERE campaign_id = $1 AND device_id <= (SELECT MAX(device_id) FROM (
                 SELECT device_id FROM suspects WHERE campaign_id = $1 ORDER BY device_id LIMIT $2) AS page)
             RETURNING device_id AS device, is_spared,
                 (SELECT msisdn FROM devices WHERE devices.id = suspects.device_id) AS msisdn",
            id,
            limit
        )
        .all(self)
        .await
    }

    pub async fn clear_suspects(&mut self, id: CampaignId) -> Result<()> {
        sql!("DELETE FROM suspects WHERE campaign_id = $1", id).run(self).await?;
        sql!("UPDATE tallies SET suspects = 0 WHERE campaign_id = $1 AND suspects > 0", id).run(self).await
    }

    pub async fn lift_holds(&mut self, id: CampaignId) -> Result<()> {
        sql!("DELETE FROM holds WHERE campaign_id = $1", id).run(self).await
    }

    pub async fn add_proof(&mut self, fingerprint: &str, id: CampaignId, version: i64) -> Result<()> {
        sql!(
            "INSERT INTO proofs (fingerprint, campaign_id, version) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            fingerprint, id, version
        )
        .run(self)
        .await
    }
}
