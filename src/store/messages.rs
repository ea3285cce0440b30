//! Single messages and their deliveries.

use std::{collections::HashMap, sync::Arc};

use serde::Serialize;
use sqlx::types::Text;

use super::{
    Result, Store, Target, Tx,
    query::{Query, json},
    sql,
};
use crate::{
    Msisdn, Provider, Time,
    model::{
        CheckedMessage, Content, DeadToken, DeliveryState, DeviceId, MESSAGE_EXPIRED, MESSAGE_PAUSED,
        Message, MessageDelivery, MessageId, PendingDelivery, RuleSet, WorkerId,
    },
};

/// A delivery's key: the message's row and the device.
pub type DeliveryKey = (MessageId, DeviceId);

/// A worker that has messages in flight, for which app and provider, and since when.
pub type MessageClaim = (WorkerId, String, Text<Provider>, Time);

/// A delivery that is waiting, with what it takes to send it.
#[derive(sqlx::FromRow)]
pub struct QueuedMessage {
    pub message_id: MessageId,
    pub device_id: DeviceId,
    pub msisdn: Msisdn,
    pub r#type: String,
    /// Those that it came in under.
    pub rules: RuleSet,
    pub content: Content,
    #[sqlx(try_from = "i64")]
    pub priority: i16,
    /// `None` if the device is no longer this number's, or has been retired.
    pub token: Option<String>,
    #[sqlx(try_from = "i64")]
    pub attempts: u16,
    pub failed_once: bool,
    #[sqlx(rename = "bounces", try_from = "i64")]
    pub gateway_errors: u8,
    pub expires_at: Time,
}

/// How a claimed delivery now stands.
#[derive(Serialize)]
pub struct MessageOutcome {
    pub message: MessageId,
    pub device: DeviceId,
    pub claim: i64,
    pub state: DeliveryState,
    pub attempts: u16,
    pub failed_once: u8,
    pub gateway_errors: u8,
    pub not_before: i64,
    pub reason: Option<String>,
    pub request_id: Option<Arc<str>>,
    #[serde(skip)]
    pub dead_since: Option<Time>,
}

impl QueuedMessage {
    pub fn delivery(&self) -> PendingDelivery {
        let Self { attempts, failed_once, gateway_errors, .. } = *self;
        PendingDelivery {
            attempts,
            failed_once,
            gateway_errors,
            ..PendingDelivery::new(self.msisdn, self.device_id, 1)
        }
    }
}

impl MessageOutcome {
    pub fn new(
        message: MessageId,
        delivery: PendingDelivery,
        claim: i64,
        state: DeliveryState,
        reason: &str,
        not_before: Time,
    ) -> Self {
        Self {
            message,
            device: delivery.device,
            claim,
            state,
            attempts: delivery.attempts,
            failed_once: delivery.failed_once.into(),
            gateway_errors: delivery.gateway_errors,
            not_before: not_before.0,
            reason: (state != DeliveryState::Accepted).then(|| reason.into()),
            request_id: None,
            dead_since: None,
        }
    }

    pub fn dead_token(&self, provider: Provider) -> Option<DeadToken> {
        let cause = self.reason.as_deref().map(Into::into);
        Some(DeadToken { device: self.device, provider: Some(provider), cause, since: self.dead_since? })
    }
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
    state: Option<DeliveryState>,
    attempts: Option<i64>,
    reason: Option<String>,
    request_id: Option<String>,
    at: Option<Time>,
    is_paused: Option<bool>,
}

