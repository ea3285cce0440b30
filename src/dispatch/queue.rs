//! A leased share's entries that have not been claimed yet, with what is needed to send them.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use bytes::Bytes;
use fanfare_providers::Payload;

use super::{feed::Feed, text::Text};
use crate::{
    Msisdn,
    campaign::{
        Fate,
        share::{Entry, Share},
    },
};

/// For how long a look-up is trusted to say that a device is active and still its number's.
const FRESH: Duration = Duration::from_secs(2);

pub const GONE: &str = "the device was retired or changed number before it was sent to";

pub struct Queue {
    pub share: Share,
    pub claimed: usize,
    /// For the entries from `claimed` on, as far as they have been looked up. `None` is a device that is gone.
    tokens: VecDeque<Option<Bytes>>,
    looked_up: Instant,
}

/// An entry with its token and payload, or with why it ends unsent.
pub type Parcel = (Entry, Result<(Bytes, Payload), (Fate, Cow<'static, str>)>);

impl Queue {
    /// `tokens` are those of the share's entries, or none if they are still to be looked up.
    pub fn new(share: Share, tokens: Vec<Bytes>) -> Self {
        Self { share, claimed: 0, tokens: tokens.into_iter().map(Some).collect(), looked_up: Instant::now() }
    }

    /// The entries that are still to be claimed in this pass.
    pub fn ahead(&self) -> &[Entry] {
        &self.share.entries[self.claimed..self.share.due()]
    }

    /// How many devices a request may carry, and for how many of the next entries that holds.
    pub fn per_request(&self) -> (usize, usize) {
        let is_alone = self.ahead().first().is_some_and(Entry::goes_alone);
        let alike = self.ahead().partition_point(|entry| entry.goes_alone() == is_alone);
        (if is_alone { 1 } else { self.share.provider.tokens_per_request() }, alike)
    }

    /// Makes sure of fresh tokens for the next `count` entries, and for as many more as will stay fresh.
    pub async fn look_up(&mut self, feed: &Feed, count: usize) -> anyhow::Result<()> {
        if self.tokens.len() >= count && self.looked_up.elapsed() < FRESH {
            return Ok(());
        }
        let rate = feed.lane.rate().min(feed.run.own_rate(feed.lane.provider).unwrap_or(f64::INFINITY));
        let ahead = &self.ahead()[..self.ahead().len().min(count + (rate * FRESH.as_secs_f64()) as usize)];
        let targets = feed.run.look_up(&numbers(ahead)).await?;
        let token = |entry: &Entry| {
            let found = targets
                .binary_search_by_key(&(entry.msisdn, entry.device), |target| (target.msisdn, target.device));
            found.ok().map(|index| targets[index].token.clone())
        };
        (self.tokens, self.looked_up) = (ahead.iter().map(token).collect(), Instant::now());
        Ok(())
    }

    /// Takes up to `count` entries that have been looked up: as many as `requests` can carry, with those
    /// that say the same side by side.
    pub fn take(&mut self, text: &Text, count: usize, requests: usize, per_request: usize) -> Vec<Parcel> {
        let (mut parcels, mut used) = (Vec::with_capacity(count), 0);
        // A claim is no larger than a batch, so one text never needs a second request.
        let mut batches = HashMap::new();
        for (&entry, token) in self.share.entries[self.claimed..].iter().zip(&self.tokens).take(count) {
            let parcel = match token {
                Some(token) => text
                    .payload(entry.msisdn)
                    .map(|payload| (token.clone(), payload))
                    .map_err(|reason| (Fate::Failed, reason.into())),
                None => Err((if entry.attempts == 0 { Fate::NoDevice } else { Fate::Failed }, GONE.into())),
            };
            let request = match &parcel {
                Ok((_, payload)) if per_request > 1 => *batches.entry(payload.clone()).or_insert(used),
                Ok(_) => used,
                Err(_) => 0,
            };
            if parcel.is_ok() && request == used {
                if used == requests {
                    break;
                }
                used += 1;
            }
            parcels.push((request, (entry, parcel)));
        }
        self.tokens.drain(..parcels.len());
        if batches.len() > 1 {
            parcels.sort_by_key(|(request, _)| *request);
        }
        parcels.into_iter().map(|(_, parcel)| parcel).collect()
    }
}

pub fn numbers(entries: &[Entry]) -> Vec<Msisdn> {
    entries.chunk_by(|a, b| a.msisdn == b.msisdn).map(|siblings| siblings[0].msisdn).collect()
}
