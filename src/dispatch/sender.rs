//! Takes one leased share through its lane: permit, claim, write, until it is done or has to stop.
//!
//! The claim is on disk before any of its requests is written. That order is the whole of the promise
//! that nobody gets a campaign twice.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use bytes::Bytes;
use fanfare_providers::Message;
use tokio::task::JoinSet;
use tracing::warn;

use super::{
    feed::Feed,
    flight::{Flight, Unfinished},
    lane::{Denied, Grant, Place},
    recorder::{Note, Request},
};
use crate::{
    campaign::{
        Fate, Stage,
        delivery::Outcome,
        share::{Claim, Entry, Share},
    },
    jobs::Lease,
};

/// For how long a look-up is trusted to say that a device is active and still its number's.
const FRESH: Duration = Duration::from_secs(2);

const GONE: &str = "the device was retired or changed number before it was sent to";

pub struct Sender {
    feed: Arc<Feed>,
    lease: Lease,
    share: Share,
    claimed: usize,
    /// For the entries from `claimed` on, as far as they have been looked up. `None` is a device that is gone.
    tokens: VecDeque<Option<Bytes>>,
    looked_up: Instant,
    /// Devices that the campaign's own rate has allowed and the lane has not yet.
    credit: usize,
    flights: JoinSet<Unfinished>,
}

impl Sender {
    /// `tokens` are those of the share's entries, or none if they are still to be looked up.
    pub fn new(feed: &Arc<Feed>, lease: Lease, share: Share, tokens: Vec<Bytes>) -> Self {
        feed.loaded.fetch_add(1, Relaxed);
        let (tokens, looked_up) = (tokens.into_iter().map(Some).collect(), Instant::now());
        Self {
            feed: feed.clone(),
            lease,
            share,
            claimed: 0,
            tokens,
            looked_up,
            credit: 0,
            flights: JoinSet::new(),
        }
    }

    /// Drops `until_written` once its last message is on the wire, however long the answers take.
    pub async fn run(mut self, until_written: impl Sized) {
        let feed = self.feed.clone();
        if let Err(error) = self.write_all(&feed).await {
            warn!(campaign = self.share.campaign, "a share is left for later: {error:#}");
        }
        let Self {
            lease,
            share: Share { campaign, provider, entries, mut retry_at },
            claimed,
            tokens,
            flights,
            ..
        } = self;
        let mut rest = entries[claimed..].to_vec();
        drop((entries, tokens, until_written));
        feed.loaded.fetch_sub(1, Relaxed);
        feed.run.changed.notify_one();

        for unfinished in flights.join_all().await {
            rest.extend(unfinished.entries);
            retry_at = retry_at.max(unfinished.retry_at);
        }
        feed.run
            .recorder
            .ask(Request::PutBack(lease.id, Share::new(campaign, provider, rest, retry_at)))
            .await;
        feed.run.changed.notify_one();
    }

    async fn write_all(&mut self, feed: &Feed) -> anyhow::Result<()> {
        // Done early, so that the lane does not wait for it.
        self.look_up(1).await?;
        let Some(_order) = feed.stop.run_until_cancelled(feed.order.lock()).await else { return Ok(()) };
        let message = Message { sent_at: feed.run.fanfare.store.now().into(), ..feed.run.message.clone() };
        let payload =
            feed.lane.settings.payload(&message).inspect_err(|error| feed.hold(&error.to_string()))?;

        let mut place = None;
        while self.claimed < self.share.due() {
            let grant = match feed.stop.run_until_cancelled(self.admit(feed, &mut place)).await {
                Some(Ok(grant)) => grant,
                Some(Err(Denied::Misconfigured(reason))) => {
                    feed.hold(&reason);
                    break;
                }
                Some(Err(Denied::Closed)) | None => break,
            };
            // From here to the write nothing may be cancelled, or a claim would go unsent.
            let Some(claimed) = self.claim(grant.room.devices).await? else { break };
            self.flights.spawn(Flight::take_off(&self.feed, self.lease.id, grant, &payload, claimed));
        }
        Ok(())
    }

    async fn admit<'a>(
        &mut self,
        feed: &'a Feed,
        place: &mut Option<Place<'a>>,
    ) -> Result<Grant<'a>, Denied> {
        let (run, lane) = (&feed.run, &feed.lane);
        let mut wanted = self.share.due() - self.claimed;
        if let Some(rate) = run.own_rate() {
            if self.credit == 0 {
                // A campaign that is holding itself back must not hold up those of lower priority.
                *place = None;
                let claim_size = lane.claim_size(rate);
                let permits =
                    async { run.limiter.lock().await.take(wanted.min(claim_size), claim_size, rate).await };
                run.stopwatch.time(Stage::WaitForRate, permits).await;
                self.credit = wanted.min(claim_size);
            }
            wanted = self.credit;
        }
        let grant =
            lane.admit(place.get_or_insert_with(|| lane.join(run.priority)), wanted, &run.stopwatch).await?;
        self.credit = self.credit.saturating_sub(grant.room.devices);
        Ok(grant)
    }

    /// Commits a claim on the next entries, and returns those that still have a device, with their tokens.
    async fn claim(&mut self, count: usize) -> anyhow::Result<Option<(Vec<Entry>, Vec<Bytes>)>> {
        self.look_up(count).await?;
        let (run, began) = (&self.feed.run, Instant::now());
        let claim = Claim { entries: self.claimed + count, version: run.campaign.status.version };
        if !run.recorder.ask(Request::Claim(self.lease.id, claim)).await {
            return Ok(None);
        }
        self.feed.lane.claimed(began.elapsed());

        let (mut entries, mut tokens) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (&entry, token) in self.share.entries[self.claimed..].iter().zip(self.tokens.drain(..count)) {
            match token {
                Some(token) => {
                    entries.push(entry);
                    tokens.push(token);
                }
                None => {
                    let state = if entry.attempts == 0 { Fate::NoDevice } else { Fate::Failed };
                    let gone = Outcome::new(state, Some(GONE), claim.version, run.fanfare.store.now());
                    let gone =
                        Outcome { provider: Some(self.share.provider), lease: self.lease.id.attempt, ..gone };
                    run.recorder.note(Note {
                        lease: self.lease.id,
                        delivery: entry.delivery(gone),
                        is_dead: false,
                    });
                }
            }
        }
        self.claimed = claim.entries;
        Ok(Some((entries, tokens)))
    }

    /// Makes sure of fresh tokens for the next `count` entries, and for as many more as will stay fresh.
    async fn look_up(&mut self, count: usize) -> anyhow::Result<()> {
        if self.tokens.len() >= count && self.looked_up.elapsed() < FRESH {
            return Ok(());
        }
        let run = &self.feed.run;
        let rate = self.feed.lane.rate().min(run.own_rate().unwrap_or(f64::INFINITY));
        let ahead = &self.share.entries[self.claimed..self.share.due()];
        let ahead = &ahead[..ahead.len().min(count + (rate * FRESH.as_secs_f64()) as usize)];

        let mut numbers: Vec<_> = ahead.iter().map(|entry| entry.msisdn).collect();
        numbers.dedup();
        let targets = run.look_up(&numbers).await?;
        let token = |entry: &Entry| {
            let found = targets
                .binary_search_by_key(&(entry.msisdn, entry.device), |target| (target.msisdn, target.device));
            found.ok().map(|index| targets[index].token.clone())
        };
        (self.tokens, self.looked_up) = (ahead.iter().map(token).collect(), Instant::now());
        Ok(())
    }
}
