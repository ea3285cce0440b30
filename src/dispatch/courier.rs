//! Sends single messages through a lane, ahead of every campaign and in the same way: permit, claim on
//! disk, write.

use std::{
    collections::HashSet,
    iter,
    sync::Arc,
    time::{Duration, Instant},
};

use fanfare_providers::{Answer, Message, Payload};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{
    flight::{Account, Load, Step, take_off},
    lane::{Denied, Grant, Lane, Place},
    queue::GONE,
    recorder::insist,
    stopwatch::Stopwatch,
};
use crate::{
    Fanfare, Time,
    campaign::{Content, Fate, delivery::DeadToken, share::Entry},
    config::Type,
    jobs::Until,
    metrics, rules,
    store::{Queued, Settled, Topic, Tx},
};

/// How long outcomes wait for others to share a commit with.
const LINGER: Duration = Duration::from_millis(10);
pub const EXPIRED: &str = "its lifetime passed before it could be sent";

pub struct Courier {
    pub fanfare: Fanfare,
    pub worker: i64,
    pub lane: Arc<Lane>,
    pub stop: CancellationToken,
}

/// The account of one claim.
struct Round {
    courier: Arc<Courier>,
    claim: i64,
    outcomes: mpsc::UnboundedSender<Settled>,
}

impl Courier {
    /// Returns when it is time to stop and every outcome is stored.
    pub async fn run(self, until: Until) {
        // Unbounded, but no claim commits while outcomes cannot, so the lane's window bounds it.
        let (courier, (outcomes, inbox)) = (Arc::new(self), mpsc::unbounded_channel());
        tokio::join!(courier.send(until, outcomes), courier.record(inbox));
    }

    async fn send(self: &Arc<Self>, until: Until, outcomes: mpsc::UnboundedSender<Settled>) {
        let (mut wakeups, mut flights) = (self.fanfare.store.wakeups(Topic::Messages), JoinSet::new());
        // Kept from one claim to the next, so that no campaign slips in while messages are queued.
        let mut place = None;
        while !self.stop.is_cancelled() {
            let round = Round { courier: self.clone(), claim: rand::random(), outcomes: outcomes.clone() };
            let has_sent = self.send_some(round, &mut place, &mut flights).await.unwrap_or_else(|error| {
                warn!(app = self.lane.app, provider = %self.lane.provider, "single messages wait: {error:#}");
                false
            });
            while flights.try_join_next().is_some() {}
            place.take_if(|_| !has_sent);
            if !has_sent && until == Until::NothingIsDue && flights.is_empty() {
                break;
            } else if !has_sent {
                self.stop.run_until_cancelled(wakeups.wait(self.fanfare.config.dispatch.poll_interval)).await;
            }
        }
        drop(place);
        flights.join_all().await;
    }

