//! A long-running Fanfare process: the scheduler and the job runner, side by side.

pub mod systemd;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::ensure;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Fanfare, Live,
    background::{self, CleanUp},
    dispatch::Scheduler,
    jobs::{Runner, Until, Worker},
    message::redis::Consumer,
};

/// Stands for sending, among the names of queues.
const SEND: &str = "send";
const BETWEEN_CHORES: Duration = Duration::from_secs(60);

/// A process that has all that it needs to work.
pub struct Daemon {
    live: Live,
    worker: Arc<Worker>,
    queues: Vec<String>,
    scheduler: Option<Scheduler>,
    consumer: Option<Consumer>,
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
        let (fanfare, worker) = (live.current(), Worker::join(&live.store).await?);
        ensure!(
            !live.store.is_backup().await?,
            "the database is a backup, and may send again what was sent since it was made; run \
             `fanfare restore --in-place` first"
        );
        let mut known = Vec::from_iter(background::runner(live, worker.clone()).queues());
        known.push(SEND);
        ensure!(
            queues.iter().all(|queue| known.contains(&queue.as_str())),
            "the queues are {}",
            known.join(", ")
        );
        let queues =
            if queues.is_empty() { known.into_iter().map(Into::into).collect() } else { queues.to_vec() };
        let sends = queues.iter().any(|queue| queue == SEND);
        let scheduler = sends.then(|| Scheduler::new(live, worker.clone())).transpose()?;
        let redis = fanfare.config.redis.as_ref().filter(|_| sends);
        let consumer = redis.map(|redis| Consumer::new(live, redis)).transpose()?;
        fanfare.config.webhook.as_ref().map(|webhook| webhook.key()).transpose()?;

        worker.recover_orphans().await?;
        CleanUp::enqueue_if_needed(&fanfare).await?;
        info!(database = %fanfare.config.database, "ready");
        Ok(Self { live: live.clone(), worker, queues, scheduler, consumer })
    }

    /// Works until it is time to stop, and then until nothing is in flight.
    pub async fn run(mut self, until: Until, stop: &CancellationToken) -> anyhow::Result<()> {
        let scheduler = self.scheduler.take();
        let sending = async {
            match scheduler {
                Some(scheduler) => Box::pin(scheduler.run(until, stop)).await,
                None => Ok(()),
            }
        };
        let consumer = self.consumer.take().filter(|_| until == Until::Stopped);
        let consuming = OptionFuture::from(consumer.map(|consumer| Box::pin(consumer.run(stop))));
        let work = async {
            let (sent, _, ran) = tokio::join!(sending, consuming, self.runner().run(until, stop));
            sent.and(ran)?;
            // A campaign that has just ended may have left a webhook to post.
            self.runner().run(Until::NothingIsDue, stop).await
        };
        tokio::select! {
            // Boxed, because an unoptimised build copies a future into the frame of each caller.
            result = Box::pin(work) => result,
            never = self.live.store.listen() => match never {},
            never = self.chores() => match never {},
        }
    }

    fn runner(&self) -> Runner {
        background::runner(&self.live, self.worker.clone()).only(&self.queues)
    }

    async fn chores(&self) -> Infallible {
        loop {
            tokio::time::sleep(BETWEEN_CHORES).await;
            if let Err(error) = CleanUp::enqueue_if_needed(&self.live.current()).await {
                warn!("cannot look for something to clean up: {error:#}");
            }
        }
    }
}