/// The messages whose ids `$chosen` selects, newest first, with their deliveries.
macro_rules! messages {
    ($chosen:literal) => {
        concat!(
            "SELECT m.app, m.key, msisdn, m.type, created_at, device_id, provider, state, attempts, reason,
                 request_id, at,
                 state = 'waiting' AND worker IS NULL AND is_pausable AND (SELECT all_paused FROM controls) AS is_paused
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
                state: DeliveryState::NoDevice,
                created_at,
                deliveries: Vec::new(),
            });
        }
        if let (Some(message), Some(device), Some(Text(provider)), Some(state), Some(attempts), Some(at)) =
            (messages.last_mut(), row.device_id, row.provider, row.state, row.attempts, row.at)
        {
            let reason = if row.is_paused == Some(true) { Some(MESSAGE_PAUSED.into()) } else { reason };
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
    ) -> Result<Vec<QueuedMessage>> {
        // Uses message_deliveries_queued. One that was last touched in the future has seen the clock go back.
        macro_rules! first {
            ($which:literal) => {
                concat!(
                    "SELECT * FROM (SELECT * FROM message_deliveries
                         WHERE state = 'waiting' AND worker IS NULL AND app = $1 AND provider = $2 AND ", $which, "
                         AND (not_before <= $3 OR at > $3) ORDER BY priority DESC, message_id LIMIT $4) AS first"
                )
            };
        }
        sql!(
            concat!(
                "SELECT message_id, d.device_id, m.msisdn, type, content, priority, attempts, failed_once, bounces,
                     expires_at, COALESCE(rules, '{}') AS rules,
                     (SELECT token FROM devices WHERE id = d.device_id AND msisdn + 0 = m.msisdn
                      AND provider = d.provider AND retired_at IS NULL) AS token
                 FROM (", first!("is_pausable = FALSE"), " UNION ALL ",
                     first!("is_pausable = TRUE AND NOT (SELECT all_paused FROM controls)"), ") AS d
                 CROSS JOIN messages AS m WHERE m.id = message_id ORDER BY priority DESC, message_id LIMIT $4"
            ),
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

    /// How many deliveries wait, and when the oldest came in that neither quiet hours nor a pause may delay.
    pub async fn message_backlog(&self) -> Result<(i64, Option<Time>)> {
        // Uses message_deliveries_queued.
        sql!(
            "SELECT COUNT(*),
                 MIN(CASE WHEN NOT is_pausable THEN (SELECT created_at FROM messages WHERE id = message_id) END)
             FROM message_deliveries WHERE state = 'waiting' AND worker IS NULL"
        )
        .one(self)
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
        messages: &[CheckedMessage],
        now: Time,
    ) -> Result<HashMap<(String, String), MessageId>> {
        let rules = |it: &CheckedMessage| (it.rules != RuleSet::default()).then(|| json(&it.rules));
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

    pub async fn add_message_deliveries(
        &mut self,
        deliveries: &[(MessageId, &CheckedMessage, &Target)],
        now: Time,
    ) -> Result<()> {
        let rows = Vec::from_iter(deliveries.iter().map(|(id, message, target)| {
            let CheckedMessage { app, priority, content, expires_at, is_pausable, .. } = message;
            (id, target.device, app, target.provider, priority, content, expires_at.0, u8::from(*is_pausable))
        }));
        sql!(
            "INSERT INTO message_deliveries (message_id, device_id, app, provider, priority, content, expires_at,
                 is_pausable, state, not_before, at)
             SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT), value->>2, value->>3,
                 CAST(value->>4 AS BIGINT), value->>5, CAST(value->>6 AS BIGINT), CAST(value->>7 AS BIGINT) = 1,
                 'waiting', $2, $2
             FROM jsonb_each($1)",
            json(&rows), now
        )
        .run(self)
        .await
    }

    /// Returns those of the deliveries that are still as they were read. Repeating a claim returns the same.
    pub async fn claim_messages(
        &mut self,
        wanted: &[QueuedMessage],
        worker: WorkerId,
        claim: i64,
        now: Time,
    ) -> Result<Vec<DeliveryKey>> {
        let rows: Vec<_> = wanted.iter().map(|it| (it.message_id, it.device_id, it.attempts)).collect();
        // IS TRUE keeps the planner to the primary key.
        sql!(
            "UPDATE message_deliveries SET worker = $2, claim = $3, at = $4
             FROM (SELECT value FROM jsonb_each($1)) AS wanted
             WHERE message_id = CAST(value->>0 AS BIGINT) AND device_id = CAST(value->>1 AS BIGINT)
             AND (state = 'waiting' AND attempts = CAST(value->>2 AS BIGINT) AND (claim = $3
                  OR worker IS NULL AND NOT (is_pausable AND (SELECT all_paused FROM controls)))) IS TRUE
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
    pub async fn record_message_outcomes(&mut self, outcomes: &[MessageOutcome]) -> Result<()> {
        if outcomes.is_empty() {
            return Ok(());
        }
        sql!(
            "UPDATE message_deliveries SET worker = NULL, claim = NULL,
                 state = CASE WHEN content IS NULL AND value->>'state' = 'waiting' THEN 'failed'
                              ELSE value->>'state' END,
                 content = CASE WHEN value->>'state' = 'waiting' THEN content END,
                 attempts = CAST(value->>'attempts' AS BIGINT), bounces = CAST(value->>'gateway_errors' AS BIGINT),
                 failed_once = CAST(value->>'failed_once' AS BIGINT) = 1,
                 not_before = CAST(value->>'not_before' AS BIGINT),
                 reason = value->>'reason', request_id = value->>'request_id'
             FROM (SELECT value FROM jsonb_each($1)) AS outcomes
             WHERE message_id = CAST(value->>'message' AS BIGINT) AND device_id = CAST(value->>'device' AS BIGINT)
             AND claim = CAST(value->>'claim' AS BIGINT)",
            json(&outcomes)
        )
        .run(self)
        .await
    }

    /// Marks what a worker has claimed as unconfirmed: all of it, or only what it claimed `before` a time.
    pub async fn unconfirm_messages(
        &mut self,
        worker: WorkerId,
        before: Option<Time>,
        reason: &str,
    ) -> Result<()> {
        sql!(
            "UPDATE message_deliveries SET state = 'unconfirmed', attempts = attempts + 1, reason = $3,
                 worker = NULL, content = NULL
             WHERE worker = $1 AND at < $2",
            worker,
            before.unwrap_or(Time(i64::MAX)),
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

    /// Fails the queued deliveries that expire by `time`, and returns their messages.
    pub async fn expire_messages(&mut self, time: Time) -> Result<Vec<MessageId>> {
        sql!(
            "UPDATE message_deliveries SET state = 'failed', content = NULL,
                 reason = $2 || COALESCE('; before that: ' || reason, '')
             WHERE state = 'waiting' AND worker IS NULL AND expires_at <= $1 RETURNING message_id",
            time,
            MESSAGE_EXPIRED
        )
        .values(self)
        .await
    }
}
