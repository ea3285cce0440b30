//! The requests of one claim, from the wire to their outcomes.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fanfare_providers::{Answer, Doubt, Payload, Verdict};
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;

use super::{
    feed::Feed,
    lane::{Grant, Room},
    recorder::{Note, Request},
};
use crate::{
    Time,
    campaign::{Fate, Stage, delivery::Outcome, share::Entry},
    jobs::LeaseId,
    one_off,
};

/// Gateway errors are outages, and free. But a device that keeps drawing them alone must end some day.
const FREE_BOUNCES: u8 = 3;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

pub struct Flight {
    feed: Arc<Feed>,
    lease: LeaseId,
    written: Instant,
    written_at: Time,
    unfinished: Mutex<Unfinished>,
    /// Refusals that await a ruling.
    doubted: Mutex<Vec<(Entry, Doubt, Outcome)>>,
}

/// What goes back into the share.
#[derive(Default)]
pub struct Unfinished {
    pub entries: Vec<Entry>,
    pub retry_at: Time,
}

/// What an answer does to one delivery.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Accept,
    Fail,
    Retire,
    Unconfirm,
    /// It is not the device's doing, and costs it nothing.
    Return,
    /// A passing failure, of which a delivery survives one.
    Strike,
    Bounce,
}

impl Flight {
    /// Writes the requests, for entries whose claim is on disk. The future lands them.
    pub fn take_off(
        feed: &Arc<Feed>,
        lease: LeaseId,
        mut grant: Grant,
        payload: &Payload,
        (entries, tokens): (Vec<Entry>, Vec<Bytes>),
    ) -> impl Future<Output = Unfinished> + use<> {
        let per_request = feed.lane.provider.tokens_per_request();
        let flight = Self {
            feed: feed.clone(),
            lease,
            written: Instant::now(),
            written_at: feed.run.fanfare.store.now(),
            unfinished: Mutex::default(),
            doubted: Mutex::default(),
        };
        let write = |tokens: &[Bytes]| (grant.slots.send(payload, tokens), grant.room.split(tokens.len()));
        let requests: Vec<_> = tokens.chunks(per_request).map(write).collect();
        async move {
            let named = entries.chunks(per_request).zip(tokens.chunks(per_request));
            let landings = requests
                .into_iter()
                .zip(named)
                .map(|((request, room), (entries, tokens))| flight.land(request, room, entries, tokens));
            let landed = FuturesUnordered::from_iter(landings).count();
            flight.feed.run.stopwatch.time(Stage::Provider, landed).await;
            flight.settle_doubts().await;
            flight.unfinished.into_inner()
        }
    }

    /// The request keeps its `_room` until its failure is understood, so that a provider that swallows
    /// requests is given one window of them and no more.
    async fn land(&self, request: BoxFuture<'_, Answer>, _room: Room, entries: &[Entry], tokens: &[Bytes]) {
        let answer = one_off::within(self.feed.run.fanfare.config.dispatch.request_timeout, request).await;
        self.feed.lane.observe(&answer, tokens, self.written);
        // Boxed, to keep the future of the usual request small.
        let is_provider_sound = || Box::pin(self.feed.is_provider_sound(self.written));
        let step = match answer.verdict {
            Verdict::Accepted | Verdict::Partial { .. } => {
                self.feed.accepted();
                Step::Accept
            }
            Verdict::Dead => Step::Retire,
            Verdict::Refused => Step::Fail,
            Verdict::Doubtful(doubt) if self.feed.is_trusted(doubt) => confirmed(doubt),
            Verdict::DeviceBusy { .. } => Step::Strike,
            Verdict::Error { .. } if is_provider_sound().await => Step::Strike,
            Verdict::Outage { .. } if is_provider_sound().await => Step::Bounce,
            Verdict::Unknown => Step::Unconfirm,
            Verdict::Misconfigured => {
                self.feed.hold(&answer.reason);
                Step::Return
            }
            _ => Step::Return,
        };
        self.record(step, &answer, entries);
        if step == Step::Unconfirm {
            is_provider_sound().await;
        }
    }

