//! A long-running Fanfare process: the scheduler and the job runner, side by side.

use std::{convert::Infallible, time::Duration};

use anyhow::ensure;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Fanfare,
    background::CleanUp,
    dispatch::Scheduler,
    jobs::{Until, Worker},
};

/// Stands for sending, among the names of queues.
const SEND: &str = "send";
const BETWEEN_CHORES: Duration = Duration::from_secs(60);

/// Works until it is time to stop, and then until nothing is in flight. With no `queues`, it serves all.
pub async fn work(
    fanfare: &Fanfare,
    queues: &[String],
    until: Until,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let fanfare = &Fanfare { actor: "fanfare".into(), ..fanfare.clone() };
    let worker = Worker::join(&fanfare.store).await?;
    let mut runner = fanfare.runner(worker.clone());
    let known: Vec<_> = runner.queues().into_iter().chain([SEND]).collect();
    ensure!(
        queues.iter().all(|queue| known.contains(&queue.as_str())),
        "the queues are {}",
        known.join(", ")
    );
    if !queues.is_empty() {
        runner = runner.only(queues);
    }
    let sends = queues.is_empty() || queues.iter().any(|queue| queue == SEND);
    let scheduler = sends.then(|| Scheduler::new(fanfare, worker.clone())).transpose()?;

    worker.recover_orphans().await?;
    CleanUp::enqueue_if_needed(fanfare).await?;
    info!(database = %fanfare.config.database, "ready");
    let sending = async {
        match scheduler {
            Some(scheduler) => scheduler.run(until, stop).await,
            None => Ok(()),
        }
    };
    tokio::select! {
        (sent, ran) = async { tokio::join!(sending, runner.run(until, stop)) } => sent.and(ran),
        never = fanfare.store.listen() => match never {},
        never = chores(fanfare) => match never {},
    }
}

async fn chores(fanfare: &Fanfare) -> Infallible {
    loop {
        tokio::time::sleep(BETWEEN_CHORES).await;
        if let Err(error) = CleanUp::enqueue_if_needed(fanfare).await {
            warn!("cannot look for something to clean up: {error:#}");
        }
    }
}
