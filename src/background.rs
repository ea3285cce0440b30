//! Fanfare's own use of the [job queue](crate::jobs): which jobs it runs, and what people may do to them.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Fanfare, Live, import,
    jobs::{Job, JobId, Jobs, Options, Progress, Queue, Record, Runner, Worker},
    retention, rules,
    upload::{self, ImportDevices, ImportList, ImportOptOuts},
    webhook,
};

/// A runner for every kind of job that Fanfare enqueues. A job has the settings of the time at which it starts.
pub fn runner(live: &Live, worker: Arc<Worker>) -> Runner {
    let live = live.clone();
    let current = move || live.current();
    Runner::new(worker)
        .register_with::<CleanUp>(current.clone())
        .register_with::<ImportList>(current.clone())
        .register_with::<ImportDevices>(current.clone())
        .register_with::<ImportOptOuts>(current.clone())
        .register_with::<webhook::Post>(current)
}

impl Fanfare {
    pub fn jobs(&self) -> Jobs {
        Jobs::new(&self.store, &self.actor)
    }

    pub async fn cancel_job(&self, id: JobId, after: Duration) -> anyhow::Result<Record> {
        let job = self.jobs().cancel(id, after).await?;
        self.audit_alone("job.cancel", &format!("job {id}"), (), job.state).await?;
        Ok(job)
    }

    pub async fn retry_job(&self, id: JobId) -> anyhow::Result<Record> {
        let job = self.jobs().retry(id).await?;
        self.audit_alone("job.retry", &format!("job {id}"), (), format!("job {}", job.id)).await?;
        Ok(job)
    }

    pub async fn limit_queue(&self, name: &str, limit: u32) -> anyhow::Result<Vec<Queue>> {
        let old = self.jobs().queues().await?.into_iter().find(|queue| queue.name == name);
        self.jobs().set_limit(name, limit).await?;
        self.audit_alone("queue.limit", &format!("queue {name}"), old.map(|queue| queue.limit), limit)
            .await?;
        self.jobs().queues().await
    }
}

/// Removes what is no longer wanted, in small batches.
#[derive(Serialize, Deserialize)]
pub struct CleanUp;

impl CleanUp {
    /// Enqueues it if it has something to do, so that the history of jobs is not all clean-ups.
    pub async fn enqueue_if_needed(fanfare: &Fanfare) -> anyhow::Result<()> {
        let is_needed = import::needs_clean_up(fanfare).await?
            || !upload::abandoned(fanfare).await?.is_empty()
            || rules::needs_clean_up(fanfare).await?
            || retention::is_due(fanfare).await?;
        if is_needed && !fanfare.store.has_open_job(Self::QUEUE, Self::KIND).await? {
            fanfare.jobs().enqueue(&Self, Options::default()).await?;
        }
        Ok(())
    }
}

impl Job for CleanUp {
    const KIND: &str = "clean up";
    const QUEUE: &str = "chores";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = ();

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<()> {
        for upload in upload::abandoned(&fanfare).await? {
            progress.until_cancelled(upload::abandon(&fanfare, upload)).await??;
        }
        progress.until_cancelled(rules::clean_up(&fanfare)).await??;
        progress.until_cancelled(import::clean_up(&fanfare)).await??;
        progress.until_cancelled(retention::prune(&fanfare)).await?
    }
}
