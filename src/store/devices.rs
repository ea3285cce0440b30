//! Devices, and the index that finds one by its token.
//!
//! That index is a table of its own, so that an import can fill it in its own order (see the
//! migration). Whatever changes a registration first calls [`Tx::advance_device_clock`].

use super::{
    Result, Store, Tx,
    query::{On, json},
    sql,
};
use crate::{
    Msisdn, Provider, Time,
    model::{
        CampaignId, Device, DeviceCount, DeviceFilter, DeviceId, MOST_ACTIVE_DEVICES, Retirement, token_hash,
    },
};

macro_rules! select_devices {
    ($rest:literal) => {
        concat!(
            "SELECT d.id, d.msisdn, d.provider, d.token, d.registered_at, d.stored_at, d.customer_id,
                 d.device_id, d.retired_at, d.retired_cause, d.retired_by_campaign ",
            $rest
        )
    };
}

#[derive(sqlx::FromRow)]
struct DeviceColumns {
    id: Option<DeviceId>,
    msisdn: Msisdn,
    provider: String,
    token: String,
    registered_at: Option<Time>,
    stored_at: Time,
    customer_id: Option<String>,
    device_id: Option<String>,
    retired_at: Option<Time>,
    retired_cause: Option<String>,
    retired_by_campaign: Option<CampaignId>,
}

fn decode(rows: Vec<DeviceColumns>) -> Result<Vec<Device>> {
    let device = |row: DeviceColumns| {
        let DeviceColumns { id, msisdn, token, registered_at, stored_at, customer_id, device_id, .. } = row;
        let cause = row.retired_cause.unwrap_or_default();
        let campaign = row.retired_by_campaign;
        let retired = row.retired_at.map(|at| Retirement { at, cause, campaign });
        let provider = provider(&row.provider)?;
        Ok(Device { id, msisdn, provider, token, registered_at, stored_at, customer_id, device_id, retired })
    };
    rows.into_iter().map(device).collect()
}

/// What can change about each device, and then its id or its token.
fn encode<'a, K: serde::Serialize>(devices: &[&'a Device], key: impl Fn(&'a Device) -> K) -> String {
    let row = |device: &&'a Device| {
        let Device { msisdn, provider, registered_at, stored_at, customer_id, device_id, retired, .. } =
            device;
        let (at, cause) = retired.as_ref().map(|retired| (retired.at.0, &retired.cause)).unzip();
        let campaign = retired.as_ref().and_then(|retired| retired.campaign);
        let registered_at = registered_at.map(|time| time.0);
        (
            msisdn.0,
            provider,
            registered_at,
            stored_at.0,
            customer_id,
            device_id,
            at,
            cause,
            campaign,
            key(device),
        )
    };
    json(&devices.iter().map(row).collect::<Vec<_>>())
}

fn provider(name: &str) -> Result<Provider> {
    name.parse().map_err(sqlx::Error::decode)
}

pub(super) fn numbers_json(numbers: &[Msisdn]) -> String {
    json(&numbers.iter().map(|number| number.0).collect::<Vec<_>>())
}

fn entries_json(entries: &[(i64, Msisdn)]) -> String {
    json(&entries.iter().map(|(hash, number)| (hash, number.0)).collect::<Vec<_>>())
}

/// Two tokens can share a hash, so the caller compares the tokens themselves.
async fn by_hash(on: On<'_>, app: &str, hashes: &[i64]) -> Result<Vec<Device>> {
    // Uses the key of token_index, then devices_by_number. JSON between the two steps fixes their order: given
    // one join, PostgreSQL plans to scan the devices while they are few, and still does when they are millions.
    let found = sql!(
        select_devices!(
            "FROM jsonb_each((
                 SELECT '[' || string_agg('[' || t.hash || ',' || t.msisdn || ']', ',') || ']'
                 FROM json_each($2) CROSS JOIN token_index t WHERE t.hash = CAST(value AS BIGINT)
             )) AS entry CROSS JOIN devices d
             WHERE d.msisdn = CAST(entry.value->>1 AS BIGINT) AND d.token_hash = CAST(entry.value->>0 AS BIGINT)
                 AND d.app = $1"
        ),
        app,
        json(&hashes)
    );
    decode(found.all(on).await?)
}

