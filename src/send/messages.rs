//! The single messages that wait for one lane, as a source for the pipeline.

use std::{future::pending, mem, sync::Arc, time::Instant};

use fanfare_providers::Answer;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{
    disposition::Disposition,
    lane::{Lane, Priority},
    pipeline::{Claimed, Demand, FRESH, OutcomeSink, Pipeline, Requests, Source, insist},
};
use crate::{
    Fanfare, Time,
    jobs::Until,
    message::outbox::{Outbox, Ready},
    model::{CODE_PRIORITY, MessageId, Misconfigured, PendingDelivery, WorkerId},
    store::{GroupCommit, MessageOutcome, QueuedMessage, Topic},
};

type Item = (MessageId, PendingDelivery);

struct Shared {
    outbox: Outbox,
    lane: Arc<Lane>,
    recorder: GroupCommit<MessageOutcome, (i64, Vec<QueuedMessage>), Vec<Ready>>,
}

struct Queued {
    shared: Arc<Shared>,
    /// The next to be claimed, which are all of one priority.
    next: Vec<QueuedMessage>,
}

struct MessageSink {
    shared: Arc<Shared>,
    claim: i64,
}

/// Returns when it is time to stop and every outcome is stored.
pub async fn send(
    fanfare: Fanfare,
    worker: WorkerId,
    lane: Arc<Lane>,
    until: Until,
    stop: CancellationToken,
) {
    let outbox = Outbox { fanfare, worker, app: lane.app.clone(), settings: lane.settings.clone() };
    let shared = Arc::new(Shared { outbox, lane, recorder: GroupCommit::new(1) });
    let Shared { outbox, lane, recorder } = &*shared;
    let fanfare = &outbox.fanfare;
    let sending = async {
        let mut wakeups = fanfare.store.wakeups(Topic::Messages);
        let mut pipeline = Pipeline::new(lane, &stop, Arc::default());
        let mut source = Queued { shared: shared.clone(), next: Vec::new() };
        while !stop.is_cancelled() {
            if let Err(error) = pipeline.send(&mut source).await {
                warn!(app = lane.app, provider = %lane.provider, "single messages wait: {error:#}");
                if error.is::<Misconfigured>() {
                    // The key file may have been mended, and its endpoint must not be asked at every poll.
                    stop.run_until_cancelled(sleep(fanfare.config.dispatch.retry_delay)).await;
                    lane.reload_keys().inspect_err(|error| warn!(%error, "cannot read the keys again")).ok();
                }
            }
            if until == Until::NothingIsDue && pipeline.is_idle() {
                break;
            }
            stop.run_until_cancelled(wakeups.wait(fanfare.config.dispatch.poll_interval)).await;
        }
        pipeline.drain().await;
        recorder.flush().await;
    };
    let commit =
        |outcomes: Vec<_>, claims: Vec<_>| async move { insist(|_| outbox.commit(&outcomes, &claims)).await };
    tokio::select! {
        never = recorder.write(commit) => match never {},
        () = sending => {}
    }
}

impl Source for Queued {
    type Sink = MessageSink;

    async fn demand(&mut self) -> anyhow::Result<Option<Demand>> {
        let Shared { outbox, lane, .. } = &*self.shared;
        self.next = outbox.queued(lane.claim_size(lane.rate())).await?;
        let Some(priority) = self.next.first().map(|first| first.priority) else { return Ok(None) };
        self.next.retain(|queued| queued.priority == priority);
        let priority = Priority { of_type: priority, is_single: true };
        Ok(Some(Demand { devices: self.next.len(), per_request: 1, priority, is_self_limited: false }))
    }

    /// A promotion may wait long for its turn behind a campaign. A code must not wait with it, and its
    /// token must not grow stale.
    async fn outdated(&self) {
        let outbox @ Outbox { fanfare, .. } = &self.shared.outbox;
        let Some(next) = self.next.first().filter(|next| next.priority < CODE_PRIORITY) else {
            return pending().await;
        };
        let mut wakeups = fanfare.store.wakeups(Topic::Messages);
        let overtaken = async {
            while !outbox
                .queued(1)
                .await
                .is_ok_and(|first| first.iter().any(|it| it.priority > next.priority))
            {
                wakeups.wait(fanfare.config.dispatch.poll_interval).await;
            }
        };
        timeout(FRESH, overtaken).await.ok();
    }

    async fn claim(
        &mut self,
        devices: usize,
        requests: usize,
    ) -> anyhow::Result<Option<Claimed<MessageSink>>> {
        self.next.truncate(devices.min(requests));
        let sink = MessageSink { shared: self.shared.clone(), claim: rand::random() };
        let began = Instant::now();
        let claimed =
            self.shared.recorder.ask((sink.claim, mem::take(&mut self.next))).await.unwrap_or_default();
        let mut requests = Requests::new(self.shared.lane.provider.tokens_per_request(), claimed.len());
        for Ready { message, delivery, token, payload } in claimed {
            requests.push((message, delivery), token.into(), payload);
        }
        Ok(Some(Claimed { requests, sink, commit_took: began.elapsed() }))
    }
}

impl OutcomeSink for MessageSink {
    type Item = Item;

    fn delivery((_, delivery): &Item) -> &PendingDelivery {
        delivery
    }

    fn record(&self, items: &[Item], disposition: Disposition, answer: &Answer) {
        let Shared { outbox: Outbox { fanfare, .. }, recorder, .. } = &*self.shared;
        let now = fanfare.store.now();
        let retry_delay = fanfare.config.dispatch.retry_delay;
        for (position, &(message, delivery)) in items.iter().enumerate() {
            let (disposition, delay) = match disposition.at(position, answer) {
                // One message can settle no doubt. Its sender learns of the failure, and the token stays.
                Disposition::Doubt(_) => (Disposition::Fail, retry_delay),
                Disposition::Hold => (Disposition::Hold, retry_delay),
                other => (other, other.delay(answer, retry_delay)),
            };
            let (delivery, state) = disposition.apply(delivery);
            recorder.note(MessageOutcome {
                request_id: answer.request_id.clone(),
                dead_since: (disposition == Disposition::Retire)
                    .then(|| answer.dead_since_ms.map_or(now, Time)),
                ..MessageOutcome::new(message, delivery, self.claim, state, &answer.reason, now + delay)
            });
        }
    }

    async fn close(self) {}
}
