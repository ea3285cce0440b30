//! Asking for jobs, and looking after them.

use std::{slice, time::Duration};

use super::{Handle, Job, JobId, JobState, NewJob, OnDeath, Queue, Record};
use crate::{
    Refusal, Store, Time,
    store::{Topic, Tx},
};

/// The queues, as seen by whoever is asking.
#[derive(Clone)]
pub struct Jobs {
    pub(super) store: Store,
    asked_by: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The highest starts first, and equals start in the order in which they were enqueued.
    pub priority: i64,
    pub not_before: Option<Time>,
}

impl Jobs {
    pub fn new(store: &Store, asked_by: &str) -> Self {
        Self { store: store.clone(), asked_by: asked_by.into() }
    }

    pub async fn enqueue<J: Job>(&self, job: &J, options: Options) -> anyhow::Result<Handle<J>> {
        Ok(self.enqueue_all(slice::from_ref(job), options).await?.remove(0))
    }

    /// Enqueues many in one commit.
    pub async fn enqueue_all<J: Job>(&self, jobs: &[J], options: Options) -> anyhow::Result<Vec<Handle<J>>> {
        let inputs = jobs.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        let mut tx = self.store.begin().await?;
        let ids = tx.add_jobs(&self.describe::<J>(options), &inputs, self.store.now()).await?;
        tx.commit().await?;
        self.store.wake(Topic::Jobs).await;
        Ok(ids.into_iter().map(|id| self.handle(id)).collect())
    }

    /// Enqueues a job that exists only if `tx` commits. A runner finds it at its next poll.
    pub async fn enqueue_in<J: Job>(
        &self,
        tx: &mut Tx,
        job: &J,
        options: Options,
    ) -> anyhow::Result<Handle<J>> {
        let id =
            tx.add_job(&self.describe::<J>(options), &serde_json::to_string(job)?, self.store.now()).await?;
        Ok(self.handle(id))
    }

    /// A handle on a job that any process has enqueued.
    pub fn handle<J: Job>(&self, id: JobId) -> Handle<J> {
        Handle::new(self.clone(), id)
    }

    pub async fn show(&self, id: JobId) -> anyhow::Result<Record> {
        Ok(self.store.job(id).await?.ok_or(Refusal::NotFound(format!("job {id}")))?)
    }

    /// Jobs, newest first, starting below the id `before`.
    pub async fn list(
        &self,
        state: Option<JobState>,
        before: Option<JobId>,
        limit: usize,
    ) -> anyhow::Result<Vec<Record>> {
        Ok(self.store.jobs(state, before.unwrap_or(JobId::MAX), limit).await?)
    }

    /// Cancels a job `after` a while, or at once for zero. One that is queued by then never starts, and one
    /// that is running is asked to stop.
    pub async fn cancel(&self, id: JobId, after: Duration) -> anyhow::Result<Record> {
        let job = self.show(id).await?;
        if job.ended_at.is_some() {
            return Err(Refusal::Conflict(format!("job {id} has ended: it is {}", job.state)).into());
        }
        let mut tx = self.store.begin().await?;
        let now = self.store.now();
        tx.cancel_job_at(id, now + after).await?;
        tx.cancel_due_jobs(now).await?;
        tx.commit().await?;
        self.store.wake(Topic::Jobs).await;
        self.show(id).await
    }

    /// Enqueues a failed or cancelled job's input again. The old job stays, as history.
    pub async fn retry(&self, id: JobId) -> anyhow::Result<Record> {
        let old = self.show(id).await?;
        let refusal = match old.state {
            _ if old.is_part_of_a_command() => {
                Some("was part of a command or a request; make that again".to_owned())
            }
            JobState::Failed | JobState::Cancelled => None,
            state => Some(format!("is {state}; only a failed or cancelled job can be retried")),
        };
        if let Some(refusal) = refusal {
            return Err(Refusal::Conflict(format!("job {id} {refusal}")).into());
        }
        let job = NewJob {
            priority: old.priority,
            ..NewJob::new(&old.queue, &old.kind, &self.asked_by, old.on_death)
        };
        let mut tx = self.store.begin().await?;
        let id = tx.add_job(&job, &old.input.to_string(), self.store.now()).await?;
        tx.commit().await?;
        self.store.wake(Topic::Jobs).await;
        self.show(id).await
    }

    /// Changes how many of a queue's jobs may run at once. Those already running go on; zero starts none.
    pub async fn set_limit(&self, queue: &str, limit: u32) -> anyhow::Result<()> {
        let mut tx = self.store.begin().await?;
        tx.set_queue_limit(queue, limit.into()).await?;
        tx.commit().await?;
        self.store.wake(Topic::Jobs).await;
        Ok(())
    }

    pub async fn queues(&self) -> anyhow::Result<Vec<Queue>> {
        Ok(self.store.queues().await?)
    }

    fn describe<J: Job>(&self, Options { priority, not_before }: Options) -> NewJob<'_> {
        let on_death = if J::MAY_RUN_AGAIN { OnDeath::RunAgain } else { OnDeath::Fail };
        let not_before = not_before.unwrap_or_default();
        NewJob { priority, not_before, ..NewJob::new(J::QUEUE, J::KIND, &self.asked_by, on_death) }
    }
}
