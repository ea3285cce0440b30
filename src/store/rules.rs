//! Opt-outs, uses of caps and test phones. Each query probes its table's key once per number.

use super::{Result, Store, Tx, numbers_json, query::Query, sql};
use crate::{Msisdn, Time, config::Cap};

fn opted_out(numbers: &[Msisdn]) -> Query {
    // Without opt-outs, the first condition spares reading the numbers at all.
    sql!(
        "SELECT msisdn FROM json_each($1) CROSS JOIN opt_outs
         WHERE EXISTS (SELECT 1 FROM opt_outs) AND msisdn = CAST(value AS BIGINT)",
        numbers_json(numbers)
    )
}

/// The numbers whose cap other senders have used up.
fn capped(numbers: &[Msisdn], sender: i64, cap: &Cap, now: Time) -> Query {
    sql!(
        "SELECT CAST(value AS BIGINT) FROM json_each($1)
         WHERE (SELECT COUNT(*) FROM cap_uses
                WHERE msisdn = CAST(value AS BIGINT) AND sender <> $2 AND at > $3) >= $4",
        numbers_json(numbers),
        sender,
        now - cap.per,
        i64::from(cap.limit.get())
    )
}

impl Store {
    pub async fn opted_out(&self, numbers: &[Msisdn]) -> Result<Vec<Msisdn>> {
        opted_out(numbers).values(self).await
    }

    pub async fn capped(&self, numbers: &[Msisdn], cap: &Cap, now: Time) -> Result<Vec<Msisdn>> {
        capped(numbers, 0, cap, now).values(self).await
    }

    pub async fn opt_outs(&self, after: Msisdn, limit: usize) -> Result<Vec<(Msisdn, Time)>> {
        sql!("SELECT msisdn, at FROM opt_outs WHERE msisdn > $1 ORDER BY msisdn LIMIT $2", after, limit)
            .all(self)
            .await
    }

    pub async fn has_caps_unswept_since(&self, time: Time) -> Result<bool> {
        sql!("SELECT swept_at < $1 AND EXISTS (SELECT 1 FROM cap_uses) FROM cap_lock", time).value(self).await
    }

    pub async fn test_phones(&self) -> Result<Vec<Msisdn>> {
        sql!("SELECT msisdn FROM test_phones ORDER BY msisdn").values(self).await
    }
}

impl Tx {
    pub async fn opted_out(&mut self, numbers: &[Msisdn]) -> Result<Vec<Msisdn>> {
        opted_out(numbers).values(self).await
    }

    /// Returns how many are new.
    pub async fn add_opt_outs(&mut self, numbers: &[Msisdn], now: Time) -> Result<u64> {
        sql!(
            "INSERT INTO opt_outs (msisdn, at) SELECT CAST(value AS BIGINT), $2 FROM json_each($1) WHERE TRUE
             ON CONFLICT DO NOTHING",
            numbers_json(numbers),
            now
        )
        .count(self)
        .await
    }

    pub async fn remove_opt_out(&mut self, msisdn: Msisdn) -> Result<bool> {
        Ok(sql!("DELETE FROM opt_outs WHERE msisdn = $1", msisdn).count(self).await? > 0)
    }

    pub async fn lock_caps(&mut self) -> Result<()> {
        sql!("SELECT swept_at FROM cap_lock").for_update().value::<Time>(self).await.map(drop)
    }

    pub async fn capped(
        &mut self,
        numbers: &[Msisdn],
        sender: i64,
        cap: &Cap,
        now: Time,
    ) -> Result<Vec<Msisdn>> {
        capped(numbers, sender, cap, now).values(self).await
    }

    /// The numbers must differ from each other.
    pub async fn use_caps(&mut self, numbers: &[Msisdn], sender: i64, now: Time) -> Result<()> {
        sql!(
            "INSERT INTO cap_uses (msisdn, sender, at)
             SELECT CAST(value AS BIGINT), $2, $3 FROM json_each($1) WHERE TRUE
             ON CONFLICT (msisdn, sender) DO UPDATE SET at = $3",
            numbers_json(numbers),
            sender,
            now
        )
        .run(self)
        .await
    }

    /// Gives back the places of messages that reached nobody.
    pub async fn release_caps(&mut self, numbers: &[Msisdn], sender: i64) -> Result<()> {
        if numbers.is_empty() {
            return Ok(());
        }
        self.lock_caps().await?;
        sql!(
            "DELETE FROM cap_uses WHERE msisdn IN (SELECT CAST(value AS BIGINT) FROM json_each($1)) AND sender = $2",
            numbers_json(numbers), sender
        )
        .run(self)
        .await
    }

    pub async fn delete_cap_uses_of(&mut self, msisdn: Msisdn) -> Result<()> {
        sql!("DELETE FROM cap_uses WHERE msisdn = $1", msisdn).run(self).await
    }

    /// Removes the uses before `time` among the next `rows` or so, and returns the last number looked at.
    pub async fn sweep_caps(&mut self, after: Msisdn, rows: usize, time: Time) -> Result<Option<Msisdn>> {
        self.lock_caps().await?;
        let last: Option<Msisdn> = sql!(
            "SELECT MAX(msisdn) FROM (SELECT msisdn FROM cap_uses WHERE msisdn > $1 ORDER BY msisdn LIMIT $2) AS page",
            after, rows
        )
        .value(&mut *self)
        .await?;
        sql!("DELETE FROM cap_uses WHERE msisdn > $1 AND msisdn <= $2 AND at < $3", after, last, time)
            .run(self)
            .await?;
        Ok(last)
    }

    pub async fn caps_swept(&mut self, now: Time) -> Result<()> {
        sql!("UPDATE cap_lock SET swept_at = $1", now).run(self).await
    }

    /// Returns whether that changed anything.
    pub async fn set_test_phone(&mut self, msisdn: Msisdn, is_listed: bool) -> Result<bool> {
        let change = match is_listed {
            true => sql!("INSERT INTO test_phones (msisdn) VALUES ($1) ON CONFLICT DO NOTHING", msisdn),
            false => sql!("DELETE FROM test_phones WHERE msisdn = $1", msisdn),
        };
        Ok(change.count(self).await? > 0)
    }
}
