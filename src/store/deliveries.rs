//! Deliveries and their tallies. Every query finds deliveries by their primary key.

use std::collections::{BTreeSet, HashMap};

use sqlx::types::Text;

use super::{
    Result, Store, Tx,
    query::{Query, json},
    sql,
};
use crate::{
    Msisdn, Provider, Time,
    model::{CampaignId, Delivery, DeliveryState, DeviceId, Outcome, Tally},
};

/// Stands in the key, which cannot be null, for the device of a number that has none.
const NO_DEVICE: i64 = 0;

/// A row for each distinct outcome, because the driver spends more on a row than the database does.
macro_rules! deliveries {
    ($rest:literal) => {
        concat!(
            "SELECT campaign_id, provider, state, siblings, attempts, failed_once, will_resend, lease, version,
                 reason, request_id, at, string_agg('[' || msisdn || ',' || device_id || ']', ',') AS keys
             FROM ",
            $rest,
            " GROUP BY at, campaign_id, provider, state, siblings, attempts, failed_once, will_resend, lease,
                 version, reason, request_id"
        )
    };
}

#[derive(sqlx::FromRow)]
struct Alike {
    campaign_id: CampaignId,
    keys: String,
    provider: Option<Text<Provider>>,
    state: DeliveryState,
    #[sqlx(try_from = "i64")]
    siblings: u16,
    #[sqlx(try_from = "i64")]
    attempts: u16,
    failed_once: bool,
    will_resend: bool,
    lease: i64,
    version: i64,
    reason: Option<String>,
    request_id: Option<String>,
    at: Time,
}

/// In key order.
fn unpack(rows: impl IntoIterator<Item = Alike>) -> Result<Vec<Delivery>> {
    let mut deliveries = Vec::new();
    for row in rows {
        let keys: Vec<(i64, i64)> =
            serde_json::from_str(&format!("[{}]", row.keys)).map_err(sqlx::Error::decode)?;
        let outcome = Outcome {
            at: row.at,
            state: row.state,
            provider: row.provider.map(Text::into_inner),
            siblings: row.siblings,
            attempts: row.attempts,
            failed_once: row.failed_once,
            will_resend: row.will_resend,
            lease: row.lease,
            version: row.version,
            reason: row.reason.map(Into::into),
            request_id: row.request_id.map(Into::into),
        };
        let delivery = |(number, device)| Delivery {
            msisdn: Msisdn(number),
            device: (device != NO_DEVICE).then_some(DeviceId(device)),
            outcome: outcome.clone(),
        };
        deliveries.extend(keys.into_iter().map(delivery));
    }
    deliveries.sort_by_key(|delivery| (delivery.msisdn, delivery.device));
    Ok(deliveries)
}

/// The deliveries of some numbers in some campaigns.
fn by_keys(keys: impl Iterator<Item = (CampaignId, Msisdn)>) -> Query {
    sql!(
        deliveries!(
            "jsonb_each($1) CROSS JOIN deliveries
             WHERE campaign_id = CAST(value->>0 AS BIGINT) AND msisdn = CAST(value->>1 AS BIGINT)"
        ),
        json(&BTreeSet::from_iter(keys.map(|(id, msisdn)| (id, msisdn.0))))
    )
}

impl Store {
    /// One number's deliveries, by campaign.
    pub async fn history(
        &self,
        campaigns: &[CampaignId],
        msisdn: Msisdn,
    ) -> Result<HashMap<CampaignId, Vec<Delivery>>> {
        let mut history = HashMap::<_, Vec<_>>::new();
        for row in by_keys(campaigns.iter().map(|&id| (id, msisdn))).all::<Alike>(self).await? {
            history.entry(row.campaign_id).or_default().push(row);
        }
        history.into_iter().map(|(id, rows)| Ok((id, unpack(rows)?))).collect()
    }

    pub async fn deliveries_to(&self, id: CampaignId, numbers: &[Msisdn]) -> Result<Vec<Delivery>> {
        by_keys(numbers.iter().map(|&msisdn| (id, msisdn))).all(self).await.and_then(unpack)
    }

    pub async fn deliveries_between(
        &self,
        id: CampaignId,
        first: Msisdn,
        last: Msisdn,
    ) -> Result<Vec<Delivery>> {
        let query = sql!(
            deliveries!("deliveries WHERE campaign_id = $1 AND msisdn BETWEEN $2 AND $3"),
            id,
            first,
            last
        );
        query.all(self).await.and_then(unpack)
    }

