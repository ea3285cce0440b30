//! Single messages and their deliveries.

use std::collections::HashMap;

use serde::Serialize;
use sqlx::types::Text;

use super::{
    Result, Store, Tx,
    query::{Query, json},
    sql,
};
use crate::{
    Msisdn, Provider, Time,
    campaign::Fate,
    device::DeviceId,
    message::{Checked, Message, MessageDelivery},
    rules::RuleSet,
};

/// A delivery's key: the message's row and the device.
pub type DeliveryKey = (i64, DeviceId);

/// A worker that has messages in flight, for which app and provider, and since when.
pub type MessageClaim = (i64, String, Text<Provider>, Time);

/// The key, the app, the provider, the priority, the content and the expiry.
#[derive(Serialize)]
pub struct NewDelivery<'a>(pub i64, pub DeviceId, pub &'a str, pub Provider, pub i16, pub &'a str, pub i64);

/// A delivery that is waiting, with what it takes to send it.
#[derive(sqlx::FromRow)]
pub struct Queued {
    pub message_id: i64,
    pub device_id: DeviceId,
    pub msisdn: Msisdn,
    pub r#type: String,
    /// Those that it came in under.
    #[sqlx(try_from = "String")]
    pub rules: RuleSet,
    pub content: String,
    /// `None` if the device is no longer this number's, or has been retired.
    pub token: Option<String>,
    pub attempts: i64,
    pub failed_once: bool,
    pub bounces: i64,
    pub expires_at: Time,
}

/// How a claimed delivery now stands.
#[derive(Serialize)]
pub struct Settled {
    pub message: i64,
    pub device: DeviceId,
    pub claim: i64,
    pub state: Fate,
    pub attempts: u16,
    pub failed_once: u8,
    pub bounces: u8,
    pub not_before: i64,
    pub reason: Option<String>,
    pub request_id: Option<std::sync::Arc<str>>,
    #[serde(skip)]
    pub dead_since: Option<Time>,
}

#[derive(sqlx::FromRow)]
struct MessageRow {
    app: String,
    key: String,
    msisdn: Msisdn,
    r#type: String,
    created_at: Time,
    device_id: Option<DeviceId>,
    provider: Option<Text<Provider>>,
    state: Option<Fate>,
    attempts: Option<i64>,
    reason: Option<String>,
    request_id: Option<String>,
    at: Option<Time>,
}

