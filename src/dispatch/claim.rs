//! The account that a campaign keeps of one claim: outcomes for the recorder, and what goes back into
//! the share.

use std::{mem, sync::Arc};

use fanfare_providers::{Answer, Doubt};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    feed::Feed,
    flight::{Account, Step},
    recorder::{Note, Request, Token},
};
use crate::{
    Time,
    campaign::{
        Fate,
        delivery::{Delivery, Outcome},
        share::{Entry, Wait},
    },
    jobs::LeaseId,
};

pub struct Claimed {
    feed: Arc<Feed>,
    lease: LeaseId,
    is_resend: bool,
    at: Time,
    unfinished: Mutex<Unfinished>,
    /// Refusals that await a ruling, with what each comes to if the set-up is right.
    doubted: Mutex<Vec<(Entry, Doubt, Step, Outcome)>>,
}

/// What goes back into the share.
#[derive(Default)]
pub struct Unfinished {
    pub entries: Vec<Entry>,
    pub wait: Wait,
}

impl Claimed {
    pub fn new(feed: &Arc<Feed>, lease: LeaseId, is_resend: bool) -> Self {
        let at = feed.run.fanfare.store.now();
        Self {
            feed: feed.clone(),
            lease,
            is_resend,
            at,
            unfinished: Mutex::default(),
            doubted: Mutex::default(),
        }
    }

    /// Ends a delivery without a request.
    pub fn skip(&self, entry: Entry, state: Fate, reason: &str) {
        self.store(entry.delivery(self.outcome(state, Some(reason))), Token::Good);
    }

    /// Waits for a ruling on the doubted refusals. They have been stored as waiting, so a crash or a hold
    /// spends nothing.
    pub async fn close(self) -> Unfinished {
        let doubted = mem::take(&mut *self.doubted.lock());
        if !doubted.is_empty() {
            // One batch must not hold two outcomes of one delivery.
            self.feed.run.recorder.ask(Request::Flush).await;
        }
        for (entry, doubt, step, outcome) in doubted {
            let is_trusted = self.feed.rule_on(doubt, outcome.reason.as_deref().unwrap_or_default()).await;
            let waiting = if is_trusted { self.note(entry, step, &outcome, None) } else { Some(entry) };
            self.unfinished.lock().entries.extend(waiting);
        }
        self.unfinished.into_inner()
    }

    fn outcome(&self, state: Fate, reason: Option<&str>) -> Outcome {
        let outcome = Outcome::new(state, reason, self.feed.run.campaign.status.version, self.at);
        Outcome { provider: Some(self.feed.lane.provider), lease: self.lease.attempt, ..outcome }
    }

    /// Has the outcome stored, and returns the entry if it is still waiting.
    fn note(&self, entry: Entry, step: Step, outcome: &Outcome, dead_since: Option<Time>) -> Option<Entry> {
        let (entry, state) = step.apply(entry);
        let mut delivery = entry.delivery(Outcome { state, ..outcome.clone() });
        delivery.outcome.reason.take_if(|_| state == Fate::Accepted);
        let token = match step {
            Step::Retire => Token::Dead { since: dead_since },
            Step::Suspect if self.feed.is_waived => Token::Dead { since: None },
            Step::Suspect => Token::Suspect(Arc::downgrade(&self.feed)),
            _ => Token::Good,
        };
        self.store(delivery, token);
        (state == Fate::Waiting).then_some(entry)
    }

    fn store(&self, delivery: Delivery, token: Token) {
        self.feed.run.recorder.note(Note { lease: self.lease, is_resend: self.is_resend, delivery, token });
    }
}

impl Account for Claimed {
    type Item = Entry;

    fn entry(item: &Entry) -> &Entry {
        item
    }

    fn stop(&self) -> &CancellationToken {
        &self.feed.stop
    }

    fn record(&self, entries: &[Entry], mut step: Step, answer: &Answer) {
        match step {
            Step::Accept => self.feed.accepted(),
            Step::Hold => self.feed.hold(&answer.reason),
            Step::Doubt(doubt) => {
                self.feed.refused(doubt);
                if self.feed.is_trusted(doubt) {
                    step = Step::beyond(doubt, entries.len());
                }
            }
            _ => {}
        }
        let reason = Some(&*answer.reason).filter(|reason| !reason.is_empty());
        let outcome =
            Outcome { request_id: answer.request_id.clone(), ..self.outcome(Fate::Waiting, reason) };
        let dead_since = answer.dead_since_ms.map(Time);
        for (position, &entry) in entries.iter().enumerate() {
            let Some(entry) = self.note(entry, step.at(position, answer), &outcome, dead_since) else {
                continue;
            };
            if let Step::Doubt(doubt) = step {
                self.doubted.lock().push((entry, doubt, Step::beyond(doubt, entries.len()), outcome.clone()));
                continue;
            }
            let (fanfare, mut unfinished) = (&self.feed.run.fanfare, self.unfinished.lock());
            let delay = step.delay(answer, fanfare.config.dispatch.retry_delay);
            unfinished.wait = unfinished.wait.and(Wait::starting(fanfare.store.now(), delay));
            unfinished.entries.push(entry);
        }
    }
}