async fn by_number(on: On<'_>, app: &str, numbers: &[Msisdn]) -> Result<Vec<Device>> {
    // Uses devices_by_number.
    let found = sql!(
        select_devices!(
            "FROM json_each($2) CROSS JOIN devices d WHERE d.msisdn = CAST(value AS BIGINT) AND d.app = $1"
        ),
        app,
        numbers_json(numbers)
    );
    decode(found.all(on).await?)
}

impl Store {
    pub async fn devices_by_hash(&self, app: &str, hashes: &[i64]) -> Result<Vec<Device>> {
        by_hash(self.into(), app, hashes).await
    }

    pub async fn devices_by_number(&self, app: &str, numbers: &[Msisdn]) -> Result<Vec<Device>> {
        by_number(self.into(), app, numbers).await
    }

    /// The next of an app's devices in the order of their ids.
    pub async fn devices(
        &self,
        app: &str,
        filter: DeviceFilter,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<Device>> {
        let page = sql!(
            select_devices!(
                "FROM devices d WHERE id > $2 AND app = $1 AND (NOT $4 OR retired_at IS NOT NULL)
                     AND COALESCE(retired_at, stored_at) >= $5 AND ($6 IS NULL OR retired_by_campaign = $6)
                 ORDER BY id LIMIT $3"
            ),
            app,
            after.map_or(0, |id| id.0),
            most,
            filter.retired,
            filter.since.unwrap_or(Time(i64::MIN)),
            filter.campaign
        );
        decode(page.all(self).await?)
    }

    /// The next active devices whose registration has not changed since `before`.
    pub async fn settled_devices(
        &self,
        app: &str,
        before: Time,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<DeviceId>> {
        sql!(
            "SELECT id FROM devices WHERE id > $2 AND app = $1 AND retired_at IS NULL AND stored_at < $4
             ORDER BY id LIMIT $3",
            app,
            after.map_or(0, |id| id.0),
            most,
            before
        )
        .values(self)
        .await
    }

    pub async fn count_devices(&self, app: &str) -> Result<Vec<DeviceCount>> {
        let _turn = self.0.scanning.lock().await;
        let counts = sql!(
            "SELECT provider, COUNT(*), COUNT(retired_at) FROM devices WHERE app = $1
             GROUP BY provider ORDER BY provider",
            app
        );
        let count = |(name, all, retired): (String, i64, i64)| {
            Ok(DeviceCount {
                provider: provider(&name)?,
                active: (all - retired) as u64,
                retired: retired as u64,
            })
        };
        counts.all(self).await?.into_iter().map(count).collect()
    }

    /// How many of `numbers` have an active device at one of `providers`, and how many active devices
    /// all of them have at each provider.
    pub async fn count_reachable(
        &self,
        app: &str,
        numbers: &[Msisdn],
        providers: &[Provider],
    ) -> Result<(u64, Vec<(Provider, u64)>)> {
        // Uses devices_by_number.
        let counts = sql!(
            "WITH found AS MATERIALIZED (
                 SELECT d.msisdn, d.provider FROM json_each($2) CROSS JOIN devices d
                 WHERE d.msisdn = CAST(value AS BIGINT) AND d.app = $1 AND d.retired_at IS NULL)
             SELECT provider, COUNT(*),
                 (SELECT COUNT(DISTINCT msisdn) FROM found WHERE provider IN (SELECT value FROM json_each($3)))
             FROM found GROUP BY provider",
            app,
            numbers_json(numbers),
            json(&providers)
        );
        let counts: Vec<(String, i64, i64)> = counts.all(self).await?;
        let devices = counts.iter().map(|(name, devices, _)| Ok((provider(name)?, *devices as u64)));
        Ok((counts.first().map_or(0, |(.., reachable)| *reachable as u64), devices.collect::<Result<_>>()?))
    }
}

impl Tx {
    /// Waits for any other transaction that is changing registrations, and returns this one's number.
    pub async fn advance_device_clock(&mut self) -> Result<i64> {
        sql!("UPDATE device_clock SET value = value + 1 RETURNING value").value(self).await
    }

    pub async fn devices_by_hash(&mut self, app: &str, hashes: &[i64]) -> Result<Vec<Device>> {
        by_hash(self.into(), app, hashes).await
    }

    pub async fn devices_by_number(&mut self, app: &str, numbers: &[Msisdn]) -> Result<Vec<Device>> {
        by_number(self.into(), app, numbers).await
    }

