//! Takes one leased share through its lane: permit, claim, write, until it is done or has to stop.
//!
//! The claim is on disk before any of its requests is written. That order is the whole of the promise
//! that nobody gets a campaign twice.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use bytes::Bytes;
use tokio::task::JoinSet;
use tracing::warn;

use super::{
    claim::{Claimed, Unfinished},
    feed::Feed,
    flight::{Load, take_off},
    lane::{Denied, Grant, Place},
    queue::Queue,
    recorder::Request,
    text::Text,
};
use crate::{
    campaign::{
        Fate, Stage,
        share::{Claim, Share, Wait},
    },
    jobs::Lease,
};

pub struct Sender {
    feed: Arc<Feed>,
    lease: Lease,
    queue: Queue,
    /// Devices that the campaign's own rate has allowed and the lane has not yet.
    credit: usize,
    flights: JoinSet<Unfinished>,
}

impl Sender {
    pub fn new(feed: &Arc<Feed>, lease: Lease, share: Share, tokens: Vec<Bytes>) -> Self {
        feed.loaded.fetch_add(1, Relaxed);
        feed.run.weigh(share.provider, share.due());
        Self {
            feed: feed.clone(),
            lease,
            queue: Queue::new(share, tokens),
            credit: 0,
            flights: JoinSet::new(),
        }
    }

    /// Drops `until_written` once its last message is on the wire, however long the answers take.
    pub async fn run(mut self, until_written: impl Sized) {
        let feed = self.feed.clone();
        if let Err(error) = self.write_all(&feed).await {
            warn!(campaign = feed.run.campaign.id, "a share is left for later: {error:#}");
        }
        let Self { lease, queue, flights, .. } = self;
        let mut rest = queue.share.entries[queue.claimed..].to_vec();
        let emptied = queue.share.with(Vec::new(), Wait::default());
        drop((queue, until_written));
        if feed.loaded.fetch_sub(1, Relaxed) == 1 {
            feed.run.weigh(feed.lane.provider, 0);
        }
        feed.run.changed.notify_one();

        let mut wait = Wait::default();
        for unfinished in flights.join_all().await {
            rest.extend(unfinished.entries);
            wait = wait.and(unfinished.wait);
        }
        let rest = emptied.with(rest, wait);
        feed.run.recorder.ask(Request::PutBack(lease.id, rest)).await;
        feed.run.changed.notify_one();
    }

    async fn write_all(&mut self, feed: &Feed) -> anyhow::Result<()> {
        // Done while the share before this one is sending, so that the lane does not wait for it.
        self.queue.look_up(feed, 1).await?;
        let mut text = Text::load(feed, self.queue.ahead()).await?;
        let Some(_order) = feed.stop.run_until_cancelled(feed.order.lock()).await else { return Ok(()) };

        let mut place = None;
        while !self.queue.ahead().is_empty() {
            match feed.stop.run_until_cancelled(self.admit(feed, &mut place, &text)).await {
                // From here to the write nothing may be cancelled, or a claim would go unsent.
                Some(Ok(grant)) => {
                    if !self.claim_and_write(grant, &mut text).await? {
                        break;
                    }
                }
                Some(Err(Denied::Misconfigured(reason))) => feed.hold(&reason),
                Some(Err(Denied::Closed)) | None => break,
            }
        }
        Ok(())
    }

    async fn admit<'a>(
        &mut self,
        feed: &'a Feed,
        place: &mut Option<Place<'a>>,
        text: &Text,
    ) -> Result<Grant<'a>, Denied> {
        let (run, lane) = (&feed.run, &feed.lane);
        let (per_request, mut wanted) = self.queue.per_request();
        if let Some(rate) = run.own_rate(lane.provider) {
            if self.credit == 0 {
                // A campaign that is holding itself back must not hold up those of lower priority.
                *place = None;
                let (claim_size, _timer) = (lane.claim_size(rate), run.stopwatch.start(Stage::WaitForRate));
                feed.limiter.lock().await.take(wanted.min(claim_size), claim_size, rate).await;
                self.credit = wanted.min(claim_size);
            }
            wanted = wanted.min(self.credit);
        }
        let place = place.get_or_insert_with(|| lane.join(run.kind.priority.into()));
        lane.admit(place, wanted, per_request > 1 && !text.is_personal(), &run.stopwatch).await
    }

    /// Returns `false` if the claim was refused.
    async fn claim_and_write(&mut self, grant: Grant<'_>, text: &mut Text) -> anyhow::Result<bool> {
        let (feed, run) = (&self.feed, self.feed.run.clone());
        self.queue.look_up(feed, grant.room.devices).await?;
        text.refresh(feed)?;
        let (per_request, _) = self.queue.per_request();
        let parcels = self.queue.take(text, grant.room.devices, grant.slots.remaining(), per_request);

        let claim =
            Claim { entries: self.queue.claimed + parcels.len(), version: run.campaign.status.version };
        let numbers =
            parcels.iter().filter(|(_, parcel)| parcel.is_ok()).map(|(entry, _)| entry.msisdn).collect();
        let began = Instant::now();
        let Some(suppressed) = run.recorder.ask(Request::Claim(self.lease.id, claim, numbers)).await else {
            return Ok(false);
        };
        feed.lane.claimed(parcels.len(), began.elapsed());
        self.queue.claimed = claim.entries;

        let (claimed, mut load) = (
            Claimed::new(feed, self.lease.id, self.queue.share.is_resend),
            Load::new(per_request, parcels.len()),
        );
        for (entry, parcel) in parcels {
            match (suppressed.get(&entry.msisdn), parcel) {
                (Some(reason), _) => claimed.skip(entry, Fate::Suppressed, reason),
                (None, Err((state, reason))) => claimed.skip(entry, state, &reason),
                (None, Ok((token, payload))) => {
                    load.push(entry, token, payload);
                    self.credit = self.credit.saturating_sub(1);
                }
            }
        }
        let landed = take_off(grant, load, claimed);
        self.flights.spawn(async move { run.stopwatch.time(Stage::Provider, landed).await.close().await });
        Ok(true)
    }
}
