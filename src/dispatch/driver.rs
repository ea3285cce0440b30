//! Keeps a run's lanes supplied, a chunk to a permit, and ends the campaign when nothing is left.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use tokio::{
    sync::{Semaphore, mpsc},
    task::JoinSet,
    time::timeout,
};
use tracing::{info, warn};

use super::{
    chunk, feed::Feed, lane::Lane, recorder::Request, remaining::Remaining, run::Run, sender::Sender,
};
use crate::{
    Fanfare, Provider,
    campaign::{CampaignId, Change, Locked, State, suspects},
    webhook::{self, Event},
};

/// A chunk keeps its permit no longer, so that a slow or silent lane cannot hold up the others.
const LONGEST_PERMIT: Duration = Duration::from_secs(2);

struct Driver {
    run: Arc<Run>,
    feeds: Vec<Arc<Feed>>,
    /// The providers that the last chunk had devices for.
    in_last_chunk: Vec<Provider>,
    /// What this process last gave as the campaign's reason for waiting.
    reason: Option<String>,
}

/// Sends until the run is stopped or nothing is left, and returns when every outcome is stored.
pub async fn drive(run: Arc<Run>, lanes: Vec<Arc<Lane>>) {
    // Even after a panic, the scheduler must see that this run is over.
    let _stopped = run.stop.clone().drop_guard();
    let in_last_chunk = lanes.iter().map(|lane| lane.provider).collect();
    let feeds = match try_join_all(lanes.into_iter().map(|lane| Feed::new(&run, lane))).await {
        Ok(feeds) => feeds,
        Err(error) => return warn!(campaign = run.campaign.id, "cannot start sending: {error:#}"),
    };
    let driver =
        Driver { run: run.clone(), feeds, in_last_chunk, reason: run.campaign.status.reason.clone() };
    tokio::select! {
        never = run.recorder.write(&run) => match never {},
        () = driver.drive() => {}
    }
}

impl Driver {
    async fn drive(mut self) {
        let run = self.run.clone();
        let settings = &run.fanfare.config.dispatch;
        let permits = Arc::new(Semaphore::new(settings.chunks_in_flight.get()));
        let mut tasks = JoinSet::new();
        while let Some(Ok(permit)) = run.stop.run_until_cancelled(permits.clone().acquire_owned()).await {
            let mut senders = Vec::new();
            let has_moved = self.step(&mut senders).await.unwrap_or_else(|error| {
                warn!(campaign = run.campaign.id, "cannot take the next chunk: {error:#}");
                false
            });
            // The channel closes when the last of the chunk's senders has written everything.
            let (until_written, mut written) = mpsc::channel::<()>(1);
            for sender in senders {
                tasks.spawn(sender.run(until_written.clone()));
            }
            drop(until_written);
            tasks.spawn(async move { drop((timeout(LONGEST_PERMIT, written.recv()).await, permit)) });

            while tasks.try_join_next().is_some() {}
            if !has_moved {
                run.stop.run_until_cancelled(timeout(settings.poll_interval, run.changed.notified())).await;
            }
        }
        while tasks.join_next().await.is_some() {}
        run.recorder.ask(Request::Flush).await;
    }

    /// Takes one chunk's worth of work, or ends the campaign. Returns whether there was anything to take.
    async fn step(&mut self, senders: &mut Vec<Sender>) -> anyhow::Result<bool> {
        let run = self.run.clone();
        let Some(remaining) = Remaining::read(&run, &self.feeds).await? else {
            run.stop.cancel();
            return Ok(false);
        };
        let (id, revision) = (run.campaign.id, run.campaign.status.revision);
        if remaining.resend.from.is_some() {
            return remaining.resend.queue_page(&run.fanfare.store, id, revision).await.map(|()| true);
        }
        if remaining.is_over(&self.feeds) {
            if !suspects::settle(&run.fanfare.store, id, revision).await? {
                conclude(&run.fanfare, id, revision, remaining.reason(&self.feeds)).await?;
            }
            return Ok(true);
        }
        self.explain(remaining.reason(&self.feeds)).await?;

        let is_retry_pass = remaining.is_retry_pass(&self.feeds);
        let (mut hungry, mut is_any_busy) = (Vec::new(), false);
        for feed in &self.feeds {
            if !feed.is_hungry() {
                is_any_busy |= feed.is_open();
            } else if remaining.has_due(feed.lane.provider, is_retry_pass) {
                is_any_busy = true;
                senders.extend(chunk::sweep(feed, is_retry_pass).await?);
            } else {
                hungry.push(feed.lane.provider);
            }
        }

        // A lane that the list has nothing for must not race through it ahead of one that is busy.
        let is_wanted = hungry.iter().any(|provider| !is_any_busy || self.in_last_chunk.contains(provider));
        let Some(from) = remaining.walk_from.filter(|_| is_wanted) else { return Ok(!senders.is_empty()) };
        let chunk = chunk::walk(&run, from, &self.feeds, &hungry).await?;
        senders.extend(chunk.senders);
        self.in_last_chunk = chunk.providers;
        Ok(true)
    }

    /// Has the campaign say what it is waiting for.
    async fn explain(&mut self, reason: Option<String>) -> anyhow::Result<()> {
        if reason != self.reason {
            let mut locked = Locked::new(&self.run.fanfare.store, self.run.campaign.id).await?;
            if locked.campaign.status.revision == self.run.campaign.status.revision {
                locked.campaign.status.reason.clone_from(&reason);
            }
            locked.commit().await?;
            self.reason = reason;
        }
        Ok(())
    }
}

/// Ends a campaign that has nothing left to send, or pauses one that is `held_because` of its set-up.
pub async fn conclude(
    fanfare: &Fanfare,
    id: CampaignId,
    revision: i64,
    held_because: Option<String>,
) -> anyhow::Result<()> {
    let mut change = Change::begin(fanfare, id).await?;
    if change.status().revision != revision {
        return Ok(());
    }
    if let Some(reason) = held_because {
        warn!(campaign = id, reason, "paused");
        change.enter(State::Paused, reason);
        webhook::announce(fanfare, &mut change, Event::Paused).await?;
        return change.commit("pause").await.map(drop);
    }
    change.locked.tx.lift_holds(id).await?;
    change.end(State::Done, None);
    webhook::announce(fanfare, &mut change, Event::Finished).await?;
    let counts = change.commit("finish").await?.campaign.counts;
    info!(campaign = id, counts.accepted, counts.failed, counts.unconfirmed, counts.no_device, "finished");
    Ok(())
}
