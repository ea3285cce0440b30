//! Where a campaign's answers go: outcomes to the recorder, and what is still waiting back into the batch.

use std::{mem, sync::Arc};

use fanfare_providers::{Answer, Doubt};
use parking_lot::Mutex;

use super::lane_run::LaneRun;
use crate::{
    Time,
    campaign::answers::{PendingOutcome, Token},
    jobs::LeaseId,
    model::{Delivery, DeliveryState, Outcome, PendingDelivery, Wait},
    send::{disposition::Disposition, pipeline::OutcomeSink},
};

pub struct BatchSink {
    lane_run: Arc<LaneRun>,
    lease: LeaseId,
    is_resend: bool,
    at: Time,
    unfinished: Arc<Mutex<Unfinished>>,
    /// Refusals that await a ruling, with what each comes to if the set-up is right.
    doubted: Mutex<Vec<(PendingDelivery, Doubt, Disposition, Outcome)>>,
}

/// What goes back into the batch.
#[derive(Default)]
pub struct Unfinished {
    pub deliveries: Vec<PendingDelivery>,
    pub wait: Wait,
}

impl BatchSink {
    pub fn new(
        lane_run: &Arc<LaneRun>,
        lease: LeaseId,
        is_resend: bool,
        unfinished: &Arc<Mutex<Unfinished>>,
    ) -> Self {
        let at = lane_run.run.fanfare.store.now();
        Self {
            lane_run: lane_run.clone(),
            lease,
            is_resend,
            at,
            unfinished: unfinished.clone(),
            doubted: Mutex::default(),
        }
    }

    /// Ends a delivery without a request.
    pub fn skip(&self, pending: PendingDelivery, state: DeliveryState, reason: &str) {
        self.store(pending.delivery(self.outcome(state, Some(reason))), Token::Good);
    }

    fn outcome(&self, state: DeliveryState, reason: Option<&str>) -> Outcome {
        let outcome = Outcome::new(state, reason, self.lane_run.run.campaign.status.version, self.at);
        Outcome { provider: Some(self.lane_run.lane.provider), lease: self.lease.attempt, ..outcome }
    }

    /// Has the outcome stored, and returns the delivery if it is still waiting.
    fn note(
        &self,
        pending: PendingDelivery,
        disposition: Disposition,
        outcome: &Outcome,
        dead_since: Option<Time>,
    ) -> Option<PendingDelivery> {
        let (pending, state) = disposition.apply(pending);
        let mut delivery = pending.delivery(Outcome { state, ..outcome.clone() });
        delivery.outcome.reason.take_if(|_| state == DeliveryState::Accepted);
        let token = match disposition {
            Disposition::Retire => Token::Dead { since: dead_since },
            Disposition::Suspect if self.lane_run.is_waived => Token::Dead { since: None },
            Disposition::Suspect => Token::Suspect(self.lane_run.fingerprint.clone()),
            _ => Token::Good,
        };
        self.store(delivery, token);
        (state == DeliveryState::Waiting).then_some(pending)
    }

    fn store(&self, delivery: Delivery, token: Token) {
        self.lane_run.run.recorder.note(PendingOutcome {
            lease: self.lease,
            is_resend: self.is_resend,
            delivery,
            token,
        });
    }
}

impl OutcomeSink for BatchSink {
    type Item = PendingDelivery;

    fn delivery(item: &PendingDelivery) -> &PendingDelivery {
        item
    }

    fn record(&self, deliveries: &[PendingDelivery], mut disposition: Disposition, answer: &Answer) {
        match disposition {
            Disposition::Accept => self.lane_run.accepted(),
            Disposition::Hold => self.lane_run.hold(&answer.reason),
            Disposition::Doubt(doubt) => {
                self.lane_run.refused(doubt);
                if self.lane_run.is_trusted(doubt) {
                    disposition = Disposition::beyond(doubt, deliveries.len());
                }
            }
            _ => {}
        }
        let reason = Some(&*answer.reason).filter(|reason| !reason.is_empty());
        let outcome =
            Outcome { request_id: answer.request_id.clone(), ..self.outcome(DeliveryState::Waiting, reason) };
        let dead_since = answer.dead_since_ms.map(Time);
        for (position, &pending) in deliveries.iter().enumerate() {
            let Some(pending) = self.note(pending, disposition.at(position, answer), &outcome, dead_since)
            else {
                continue;
            };
            if let Disposition::Doubt(doubt) = disposition {
                let beyond = Disposition::beyond(doubt, deliveries.len());
                self.doubted.lock().push((pending, doubt, beyond, outcome.clone()));
                continue;
            }
            let fanfare = &self.lane_run.run.fanfare;
            let mut unfinished = self.unfinished.lock();
            let delay = disposition.delay(answer, fanfare.config.dispatch.retry_delay);
            unfinished.wait = unfinished.wait.and(Wait::starting(fanfare.store.now(), delay));
            unfinished.deliveries.push(pending);
        }
    }

    /// Waits for a ruling on the doubted refusals. They have been stored as waiting, so a crash or a hold
    /// spends nothing.
    async fn close(self) {
        let doubted = mem::take(&mut *self.doubted.lock());
        if !doubted.is_empty() {
            // One commit must not hold two outcomes of one delivery.
            self.lane_run.run.recorder.flush().await;
        }
        for (pending, doubt, disposition, outcome) in doubted {
            let is_trusted =
                self.lane_run.rule_on(doubt, outcome.reason.as_deref().unwrap_or_default()).await;
            let waiting =
                if is_trusted { self.note(pending, disposition, &outcome, None) } else { Some(pending) };
            self.unfinished.lock().deliveries.extend(waiting);
        }
    }
}
