//! A leased batch's entries that have not been claimed yet, with what is needed to send them.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
    time::Instant,
};

use bytes::Bytes;
use fanfare_providers::Payload;

use super::lane_run::LaneRun;
use crate::{
    campaign::BatchText,
    model::{Batch, DeliveryState, GONE, PendingDelivery, numbers_of},
    send::pipeline::FRESH,
};

pub struct Unclaimed {
    pub batch: Batch,
    pub claimed: usize,
    /// For the entries from `claimed` on, as far as they have been looked up. `None` is a device that is gone.
    tokens: VecDeque<Option<Bytes>>,
    looked_up: Instant,
}

/// An entry with its token and payload, or with why it ends unsent.
pub type Prepared = (PendingDelivery, Result<(Bytes, Payload), (DeliveryState, Cow<'static, str>)>);

impl Unclaimed {
    /// `tokens` are those of the batch's entries, or none if they are still to be looked up.
    pub fn new(batch: Batch, tokens: Vec<Bytes>) -> Self {
        Self { batch, claimed: 0, tokens: tokens.into_iter().map(Some).collect(), looked_up: Instant::now() }
    }

    /// The entries that are still to be claimed in this pass.
    pub fn ahead(&self) -> &[PendingDelivery] {
        &self.batch.entries[self.claimed..self.batch.due()]
    }

    /// How many devices a request may carry, and for how many of the next entries that holds.
    pub fn per_request(&self) -> (usize, usize) {
        let is_alone = self.ahead().first().is_some_and(PendingDelivery::goes_alone);
        let alike = self.ahead().partition_point(|entry| entry.goes_alone() == is_alone);
        (if is_alone { 1 } else { self.batch.provider.tokens_per_request() }, alike)
    }

    /// Makes sure of fresh tokens for the next `count` entries, and for as many more as will stay fresh.
    pub async fn look_up(&mut self, lane_run: &LaneRun, count: usize) -> anyhow::Result<()> {
        if self.tokens.len() >= count && self.looked_up.elapsed() < FRESH {
            return Ok(());
        }
        let rate =
            lane_run.lane.rate().min(lane_run.run.own_rate(lane_run.lane.provider).unwrap_or(f64::INFINITY));
        let ahead = &self.ahead()[..self.ahead().len().min(count + (rate * FRESH.as_secs_f64()) as usize)];
        let targets = lane_run.run.look_up(&numbers_of(ahead)).await?;
        let token = |entry: &PendingDelivery| {
            let found = targets
                .binary_search_by_key(&(entry.msisdn, entry.device), |target| (target.msisdn, target.device));
            found.ok().map(|index| targets[index].token.clone())
        };
        self.tokens = ahead.iter().map(token).collect();
        self.looked_up = Instant::now();
        Ok(())
    }

    /// Takes up to `count` entries that have been looked up: as many as `requests` can carry, with those
    /// that say the same side by side.
    pub fn take(
        &mut self,
        text: &BatchText,
        count: usize,
        requests: usize,
        per_request: usize,
    ) -> Vec<Prepared> {
        let mut taken = Vec::with_capacity(count);
        let mut used = 0;
        // A claim is no larger than the largest request, so one text never needs a second request.
        let mut by_payload = HashMap::new();
        for (&entry, token) in self.batch.entries[self.claimed..].iter().zip(&self.tokens).take(count) {
            let prepared = match token {
                Some(token) => text
                    .payload(entry.msisdn)
                    .map(|payload| (token.clone(), payload))
                    .map_err(|reason| (DeliveryState::Failed, reason.into())),
                None => Err((
                    if entry.attempts == 0 { DeliveryState::NoDevice } else { DeliveryState::Failed },
                    GONE.into(),
                )),
            };
            let request = match &prepared {
                Ok((_, payload)) if per_request > 1 => *by_payload.entry(payload.clone()).or_insert(used),
                Ok(_) => used,
                Err(_) => 0,
            };
            if prepared.is_ok() && request == used {
                if used == requests {
                    break;
                }
                used += 1;
            }
            taken.push((request, (entry, prepared)));
        }
        self.tokens.drain(..taken.len());
        if by_payload.len() > 1 {
            taken.sort_by_key(|(request, _)| *request);
        }
        taken.into_iter().map(|(_, prepared)| prepared).collect()
    }
}
