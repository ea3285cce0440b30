//! Following one job, from this process or any other.

use std::{marker::PhantomData, pin::pin, time::Duration};

use anyhow::{anyhow, bail};
use futures::{Stream, TryStreamExt, stream};

use super::{Cancelled, Job, JobId, JobState, Jobs, Record};
use crate::store::Topic;

/// Progress is stored about this often, and sends no wake-up.
const POLL: Duration = Duration::from_millis(250);

pub struct Handle<J> {
    jobs: Jobs,
    id: JobId,
    kind: PhantomData<fn() -> J>,
}

impl<J: Job> Handle<J> {
    pub(super) fn new(jobs: Jobs, id: JobId) -> Self {
        Self { jobs, id, kind: PhantomData }
    }

    pub fn id(&self) -> JobId {
        self.id
    }

    /// The job as it is now, and again whenever its state or progress has changed, until it has ended.
    /// A state that passes between two looks shows only in the record's times.
    pub fn updates(&self) -> impl Stream<Item = anyhow::Result<Record>> + use<J> {
        let start = (self.jobs.clone(), self.jobs.store.wakeups(Topic::Jobs), None::<Record>);
        let id = self.id;
        stream::try_unfold(start, move |(jobs, mut wakeups, last)| async move {
            while last.as_ref().is_none_or(|last| last.ended_at.is_none()) {
                let now = jobs.show(id).await?;
                if last.as_ref() != Some(&now) {
                    return Ok(Some((now.clone(), (jobs, wakeups, Some(now)))));
                }
                wakeups.wait(POLL).await;
            }
            Ok(None)
        })
    }

    /// Waits for the job's output. If the job was cancelled, the error is [`Cancelled`].
    pub async fn result(&self) -> anyhow::Result<J::Output> {
        let mut updates = pin!(self.updates());
        while let Some(job) = updates.try_next().await? {
            match job.state {
                JobState::Done => return Ok(serde_json::from_value(job.output.unwrap_or_default())?),
                JobState::Failed => return Err(anyhow!(job.error.unwrap_or_default())),
                _ => {}
            }
        }
        bail!(Cancelled)
    }

    /// See [`Jobs::cancel`].
    pub async fn cancel(&self, after: Duration) -> anyhow::Result<Record> {
        self.jobs.cancel(self.id, after).await
    }
}