    /// In key order, the devices that can still be sent to and whose delivery is in one of two `states` at
    /// most, for up to `limit` of them and the siblings of the last.
    pub async fn active_devices_in(
        &self,
        id: CampaignId,
        states: &[DeliveryState],
        after: Msisdn,
        limit: usize,
    ) -> Result<Vec<(Msisdn, DeviceId)>> {
        sql!(
            "WITH wanted AS NOT MATERIALIZED (
                 SELECT msisdn, device_id FROM deliveries
                 WHERE campaign_id = $1 AND msisdn > $2 AND state IN ($4, $5)
                 AND (SELECT retired_at IS NULL AND devices.msisdn = deliveries.msisdn
                      FROM devices WHERE id = deliveries.device_id))
             SELECT msisdn, device_id FROM wanted
             WHERE msisdn <= (SELECT MAX(msisdn) FROM (SELECT msisdn FROM wanted ORDER BY msisdn LIMIT $3) AS page)
             ORDER BY msisdn, device_id",
            id, after, limit, states.first().map(DeliveryState::as_ref), states.get(1).map(DeliveryState::as_ref)
        )
        .all(self)
        .await
    }

    pub async fn tallies(&self, id: CampaignId) -> Result<Vec<Tally>> {
        let rows: Vec<(Option<Text<Provider>>, _, _, _)> = sql!(
            "SELECT NULLIF(provider, ''), state, NULLIF(reason, ''), deliveries FROM tallies
             WHERE campaign_id = $1 AND deliveries > 0 ORDER BY state, deliveries DESC, provider, reason",
            id
        )
        .all(self)
        .await?;
        let tally = |(provider, state, reason, deliveries): (Option<Text<_>>, _, _, _)| Tally {
            provider: provider.map(Text::into_inner),
            state,
            reason,
            deliveries,
        };
        Ok(rows.into_iter().map(tally).collect())
    }
}

impl Tx {
    pub async fn deliveries_to(&mut self, id: CampaignId, numbers: &[Msisdn]) -> Result<Vec<Delivery>> {
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        by_keys(numbers.iter().map(|&msisdn| (id, msisdn))).all(self).await.and_then(unpack)
    }

    /// Writes deliveries whose outcomes are [alike](Outcome::likeness).
    pub async fn save_deliveries(&mut self, id: CampaignId, alike: &[Delivery]) -> Result<()> {
        let Some(Delivery { outcome, .. }) = alike.first() else { return Ok(()) };
        let rows: Vec<_> = alike
            .iter()
            .map(|it| (it.msisdn.0, it.device.map_or(NO_DEVICE, |id| id.0), &it.outcome.request_id))
            .collect();
        // Without a WHERE, SQLite would read ON as part of a join.
        sql!(
            "INSERT INTO deliveries (campaign_id, msisdn, device_id, provider, state, siblings, attempts,
                 failed_once, lease, version, reason, request_id, at, will_resend)
             SELECT $1, CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT), $3, $4, $5, $6, $7, $8, $9,
                 $10, value->>2, $11, $12
             FROM jsonb_each($2) WHERE TRUE
             ON CONFLICT (campaign_id, msisdn, device_id) DO UPDATE SET state = $4, attempts = $6,
                 failed_once = $7, lease = $8, version = $9, reason = $10, request_id = excluded.request_id,
                 at = $11, will_resend = $12",
            id,
            json(&rows),
            outcome.provider,
            outcome.state.as_ref(),
            i64::from(outcome.siblings),
            i64::from(outcome.attempts),
            outcome.failed_once,
            outcome.lease,
            outcome.version,
            outcome.reason.as_deref(),
            outcome.at,
            outcome.will_resend
        )
        .run(self)
        .await
    }

    pub async fn add_tallies(&mut self, id: CampaignId, changes: &[Tally]) -> Result<()> {
        sql!(
            "INSERT INTO tallies (campaign_id, provider, state, reason, deliveries)
             SELECT $1, COALESCE(value->>'provider', ''), value->>'state', COALESCE(value->>'reason', ''),
                 CAST(value->>'deliveries' AS BIGINT)
             FROM jsonb_each($2) WHERE TRUE
             ON CONFLICT (campaign_id, provider, state, reason)
             DO UPDATE SET deliveries = tallies.deliveries + excluded.deliveries",
            id,
            json(&changes)
        )
        .run(self)
        .await
    }
}
