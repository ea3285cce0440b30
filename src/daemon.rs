//! A long-running Fanfare process: the scheduler, and the chores beside it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Fanfare,
    campaign::share,
    dispatch::{Scheduler, Until},
    import,
    jobs::Worker,
};

const BETWEEN_CHORES: Duration = Duration::from_secs(60);

/// Works until it is time to stop, and then until nothing is in flight.
pub async fn work(fanfare: &Fanfare, until: Until, stop: &CancellationToken) -> anyhow::Result<()> {
    let worker = Arc::new(Worker::join(&fanfare.store).await?);
    let scheduler = Scheduler::new(fanfare, worker.clone())?;
    info!(database = %fanfare.config.database, "ready");
    tokio::select! {
        result = scheduler.run(until, stop) => result,
        never = chores(fanfare, &worker) => match never {},
    }
}

async fn chores(fanfare: &Fanfare, worker: &Worker) -> Infallible {
    loop {
        if let Err(error) = clean_up(fanfare, worker).await {
            warn!("cannot clean up: {error:#}");
        }
        tokio::time::sleep(BETWEEN_CHORES).await;
    }
}

/// Removes what commands left behind when they were killed.
pub async fn clean_up(fanfare: &Fanfare, worker: &Worker) -> anyhow::Result<()> {
    worker.fail_orphans(|kind| kind != share::JOB_KIND).await?;
    import::clean_up(fanfare).await.map(drop)
}