    fn record(&self, step: Step, answer: &Answer, entries: &[Entry]) {
        let reason = Some(&*answer.reason).filter(|reason| !reason.is_empty());
        let outcome = Outcome {
            provider: Some(self.feed.lane.provider),
            lease: self.lease.attempt,
            request_id: answer.request_id.as_deref().map(Into::into),
            ..Outcome::new(Fate::Waiting, reason, self.feed.run.campaign.status.version, self.written_at)
        };
        for (position, &entry) in entries.iter().enumerate() {
            let step = match &answer.verdict {
                Verdict::Partial { dead } if dead.binary_search(&position).is_ok() => Step::Retire,
                _ => step,
            };
            let Some(entry) = self.note(entry, step, &outcome) else { continue };
            match answer.verdict {
                Verdict::Doubtful(doubt) => self.doubted.lock().push((entry, doubt, outcome.clone())),
                _ => self.send_again(entry, (step != Step::Return).then(|| self.retry_at(answer))),
            }
        }
    }

    /// Has the outcome stored, and returns the entry if it is still waiting.
    fn note(&self, entry: Entry, step: Step, outcome: &Outcome) -> Option<Entry> {
        let (entry, state) = step.apply(entry);
        let mut delivery = entry.delivery(Outcome { state, ..outcome.clone() });
        delivery.outcome.reason.take_if(|_| state == Fate::Accepted);
        self.feed.run.recorder.note(Note { lease: self.lease, delivery, is_dead: step == Step::Retire });
        (state == Fate::Waiting).then_some(entry)
    }

    fn send_again(&self, entry: Entry, not_before: Option<Time>) {
        let mut unfinished = self.unfinished.lock();
        unfinished.entries.push(entry);
        unfinished.retry_at = unfinished.retry_at.max(not_before.unwrap_or_default());
    }

    fn retry_at(&self, answer: &Answer) -> Time {
        let fanfare = &self.feed.run.fanfare;
        let asked = match answer.verdict {
            Verdict::Error { retry_after }
            | Verdict::DeviceBusy { retry_after }
            | Verdict::Outage { retry_after } => retry_after,
            _ => None,
        };
        fanfare.store.now()
            + fanfare.config.dispatch.retry_delay.max(asked.unwrap_or_default().min(LONGEST_RETRY_AFTER))
    }

    /// Doubted refusals are stored as waiting first, so a crash or a hold spends nothing.
    async fn settle_doubts(&self) {
        let doubted = mem::take(&mut *self.doubted.lock());
        if !doubted.is_empty() {
            // One batch must not hold two outcomes of one delivery.
            self.feed.run.recorder.ask(Request::Flush).await;
        }
        for (entry, doubt, outcome) in doubted {
            if self.feed.rule_on(doubt, outcome.reason.as_deref().unwrap_or_default()).await {
                self.note(entry, confirmed(doubt), &outcome);
            } else {
                self.send_again(entry, None);
            }
        }
    }
}

fn confirmed(doubt: Doubt) -> Step {
    match doubt {
        Doubt::Dead => Step::Retire,
        Doubt::Refused => Step::Fail,
    }
}

impl Step {
    fn apply(self, entry: Entry) -> (Entry, Fate) {
        match self {
            Self::Accept => (entry.attempted(), Fate::Accepted),
            Self::Fail | Self::Retire => (entry.attempted(), Fate::Failed),
            Self::Unconfirm => (entry.attempted(), Fate::Unconfirmed),
            Self::Return => (entry, Fate::Waiting),
            Self::Bounce if entry.bounces < FREE_BOUNCES => {
                (Entry { bounces: entry.bounces + 1, ..entry }, Fate::Waiting)
            }
            Self::Strike | Self::Bounce if entry.failed_once => (entry.attempted(), Fate::Failed),
            Self::Strike | Self::Bounce => (Entry { failed_once: true, ..entry.attempted() }, Fate::Waiting),
        }
    }
}