/// The messages whose ids `$chosen` selects, newest first, with their deliveries.
macro_rules! messages {
    ($chosen:literal) => {
        concat!(
            "SELECT m.app, m.key, msisdn, m.type, created_at, device_id, provider, state, attempts, reason,
                 request_id, at
             FROM messages AS m LEFT JOIN message_deliveries ON message_id = m.id WHERE m.id IN (",
            $chosen,
            ") ORDER BY m.id DESC, device_id"
        )
    };
}

async fn fetch(query: Query, store: &Store) -> Result<Vec<Message>> {
    let mut messages = Vec::<Message>::new();
    for row in query.all::<MessageRow>(store).await? {
        let MessageRow { app, key, msisdn, r#type, created_at, reason, request_id, .. } = row;
        if messages.last().is_none_or(|last| (&last.app, &last.id) != (&app, &key)) {
            messages.push(Message {
                id: key,
                app,
                to: msisdn,
                r#type,
                state: Fate::NoDevice,
                created_at,
                deliveries: Vec::new(),
            });
        }
        if let (Some(message), Some(device), Some(Text(provider)), Some(state), Some(attempts), Some(at)) =
            (messages.last_mut(), row.device_id, row.provider, row.state, row.attempts, row.at)
        {
            message.add(MessageDelivery { device, provider, state, attempts, reason, request_id, at });
        }
    }
    Ok(messages)
}

impl Store {
    /// By app and id.
    pub async fn messages(&self, keys: &[(&str, &str)]) -> Result<Vec<Message>> {
        let query = sql!(
            messages!(
                "SELECT (SELECT id FROM messages WHERE app = j.value->>0 AND messages.key = j.value->>1)
                 FROM jsonb_each($1) AS j"
            ),
            json(&keys)
        );
        fetch(query, self).await
    }

    pub async fn messages_to(&self, msisdn: Msisdn, limit: usize) -> Result<Vec<Message>> {
        fetch(
            sql!(
                messages!("SELECT id FROM messages WHERE msisdn = $1 ORDER BY id + 0 DESC LIMIT $2"),
                msisdn,
                limit
            ),
            self,
        )
        .await
    }

    /// The deliveries that a lane should send next.
    pub async fn queued_messages(
        &self,
        app: &str,
        provider: Provider,
        now: Time,
        limit: usize,
    ) -> Result<Vec<Queued>> {
        // Uses message_deliveries_queued. One that was last touched in the future has seen the clock go back.
        sql!(
            "SELECT message_id, d.device_id, m.msisdn, type, content, attempts, failed_once, bounces, expires_at,
                 COALESCE(rules, '{}') AS rules,
                 (SELECT token FROM devices WHERE id = d.device_id AND msisdn + 0 = m.msisdn
                  AND provider = d.provider AND retired_at IS NULL) AS token
             FROM (SELECT * FROM message_deliveries
                   WHERE state = 'waiting' AND worker IS NULL AND app = $1 AND provider = $2
                   AND (not_before <= $3 OR at > $3)
                   ORDER BY priority DESC, message_id LIMIT $4) AS d
             CROSS JOIN messages AS m WHERE m.id = message_id ORDER BY priority DESC, message_id",
            app, provider, now, limit
        )
        .all(self)
        .await
    }

    pub async fn message_claims(&self) -> Result<Vec<MessageClaim>> {
        // Uses message_deliveries_claimed.
        sql!(
            "SELECT worker, app, provider, MIN(at) FROM message_deliveries WHERE worker IS NOT NULL
             GROUP BY worker, app, provider"
        )
        .all(self)
        .await
    }

    pub async fn has_messages_before(&self, time: Time) -> Result<bool> {
        let oldest: Vec<Time> =
            sql!("SELECT created_at FROM messages ORDER BY id LIMIT 1").values(self).await?;
        Ok(oldest.iter().any(|&oldest| oldest < time))
    }

    pub async fn has_expired_messages(&self, now: Time) -> Result<bool> {
        sql!(
            "SELECT EXISTS (SELECT 1 FROM message_deliveries
                 WHERE state = 'waiting' AND worker IS NULL AND expires_at <= $1)",
            now
        )
        .value(self)
        .await
    }
}

impl Tx {
    /// Returns the row of each app and id that is new.
    pub async fn add_messages(
        &mut self,
        messages: &[Checked],
        now: Time,
    ) -> Result<HashMap<(String, String), i64>> {
        let rules = |it: &Checked| (it.rules != RuleSet::default()).then(|| json(&it.rules));
        let rows: Vec<_> =
            messages.iter().map(|it| (&it.app, &it.id, it.to.0, &it.r#type, rules(it))).collect();
        let added = sql!(
            "INSERT INTO messages (app, key, msisdn, type, rules, created_at)
             SELECT value->>0, value->>1, CAST(value->>2 AS BIGINT), value->>3, value->>4, $2
             FROM jsonb_each($1) WHERE TRUE
             ON CONFLICT DO NOTHING RETURNING app, key, id",
            json(&rows),
            now
        );
        Ok(added.all(self).await?.into_iter().map(|(app, key, id)| ((app, key), id)).collect())
    }

    pub async fn add_message_deliveries(&mut self, deliveries: &[NewDelivery<'_>], now: Time) -> Result<()> {
        sql!(
            "INSERT INTO message_deliveries (message_id, device_id, app, provider, priority, content, expires_at,
                 state, not_before, at)
             SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT), value->>2, value->>3,
                 CAST(value->>4 AS BIGINT), value->>5, CAST(value->>6 AS BIGINT), 'waiting', $2, $2
             FROM jsonb_each($1)",
            json(&deliveries), now
        )
        .run(self)
        .await
    }

    /// Returns those of the deliveries, given with the attempts that were read, that nobody else has taken.
    pub async fn claim_messages(
        &mut self,
        wanted: &[(DeliveryKey, i64)],
        worker: i64,
        claim: i64,
        now: Time,
    ) -> Result<Vec<DeliveryKey>> {
        let rows: Vec<_> =
            wanted.iter().map(|((message, device), attempts)| (message, device, attempts)).collect();
        // IS TRUE keeps the planner to the primary key.
        sql!(
            "UPDATE message_deliveries SET worker = $2, claim = $3, at = $4
             FROM (SELECT value FROM jsonb_each($1)) AS wanted
             WHERE message_id = CAST(value->>0 AS BIGINT) AND device_id = CAST(value->>1 AS BIGINT)
             AND (state = 'waiting' AND worker IS NULL AND attempts = CAST(value->>2 AS BIGINT)) IS TRUE
             RETURNING message_id, device_id",
            json(&rows),
            worker,
            claim,
            now
        )
        .all(self)
        .await
    }

    /// Stores outcomes against their claims. A late one replaces `unconfirmed`, but its text is gone by then,
    /// so it cannot wait for another attempt.
    pub async fn settle_messages(&mut self, settled: &[Settled]) -> Result<()> {
        sql!(
            "UPDATE message_deliveries SET worker = NULL, claim = NULL,
                 state = CASE WHEN content IS NULL AND value->>'state' = 'waiting' THEN 'failed'
                              ELSE value->>'state' END,
                 content = CASE WHEN value->>'state' = 'waiting' THEN content END,
                 attempts = CAST(value->>'attempts' AS BIGINT), bounces = CAST(value->>'bounces' AS BIGINT),
                 failed_once = CAST(value->>'failed_once' AS BIGINT) = 1,
                 not_before = CAST(value->>'not_before' AS BIGINT),
                 reason = value->>'reason', request_id = value->>'request_id'
             FROM (SELECT value FROM jsonb_each($1)) AS settled
             WHERE message_id = CAST(value->>'message' AS BIGINT) AND device_id = CAST(value->>'device' AS BIGINT)
             AND claim = CAST(value->>'claim' AS BIGINT)",
            json(&settled)
        )
        .run(self)
        .await
    }

    /// Marks what a worker claimed before `time` as unconfirmed.
    pub async fn unconfirm_messages(&mut self, worker: i64, time: Time, reason: &str) -> Result<()> {
        sql!(
            "UPDATE message_deliveries SET state = 'unconfirmed', attempts = attempts + 1, reason = $3,
                 worker = NULL, content = NULL
             WHERE worker = $1 AND at < $2",
            worker,
            time,
            reason
        )
        .run(self)
        .await
    }

    /// Marks everything that is waiting as unconfirmed.
    pub async fn abandon_messages(&mut self, reason: &str) -> Result<()> {
        sql!("UPDATE message_deliveries SET state = 'unconfirmed', reason = $1, worker = NULL, content = NULL WHERE state = 'waiting'", reason).run(self).await
    }

    pub async fn delete_messages_to(&mut self, msisdn: Msisdn) -> Result<u64> {
        sql!("DELETE FROM messages WHERE msisdn = $1", msisdn).count(self).await
    }

    /// Deletes those of the next messages that came in before `time`, with their deliveries, and returns the last.
    pub async fn delete_messages_before(
        &mut self,
        after: i64,
        rows: usize,
        time: Time,
    ) -> Result<Option<i64>> {
        let deleted = sql!(
            "DELETE FROM messages WHERE id IN (SELECT id FROM messages WHERE id > $1 ORDER BY id LIMIT $2)
             AND created_at < $3 RETURNING id",
            after,
            rows,
            time
        );
        Ok(deleted.values(self).await?.into_iter().max())
    }

    /// Fails the queued deliveries that expire by `time`.
    pub async fn expire_messages(&mut self, time: Time, reason: &str) -> Result<()> {
        sql!(
            "UPDATE message_deliveries SET state = 'failed', content = NULL,
                 reason = $2 || COALESCE('; before that: ' || reason, '')
             WHERE state = 'waiting' AND worker IS NULL AND expires_at <= $1",
            time,
            reason
        )
        .run(self)
        .await
    }
}
