//! Recipients and devices, as sending reads and retires them.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

use super::{
    Result, Store, Tx,
    devices::numbers_json,
    query::{Query, json},
    sql,
};
use crate::{
    Msisdn, Provider, Time,
    model::{CampaignId, DeadToken, DeviceId, ListId},
};

/// The driver copies a result several times, and each of its connections keeps room for the largest.
const NUMBERS_PER_LOOK_UP: usize = 500;

/// A device that a campaign may send to.
pub struct Target {
    pub msisdn: Msisdn,
    pub device: DeviceId,
    pub provider: Provider,
    pub token: Bytes,
}

fn device_clock() -> Query {
    sql!("SELECT value FROM device_clock")
}

impl Store {
    pub async fn device_clock(&self) -> Result<i64> {
        device_clock().value(self).await
    }

    /// The next numbers of a list, in order.
    pub async fn recipients_after(&self, list: ListId, after: Msisdn, limit: usize) -> Result<Vec<Msisdn>> {
        // One value for the chunk, because the driver spends more on a row than the database does.
        let numbers: Option<String> = sql!(
            "SELECT string_agg(CAST(msisdn AS TEXT), ' ') FROM (
                 SELECT msisdn FROM recipients WHERE list_id = $1 AND msisdn > $2 ORDER BY msisdn LIMIT $3
             ) AS chunk",
            list,
            after,
            limit
        )
        .value(self)
        .await?;
        let numbers =
            numbers.iter().flat_map(|numbers| numbers.split(' ')).map(|number| number.parse().map(Msisdn));
        let mut numbers: Vec<_> =
            numbers.collect::<std::result::Result<_, _>>().map_err(sqlx::Error::decode)?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The next recipients of a list, each with their other cells.
    pub async fn rows_after(
        &self,
        list: ListId,
        after: Msisdn,
        limit: usize,
    ) -> Result<Vec<(Msisdn, Option<String>)>> {
        sql!("SELECT msisdn, cells FROM recipients WHERE list_id = $1 AND msisdn > $2 ORDER BY msisdn LIMIT $3", list, after, limit).all(self).await
    }

    /// The other cells of those of `numbers` that have any.
    pub async fn cells(&self, list: ListId, numbers: &[Msisdn]) -> Result<HashMap<Msisdn, String>> {
        // The cells are JSON, and so hold no line break.
        let lines = sql!(
            "SELECT string_agg((SELECT msisdn || ' ' || cells FROM recipients
                                WHERE list_id = $1 AND msisdn = CAST(value AS BIGINT)), '\n')
             FROM json_each($2)",
            list,
            numbers_json(numbers)
        );
        let lines: Option<String> = lines.value(self).await?;
        let row = |line: &str| {
            line.split_once(' ')
                .and_then(|(number, cells)| Some((Msisdn(number.parse().ok()?), cells.into())))
        };
        Ok(lines.iter().flat_map(|lines| lines.split('\n')).filter_map(row).collect())
    }

    /// The active devices of `numbers` in key order, without those that moved after `device_clock`.
    pub async fn targets(&self, app: &str, numbers: &[Msisdn], device_clock: i64) -> Result<Vec<Target>> {
        let mut targets = Vec::with_capacity(numbers.len());
        for numbers in numbers.chunks(NUMBERS_PER_LOOK_UP) {
            // Uses devices_by_number. A token holds no space.
            let found = sql!(
                "SELECT string_agg(concat_ws(' ', msisdn, devices.id, provider, token), ' ')
                 FROM json_each($1) AS number CROSS JOIN devices
                 WHERE msisdn = CAST(number.value AS BIGINT) AND app = $2 AND retired_at IS NULL AND moved_in <= $3",
                numbers_json(numbers), app, device_clock
            );
            let found: Option<String> = found.value(self).await?;
            parse_targets(&found.unwrap_or_default(), &mut targets)
                .ok_or(sqlx::Error::Decode("a malformed device".into()))?;
        }
        targets.sort_unstable_by_key(|target| (target.msisdn, target.device));
        Ok(targets)
    }
}

fn parse_targets(found: &str, targets: &mut Vec<Target>) -> Option<()> {
    let mut fields = found.split_terminator(' ');
    while let Some(number) = fields.next() {
        let msisdn = Msisdn(number.parse().ok()?);
        let device = fields.next()?.parse().ok()?;
        let provider = fields.next()?.parse().ok()?;
        let token = fields.next()?.to_owned().into();
        targets.push(Target { msisdn, device, provider, token });
    }
    Some(())
}

impl Tx {
    pub async fn device_clock(&mut self) -> Result<i64> {
        device_clock().value(self).await
    }

    /// Retires devices whose provider called their token dead, unless they have been registered since.
    pub async fn retire_dead(
        &mut self,
        dead: &[DeadToken],
        campaign: Option<CampaignId>,
        now: Time,
    ) -> Result<()> {
        if dead.is_empty() {
            return Ok(());
        }
        // Waiting for a row that an import has locked could deadlock; the next campaign will retire it.
        let free: Vec<DeviceId> = sql!(
            "SELECT id FROM devices WHERE id IN (SELECT CAST(value AS BIGINT) FROM json_each($1))
             AND retired_at IS NULL",
            json(&Vec::from_iter(dead.iter().map(|dead| dead.device)))
        )
        .skip_locked()
        .values(&mut *self)
        .await?;
        let free = HashSet::<_>::from_iter(free);
        let rows = dead.iter().filter(|dead| free.contains(&dead.device));
        sql!(
            "UPDATE devices SET retired_at = $2, retired_cause = value->>2, retired_by_campaign = $3
             FROM (SELECT value FROM jsonb_each($1)) AS dead
             WHERE id = CAST(value->>0 AS BIGINT) AND provider = value->>1
             AND COALESCE(registered_at, 0) <= CAST(value->>3 AS BIGINT)",
            json(&Vec::from_iter(rows.map(|dead| (dead.device, dead.provider, &dead.cause, dead.since.0)))),
            now,
            campaign
        )
        .run(self)
        .await
    }
}
