//! The single messages that wait for one app and provider: claiming them, and storing what became of them.
//!
//! A claim marks their rows with the worker. If that dies, [`end_stranded_messages`] ends them.

use std::collections::HashSet;

use fanfare_providers::{Message, Payload, Settings};

use crate::{
    Fanfare, Time,
    model::{
        DeliveryState::{self, *},
        GONE, MESSAGE_EXPIRED, MessageId, NO_ZONE, PendingDelivery, RuleSet, Sending, UNANSWERED, WorkerId,
    },
    observe::metrics,
    rules::{self, Candidate},
    store::{MessageClaim, MessageOutcome, QueuedMessage, Topic, Tx},
};

pub struct Outbox {
    pub fanfare: Fanfare,
    pub worker: WorkerId,
    pub app: String,
    pub settings: Settings,
}

/// A delivery that is claimed, and has only to be written.
pub struct Ready {
    pub message: MessageId,
    pub delivery: PendingDelivery,
    pub token: String,
    pub payload: Payload,
}

impl Outbox {
    /// The next that are due, the most urgent first.
    pub async fn queued(&self, most: usize) -> anyhow::Result<Vec<QueuedMessage>> {
        let store = &self.fanfare.store;
        Ok(store.queued_messages(&self.app, self.settings.provider(), store.now(), most).await?)
    }

    /// Stores outcomes and makes claims, in one transaction. Each claim comes with a random id, which its
    /// outcomes must bring. A repeat is harmless.
    pub async fn commit(
        &self,
        outcomes: &[MessageOutcome],
        claims: &[(i64, Vec<QueuedMessage>)],
    ) -> anyhow::Result<Vec<Vec<Ready>>> {
        let store = &self.fanfare.store;
        let provider = self.settings.provider();
        let mut tx = store.begin().await?;
        tx.record_message_outcomes(outcomes).await?;
        let mut granted = Vec::new();
        let mut unsent = Vec::new();
        for (claim, wanted) in claims {
            granted.push(self.claim(&mut tx, *claim, wanted, &mut unsent).await?);
        }
        tx.record_message_outcomes(&unsent).await?;
        let in_vain =
            outcomes.iter().chain(&unsent).filter(|outcome| !matches!(outcome.state, Accepted | Unconfirmed));
        tx.release_caps_of_messages(&Vec::from_iter(in_vain.map(|outcome| outcome.message))).await?;
        let dead = outcomes.iter().filter_map(|outcome| outcome.dead_token(provider));
        tx.retire_dead(&Vec::from_iter(dead), None, store.now()).await?;
        tx.commit().await?;

        metrics::count_message_sends(&self.app, outcomes.iter().map(|outcome| (provider, outcome.state)));
        let expired = unsent.iter().filter(|outcome| outcome.reason.as_deref() == Some(MESSAGE_EXPIRED));
        metrics::count_expired_messages(expired.count());
        if outcomes.iter().any(|outcome| outcome.state == Waiting) {
            store.wake(Topic::Messages).await;
        }
        Ok(granted)
    }

    /// Claims those that nobody else has. The ones that cannot be sent after all go to `unsent`.
    async fn claim(
        &self,
        tx: &mut Tx,
        claim: i64,
        wanted: &[QueuedMessage],
        unsent: &mut Vec<MessageOutcome>,
    ) -> anyhow::Result<Vec<Ready>> {
        let now = self.fanfare.store.now();
        let ours = HashSet::<_>::from_iter(tx.claim_messages(wanted, self.worker, claim, now).await?);
        let mut leave_out = |queued: &QueuedMessage, state, reason: &str, until| {
            unsent.push(MessageOutcome::new(
                queued.message_id,
                queued.delivery(),
                claim,
                state,
                reason,
                until,
            ));
        };
        let mut prepared = Vec::new();
        for queued in wanted.iter().filter(|queued| ours.contains(&(queued.message_id, queued.device_id))) {
            match self.prepare(queued, now) {
                Ok((rules, payload)) => prepared.push((queued, rules, payload)),
                Err((state, reason, until)) => leave_out(queued, state, &reason, until),
            }
        }
        let by = |queued: &QueuedMessage| Sending::Message(queued.message_id);
        let candidates = prepared.iter().map(|(queued, rules, _)| Candidate {
            msisdn: queued.msisdn,
            by: by(queued),
            rules,
        });
        let suppressed = rules::screen(tx, candidates.collect(), now).await?;

        let mut ready = Vec::with_capacity(prepared.len());
        for (queued, _, payload) in prepared {
            match (suppressed.get(&(queued.msisdn, by(queued))), queued.token.clone()) {
                (Some(reason), _) => leave_out(queued, Suppressed, reason, now),
                (None, None) => leave_out(queued, NoDevice, GONE, now),
                (None, Some(token)) => ready.push(Ready {
                    message: queued.message_id,
                    delivery: queued.delivery(),
                    token,
                    payload,
                }),
            }
        }
        Ok(ready)
    }

    /// The rules and the payload, or else how the delivery stands instead, why, and until when.
    fn prepare(
        &self,
        queued: &QueuedMessage,
        now: Time,
    ) -> Result<(RuleSet, Payload), (DeliveryState, String, Time)> {
        let config = &self.fanfare.config;
        if queued.expires_at <= now {
            return Err((Failed, MESSAGE_EXPIRED.into(), now));
        }
        let kind = config.kind(&queued.r#type).map_err(|refusal| (Failed, refusal.to_string(), now))?;
        let rules = config.tighten(queued.rules.clone(), kind);
        if rules.lacks_zone() {
            return Err((Waiting, NO_ZONE.into(), now + config.dispatch.retry_delay));
        } else if let Some(until) = rules.quiet_until(now) {
            return Err((Waiting, "quiet hours".into(), until));
        }
        let message = Message {
            lifetime: kind.single_lifetime.min(queued.expires_at.since(now)),
            // Firebase reports only 100 labels a day.
            analytics_label: "single".into(),
            ..queued.content.clone().message(format!("m{}", queued.message_id), kind, now)
        };
        let payload = self.settings.payload(&message).map_err(|error| (Failed, error.to_string(), now))?;
        Ok((rules, payload))
    }
}

/// Ends the single messages that nobody else will: those of dead workers, and those that are too late.
/// Returns the claims that it found.
pub async fn end_stranded_messages(fanfare: &Fanfare) -> anyhow::Result<Vec<MessageClaim>> {
    let store = &fanfare.store;
    let now = fanfare.store.now();
    // By then even a frozen worker's requests have timed out.
    let overdue = now - fanfare.config.dispatch.request_timeout * 2;
    let claims = store.message_claims().await?;
    let mut lost = Vec::new();
    for &(worker, _, _, since) in &claims {
        if !store.is_present(worker).await? {
            lost.push((worker, None));
        } else if since < overdue {
            lost.push((worker, Some(overdue)));
        }
    }
    if lost.is_empty() && !store.has_expired_messages(now).await? {
        return Ok(claims);
    }
    let mut tx = store.begin().await?;
    for (worker, before) in lost {
        tx.unconfirm_messages(worker, before, UNANSWERED).await?;
    }
    let expired = tx.expire_messages(now).await?;
    tx.release_caps_of_messages(&expired).await?;
    tx.commit().await?;
    metrics::count_expired_messages(expired.len());
    Ok(claims)
}