    /// Returns whether there was anything to send, and the lane took it.
    async fn send_some<'a>(
        &'a self,
        round: Round,
        place: &mut Option<Place<'a>>,
        flights: &mut JoinSet<()>,
    ) -> anyhow::Result<bool> {
        let (store, lane) = (&self.fanfare.store, &self.lane);
        let mut queued = store
            .queued_messages(&lane.app, lane.provider, store.now(), lane.claim_size(lane.rate()))
            .await?;
        if queued.is_empty() {
            return Ok(false);
        }
        let (in_line, stopwatch) = (place.get_or_insert_with(|| lane.join(i32::MAX)), Stopwatch::default());
        let grant =
            match self.stop.run_until_cancelled(lane.admit(in_line, queued.len(), false, &stopwatch)).await {
                Some(Ok(grant)) => grant,
                Some(Err(Denied::Misconfigured(reason))) => {
                    *place = None;
                    // The key file may have been mended, and its endpoint must not be asked four times a second.
                    self.stop.run_until_cancelled(sleep(self.fanfare.config.dispatch.retry_delay)).await;
                    lane.reload_keys()?;
                    anyhow::bail!(reason)
                }
                Some(Err(Denied::Closed)) | None => return Ok(false),
            };
        queued.truncate(grant.room.devices.min(grant.slots.remaining()));
        let landed = self.claim_and_write(grant, queued, round).await?;
        flights.spawn(async { drop(landed.await) });
        Ok(true)
    }

    async fn claim_and_write(
        &self,
        grant: Grant<'_>,
        queued: Vec<Queued>,
        round: Round,
    ) -> anyhow::Result<impl Future<Output = Round> + use<>> {
        let began = Instant::now();
        let (mut tx, now) = (self.fanfare.store.begin().await?, self.fanfare.store.now());
        let wanted: Vec<_> = queued.iter().map(|it| ((it.message_id, it.device_id), it.attempts)).collect();
        let claimed =
            HashSet::<_>::from_iter(tx.claim_messages(&wanted, self.worker, round.claim, now).await?);

        let (mut load, mut skipped) =
            (Load::new(self.lane.provider.tokens_per_request(), claimed.len()), Vec::new());
        for queued in queued {
            if !claimed.contains(&(queued.message_id, queued.device_id)) {
                continue;
            }
            let item = (queued.message_id, entry(&queued));
            match (self.prepare(&mut tx, &queued, now).await?, queued.token) {
                (Ok(payload), Some(token)) => load.push(item, token.into(), payload),
                (Ok(_), None) => skipped.push(round.settled(item, Fate::NoDevice, GONE, now)),
                (Err((state, reason, until)), _) => skipped.push(round.settled(item, state, &reason, until)),
            }
        }
        if !skipped.is_empty() {
            tx.settle_messages(&skipped).await?;
        }
        tx.commit().await?;
        self.lane.claimed(claimed.len(), began.elapsed());
        Ok(take_off(grant, load, round))
    }

    /// The payload, or else how the delivery stands instead, why, and until when.
    async fn prepare(
        &self,
        tx: &mut Tx,
        queued: &Queued,
        now: Time,
    ) -> anyhow::Result<Result<Payload, (Fate, String, Time)>> {
        let config = &self.fanfare.config;
        let kind = match config.kind(&queued.r#type) {
            _ if queued.expires_at <= now => return Ok(Err((Fate::Failed, EXPIRED.into(), now))),
            Ok(kind) => kind,
            Err(refusal) => return Ok(Err((Fate::Failed, refusal.to_string(), now))),
        };
        let rules = queued.rules.clone().tightened(config, kind);
        if rules.lacks_zone() {
            return Ok(Err((Fate::Waiting, rules::NO_ZONE.into(), now + config.dispatch.retry_delay)));
        }
        if let Some(until) = rules.quiet_until(now) {
            return Ok(Err((Fate::Waiting, "quiet hours".into(), until)));
        }
        let suppressed = rules::screen(tx, &rules, -queued.message_id, vec![queued.msisdn], now).await?;
        if let Some(reason) = suppressed.get(&queued.msisdn) {
            return Ok(Err((Fate::Suppressed, reason.to_string(), now)));
        }
        Ok(self.payload(queued, kind, now).map_err(|error| (Fate::Failed, error.to_string(), now)))
    }

    fn payload(&self, queued: &Queued, kind: &Type, now: Time) -> anyhow::Result<Payload> {
        let message = serde_json::from_str::<Content>(&queued.content)?.message(
            format!("m{}", queued.message_id),
            kind,
            now,
        );
        let lifetime = kind.single_lifetime.min(queued.expires_at.since(now));
        // Firebase reports only 100 labels a day.
        Ok(self.lane.settings.payload(&Message { lifetime, analytics_label: "single".into(), ..message })?)
    }

    async fn record(&self, mut inbox: mpsc::UnboundedReceiver<Settled>) {
        let mut batch = Vec::new();
        while inbox.recv_many(&mut batch, usize::MAX).await > 0 {
            sleep(LINGER).await;
            batch.extend(iter::from_fn(|| inbox.try_recv().ok()));
            insist(None, |_| self.commit(&batch)).await;
            batch.clear();
        }
    }

    async fn commit(&self, batch: &[Settled]) -> anyhow::Result<()> {
        let (store, provider) = (&self.fanfare.store, Some(self.lane.provider));
        let mut tx = store.begin().await?;
        tx.settle_messages(batch).await?;
        let dead = |settled: &Settled| {
            let cause = settled.reason.as_deref().map(Into::into);
            Some(DeadToken { device: settled.device, provider, cause, since: settled.dead_since? })
        };
        tx.retire_dead(&Vec::from_iter(batch.iter().filter_map(dead)), None, store.now()).await?;
        tx.commit().await?;
        metrics::count_sends(&self.lane.app, batch.iter().map(|settled| (self.lane.provider, settled.state)));
        if batch.iter().any(|settled| settled.state == Fate::Waiting) {
            store.wake(Topic::Messages).await;
        }
        Ok(())
    }
}

fn entry(queued: &Queued) -> Entry {
    let (attempts, bounces) = (queued.attempts as u16, queued.bounces as u8);
    Entry {
        attempts,
        bounces,
        failed_once: queued.failed_once,
        ..Entry::new(queued.msisdn, queued.device_id, 1)
    }
}

impl Round {
    fn settled(
        &self,
        (message, entry): (i64, Entry),
        state: Fate,
        reason: &str,
        not_before: Time,
    ) -> Settled {
        Settled {
            message,
            device: entry.device,
            claim: self.claim,
            state,
            attempts: entry.attempts,
            failed_once: entry.failed_once.into(),
            bounces: entry.bounces,
            not_before: not_before.0,
            reason: (state != Fate::Accepted).then(|| reason.into()),
            request_id: None,
            dead_since: None,
        }
    }
}

impl Account for Round {
    /// The message's row, and how its delivery stands.
    type Item = (i64, Entry);

    fn entry((_, entry): &Self::Item) -> &Entry {
        entry
    }

    fn stop(&self) -> &CancellationToken {
        &self.courier.stop
    }

    fn record(&self, items: &[Self::Item], step: Step, answer: &Answer) {
        let (fanfare, retry_delay) =
            (&self.courier.fanfare, self.courier.fanfare.config.dispatch.retry_delay);
        let delay = if step == Step::Hold { retry_delay } else { step.delay(answer, retry_delay) };
        for (position, &(message, entry)) in items.iter().enumerate() {
            let step = match step.at(position, answer) {
                // One message can settle no doubt. Its sender learns of the failure, and the token stays.
                Step::Doubt(_) => Step::Fail,
                step => step,
            };
            let (entry, state) = step.apply(entry);
            let settled = self.settled((message, entry), state, &answer.reason, fanfare.store.now() + delay);
            // The receiver outlives every flight.
            let _ = self.outcomes.send(Settled {
                request_id: answer.request_id.clone(),
                dead_since: (step == Step::Retire)
                    .then(|| answer.dead_since_ms.map_or(fanfare.store.now(), Time)),
                ..settled
            });
        }
    }
}
