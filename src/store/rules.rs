//! Opt-outs, uses of caps and test phones. Each query probes its table's key once per number.

use super::{
    Result, Store, Tx,
    devices::numbers_json,
    query::{On, Query, json},
    sql,
};
use crate::{
    Msisdn, Time,
    model::{CampaignId, CapUse, MessageId, Sending},
};

fn opted_out(numbers: &[Msisdn]) -> Query {
    // Without opt-outs, the first condition spares reading the numbers at all.
    sql!(
        "SELECT msisdn FROM json_each($1) CROSS JOIN opt_outs
         WHERE EXISTS (SELECT 1 FROM opt_outs) AND msisdn = CAST(value AS BIGINT)",
        numbers_json(numbers)
    )
}

/// A campaign is stored by its id, and a single message by its id negated.
fn sender(by: Sending) -> i64 {
    match by {
        Sending::Campaign(id) => id.0,
        Sending::Message(id) => -id.0,
    }
}

fn uses_json(uses: &[(Msisdn, Sending)]) -> String {
    json(&Vec::from_iter(uses.iter().map(|&(number, by)| (number.0, sender(by)))))
}

/// In order of number.
async fn cap_uses(on: On<'_>, numbers: &[Msisdn], since: Time) -> Result<Vec<CapUse>> {
    // One value for all, because the driver spends more on a row than the database does.
    let found = sql!(
        "SELECT '[' || COALESCE(string_agg('[' || msisdn || ',' || sender || ',' || at || ']', ','), '') || ']'
         FROM json_each($1) CROSS JOIN cap_uses WHERE msisdn = CAST(value AS BIGINT) AND at > $2",
        numbers_json(numbers),
        since
    );
    let found: String = found.value(on).await?;
    let rows: Vec<(i64, i64, i64)> = serde_json::from_str(&found).map_err(sqlx::Error::decode)?;
    let by = |sender| match sender {
        0.. => Sending::Campaign(CampaignId(sender)),
        _ => Sending::Message(MessageId(-sender)),
    };
    let mut uses = Vec::from_iter(rows.into_iter().map(|(number, sender, at)| CapUse {
        msisdn: Msisdn(number),
        by: by(sender),
        at: Time(at),
    }));
    uses.sort_unstable();
    Ok(uses)
}

impl Store {
    pub async fn opted_out(&self, numbers: &[Msisdn]) -> Result<Vec<Msisdn>> {
        opted_out(numbers).values(self).await
    }

    pub async fn cap_uses(&self, numbers: &[Msisdn], since: Time) -> Result<Vec<CapUse>> {
        cap_uses(self.into(), numbers, since).await
    }

    pub async fn opt_outs(&self, after: Msisdn, limit: usize) -> Result<Vec<(Msisdn, Time)>> {
        sql!("SELECT msisdn, at FROM opt_outs WHERE msisdn > $1 ORDER BY msisdn LIMIT $2", after, limit)
            .all(self)
            .await
    }

    pub async fn count_opt_outs(&self) -> Result<i64> {
        sql!("SELECT COUNT(*) FROM opt_outs").value(self).await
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

    pub async fn cap_uses(&mut self, numbers: &[Msisdn], since: Time) -> Result<Vec<CapUse>> {
        cap_uses(self.into(), numbers, since).await
    }

    /// The pairs must differ from each other.
    pub async fn use_caps(&mut self, uses: &[(Msisdn, Sending)], now: Time) -> Result<()> {
        sql!(
            "INSERT INTO cap_uses (msisdn, sender, at)
             SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT), $2 FROM jsonb_each($1) WHERE TRUE
             ON CONFLICT (msisdn, sender) DO UPDATE SET at = $2",
            uses_json(uses),
            now
        )
        .run(self)
        .await
    }

    /// Gives back the places of what reached nobody.
    pub async fn release_caps(&mut self, uses: &[(Msisdn, Sending)]) -> Result<()> {
        if uses.is_empty() {
            return Ok(());
        }
        self.lock_caps().await?;
        sql!(
            "DELETE FROM cap_uses WHERE (msisdn, sender) IN
                 (SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT) FROM jsonb_each($1))",
            uses_json(uses)
        )
        .run(self)
        .await
    }

    /// Gives back the places of those of the single messages that have ended without reaching anybody.
    pub async fn release_caps_of_messages(&mut self, messages: &[MessageId]) -> Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        // A code has no place to give back, and must not wait for the lock.
        let counted: Vec<MessageId> = sql!(
            "SELECT messages.id FROM json_each($1) CROSS JOIN messages WHERE messages.id = CAST(value AS BIGINT)
             AND EXISTS (SELECT 1 FROM cap_uses WHERE msisdn = messages.msisdn AND sender = -messages.id)",
            json(&messages)
        )
        .values(&mut *self)
        .await?;
        if counted.is_empty() {
            return Ok(());
        }
        // Locked first, so that of two lanes that each fail one device, the second sees both.
        self.lock_caps().await?;
        let in_vain: Vec<(Msisdn, MessageId)> = sql!(
            "SELECT msisdn, messages.id FROM json_each($1) CROSS JOIN messages
             WHERE messages.id = CAST(value AS BIGINT) AND NOT EXISTS (
                 SELECT 1 FROM message_deliveries
                 WHERE message_id = messages.id AND state IN ('accepted', 'unconfirmed', 'waiting'))",
            json(&counted)
        )
        .all(&mut *self)
        .await?;
        self.release_caps(&Vec::from_iter(in_vain.into_iter().map(|(to, id)| (to, Sending::Message(id)))))
            .await
    }

    pub async fn delete_cap_uses_of(&mut self, msisdn: Msisdn) -> Result<()> {
        sql!("DELETE FROM cap_uses WHERE msisdn = $1", msisdn).run(self).await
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