    /// Says under which number each token's hash is, or soon will be, found.
    pub async fn index_tokens(&mut self, entries: &[(i64, Msisdn)]) -> Result<()> {
        // Without a WHERE, SQLite would take the ON for a join's.
        sql!(
            "INSERT INTO token_index (hash, msisdn)
             SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT) FROM jsonb_each($1)
             WHERE true ON CONFLICT DO NOTHING",
            entries_json(entries)
        )
        .run(self)
        .await
    }

    /// Drops entries that lead nowhere, now that their tokens have moved.
    pub async fn unindex_tokens(&mut self, entries: &[(i64, Msisdn)]) -> Result<()> {
        sql!(
            "DELETE FROM token_index WHERE (hash, msisdn) IN
                 (SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT) FROM jsonb_each($1))",
            entries_json(entries)
        )
        .run(self)
        .await
    }

    pub async fn add_devices(&mut self, app: &str, devices: &[&Device]) -> Result<()> {
        sql!(
            "INSERT INTO devices (app, msisdn, provider, registered_at, stored_at, customer_id, device_id,
                 retired_at, retired_cause, token, token_hash)
             SELECT $1, CAST(value->>0 AS BIGINT), value->>1, CAST(value->>2 AS BIGINT),
                 CAST(value->>3 AS BIGINT), value->>4, value->>5, CAST(value->>6 AS BIGINT), value->>7,
                 value->9->>0, CAST(value->9->>1 AS BIGINT)
             FROM jsonb_each($2)",
            app,
            encode(devices, |device| (&device.token, token_hash(app, &device.token)))
        )
        .run(self)
        .await
    }

    pub async fn update_devices(&mut self, devices: &[&Device], clock: i64) -> Result<()> {
        sql!(
            "UPDATE devices SET
                 moved_in = CASE WHEN msisdn = CAST(value->>0 AS BIGINT) AND provider = value->>1
                     THEN moved_in ELSE $2 END,
                 msisdn = CAST(value->>0 AS BIGINT), provider = value->>1,
                 registered_at = CAST(value->>2 AS BIGINT), stored_at = CAST(value->>3 AS BIGINT),
                 customer_id = value->>4, device_id = value->>5, retired_at = CAST(value->>6 AS BIGINT),
                 retired_cause = value->>7, retired_by_campaign = CAST(value->>8 AS BIGINT)
             FROM jsonb_each($1) WHERE devices.id = CAST(value->>9 AS BIGINT)",
            encode(devices, |device| device.id),
            clock
        )
        .run(self)
        .await
    }

    /// Retires all but the newest [`MOST_ACTIVE_DEVICES`] of each number. Returns how many.
    pub async fn retire_surplus_devices(&mut self, app: &str, numbers: &[Msisdn], now: Time) -> Result<u64> {
        // Reads devices_by_number alone, and nearly always finds nothing.
        let crowded: Vec<Msisdn> = sql!(
            "SELECT CAST(value AS BIGINT) FROM json_each($1)
             WHERE (SELECT COUNT(*) FROM devices WHERE msisdn = CAST(value AS BIGINT)) > $2",
            numbers_json(numbers),
            MOST_ACTIVE_DEVICES
        )
        .values(&mut *self)
        .await?;
        let mut retired = 0;
        for number in crowded {
            let surplus = sql!(
                "UPDATE devices SET retired_at = $3, retired_cause = $4 WHERE id IN (
                     SELECT id FROM devices WHERE msisdn = $2 AND app = $1 AND retired_at IS NULL
                     ORDER BY COALESCE(registered_at, 0) DESC, id DESC LIMIT $5 OFFSET $6)",
                app,
                number,
                now,
                Retirement::SURPLUS,
                i64::from(i32::MAX),
                MOST_ACTIVE_DEVICES
            );
            retired += surplus.count(self).await?;
        }
        Ok(retired)
    }

    /// Retires those of the devices that are still as [`Store::settled_devices`] found them.
    pub async fn retire_settled_devices(
        &mut self,
        ids: &[DeviceId],
        before: Time,
        cause: &str,
        now: Time,
    ) -> Result<u64> {
        sql!(
            "UPDATE devices SET retired_at = $4, retired_cause = $3
             WHERE id IN (SELECT CAST(value AS BIGINT) FROM json_each($1)) AND retired_at IS NULL AND stored_at < $2",
            json(&ids),
            before,
            cause,
            now
        )
        .count(self)
        .await
    }
}
