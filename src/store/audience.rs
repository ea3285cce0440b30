//! Recipients and devices, as sending reads and retires them.

use std::collections::{BTreeSet, HashMap, HashSet};

use bytes::Bytes;

use super::{
    Pools, Result, Store, Tx,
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

/// A query that has, between two texts, a recipient's cells with only some columns sure to be filled.
///
/// `$1` is the [`mask`] of those columns. The others come empty, so each cell keeps its position. A short row
/// comes whole, since that costs less than parsing it. A cell is cut off once it is too long for any provider.
macro_rules! with_cells {
    ($store:expr, $before:literal, $after:literal) => {
        match $store.pools() {
            Pools::Sqlite { .. } => concat!(
                $before,
                " CASE WHEN octet_length(cells) <= 512 THEN cells ELSE (
                     SELECT json_group_array(
                         CASE substr($1, cell.key + 1, 1) WHEN '1' THEN substr(cell.value, 1, 4097) ELSE '' END)
                     FROM json_each(cells) AS cell WHERE cell.key < length($1)
                 ) END ",
                $after
            ),
            Pools::Postgres(_) => concat!(
                $before,
                " CASE WHEN octet_length(cells) <= 512 THEN cells ELSE (
                     SELECT CAST(array_to_json(array_agg(
                         CASE substr($1, CAST(place AS INT), 1) WHEN '1' THEN substr(cell, 1, 4097) ELSE '' END
                         ORDER BY place
                     )) AS TEXT)
                     FROM json_array_elements_text(CAST(cells AS JSON)) WITH ORDINALITY AS each_cell (cell, place)
                     WHERE place <= length($1)
                 ) END ",
                $after
            ),
        }
    };
}

/// A digit for each column up to the last that is wanted: `001` for the third alone.
fn mask(columns: &BTreeSet<usize>) -> String {
    let width = columns.last().map_or(0, |last| last + 1);
    (0..width).map(|column| if columns.contains(&column) { '1' } else { '0' }).collect()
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

    /// The next recipients of a list, each with their cells. Those outside `columns` may be left out.
    pub async fn rows_after(
        &self,
        list: ListId,
        after: Msisdn,
        limit: usize,
        columns: &BTreeSet<usize>,
    ) -> Result<Vec<(Msisdn, Option<String>)>> {
        let text = with_cells!(
            self,
            "SELECT msisdn,",
            "FROM (
                 SELECT msisdn, cells FROM recipients WHERE list_id = $2 AND msisdn > $3 ORDER BY msisdn LIMIT $4
             ) AS page"
        );
        let mut rows: Vec<(Msisdn, _)> = sql!(text, mask(columns), list, after, limit).all(self).await?;
        rows.sort_unstable_by_key(|(msisdn, _)| *msisdn);
        Ok(rows)
    }

    /// The cells of those of `numbers` that have any. Those outside `columns` may be left out.
    pub async fn cells(
        &self,
        list: ListId,
        numbers: &[Msisdn],
        columns: &BTreeSet<usize>,
    ) -> Result<HashMap<Msisdn, String>> {
        // The cells are JSON, and so hold no line break.
        let text = with_cells!(
            self,
            "SELECT string_agg((SELECT msisdn || ' ' ||",
            "FROM recipients WHERE list_id = $2 AND msisdn = CAST(number.value AS BIGINT)), '\n')
             FROM json_each($3) AS number"
        );
        let row = |line: &str| {
            line.split_once(' ')
                .and_then(|(number, cells)| Some((Msisdn(number.parse().ok()?), cells.into())))
        };
        let mut cells = HashMap::new();
        for numbers in numbers.chunks(NUMBERS_PER_LOOK_UP) {
            let lines: Option<String> =
                sql!(text, mask(columns), list, numbers_json(numbers)).value(self).await?;
            cells.extend(lines.iter().flat_map(|lines| lines.split('\n')).filter_map(row));
        }
        Ok(cells)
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
