//! A long-running Fanfare process: the scheduler and the job runner, side by side.

mod runner;
pub mod systemd;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::ensure;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Fanfare, Live,
    jobs::{Until, Worker},
    message::redis::Consumer,
    model::NO_ZONE,
    observe::liveness,
    send::Scheduler,
    store::{self, Side, Witness},
    upkeep::CleanUp,
};

/// Stands for sending, among the names of queues.
const SEND: &str = "send";
const BETWEEN_CHORES: Duration = Duration::from_secs(60);
const BEFORE_TRYING_AGAIN: Duration = Duration::from_secs(1);
/// A stop does not wait longer for a database that is down.
const LONGEST_LEAVE: Duration = Duration::from_secs(2);

/// A process that has all that it needs to work.
pub struct Daemon {
    live: Live,
    queues: Vec<String>,
    shift: Shift,
    consumer: Option<Consumer>,
}

/// A process's time as one worker. It ends early if the database goes back in time, because its leases,
/// runs and pending outcomes are then about rows that are gone.
struct Shift {
    worker: Arc<Worker>,
    witness: Witness,
    scheduler: Option<Scheduler>,
}

/// Starts and runs a daemon whose settings never change.
pub async fn work(
    fanfare: &Fanfare,
    queues: &[String],
    until: Until,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    Daemon::start(&Live::new(fanfare), queues).await?.run(until, stop).await
}

impl Daemon {
    /// Fails on whatever would keep it from working. With no `queues`, it serves all.
    pub async fn start(live: &Live, queues: &[String]) -> anyhow::Result<Self> {
        let fanfare = live.current();
        let worker = join(live).await?;
        ensure!(
            !live.store.is_backup().await?,
            "the database is a backup, and may send again what was sent since it was made; run \
             `fanfare restore --in-place` first"
        );
        let mut known = Vec::from_iter(runner::runner(live, worker.clone()).queues());
        known.push(SEND);
        ensure!(
            queues.iter().all(|queue| known.contains(&queue.as_str())),
            "the queues are {}",
            known.join(", ")
        );
        let queues =
            if queues.is_empty() { known.into_iter().map(Into::into).collect() } else { queues.to_vec() };
        let sends = queues.iter().any(|queue| queue == SEND);
        let redis = fanfare.config.redis.as_ref().filter(|_| sends);
        let consumer = redis.map(|redis| Consumer::new(&live.on_side(Side::Sending), redis)).transpose()?;
        fanfare.config.webhook.as_ref().map(|webhook| webhook.key()).transpose()?;

        if fanfare.config.lacks_zone() {
            warn!("{NO_ZONE}; until then, nothing that they apply to is sent");
        }

        let shift = Shift::begin(live, worker, &queues).await?;
        CleanUp::enqueue_if_needed(&fanfare).await?;
        info!(database = %fanfare.config.database, "ready");
        Ok(Self { live: live.clone(), queues, shift, consumer })
    }

    /// Works until it is time to stop, and then until nothing is in flight.
    pub async fn run(self, until: Until, stop: &CancellationToken) -> anyhow::Result<()> {
        let Self { live, queues, mut shift, consumer } = self;
        let consumer = consumer.filter(|_| until == Until::Stopped);
        let consuming = OptionFuture::from(consumer.map(|consumer| Box::pin(consumer.run(stop))));
        let working = async {
            loop {
                // Boxed, because an unoptimised build copies a future into the frame of each caller.
                if let Some(result) = Box::pin(shift.work(&live, &queues, until, stop)).await {
                    let _ = tokio::time::timeout(LONGEST_LEAVE, shift.witness.leave()).await;
                    return result;
                }
                warn!("the database has gone back in time; dropping what was in flight, and starting afresh");
                match stop.run_until_cancelled(Box::pin(shift.next(&live, &queues))).await {
                    Some(next) => shift = next,
                    None => return Ok(()),
                }
            }
        };
        tokio::select! {
            (result, _) = futures::future::join(working, consuming) => result,
            never = live.store.listen() => match never {},
            never = chores(&live) => match never {},
            never = liveness::beat("sending thread") => match never {},
        }
    }
}

impl Shift {
    async fn begin(live: &Live, worker: Arc<Worker>, queues: &[String]) -> anyhow::Result<Self> {
        let sends = queues.iter().any(|queue| queue == SEND);
        let live = &live.on_side(Side::Sending);
        let scheduler = sends.then(|| Scheduler::new(live, worker.clone())).transpose()?;
        worker.recover_orphans().await?;
        Ok(Self { witness: live.store.witness(worker.id()).await?, worker, scheduler })
    }

    /// Returns nothing if the database went back. Its tasks are then aborted, not drained.
    async fn work(
        &mut self,
        live: &Live,
        queues: &[String],
        until: Until,
        stop: &CancellationToken,
    ) -> Option<anyhow::Result<()>> {
        let sending = OptionFuture::from(self.scheduler.take().map(|it| Box::pin(it.run(until, stop))));
        let jobs = || runner::runner(live, self.worker.clone()).only(queues);
        let work = async {
            let (sent, ran) = tokio::join!(sending, jobs().run(until, stop));
            sent.transpose().and(ran)?;
            // A campaign that has just ended may have left a webhook to post.
            jobs().run(Until::NothingIsDue, stop).await
        };
        tokio::select! {
            result = work => Some(result),
            () = self.witness.watch() => None,
        }
    }

    async fn next(self, live: &Live, queues: &[String]) -> Self {
        // The witness holds back writes, and each task that has yet to be aborted holds the worker.
        while Arc::strong_count(&self.worker) > 1 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        drop(self);
        loop {
            match async { Self::begin(live, join(live).await?, queues).await }.await {
                Ok(next) => return next,
                Err(error) => warn!("cannot start afresh, and will keep trying: {error:#}"),
            }
            tokio::time::sleep(BEFORE_TRYING_AGAIN).await;
        }
    }
}

/// A worker renews sending's leases, so it must not wait for the connections of jobs.
async fn join(live: &Live) -> store::Result<Arc<Worker>> {
    Worker::join(&live.store.on_side(Side::Sending)).await
}

async fn chores(live: &Live) -> Infallible {
    loop {
        tokio::time::sleep(BETWEEN_CHORES).await;
        if let Err(error) = CleanUp::enqueue_if_needed(&live.current()).await {
            warn!("cannot look for something to clean up: {error:#}");
        }
    }
}
