//! What people may do to jobs and queues. Each is audited.

use std::time::Duration;

use crate::{
    Fanfare,
    audience::upload::Requested,
    jobs::{JobId, JobState, Queue, Record},
};

impl Fanfare {
    pub async fn cancel_job(&self, id: JobId, after: Duration) -> anyhow::Result<Record> {
        let job = self.jobs().cancel(id, after).await?;
        self.audit_alone("job.cancel", &format!("job {id}"), (), job.state).await?;
        Ok(job)
    }

    pub async fn retry_job(&self, id: JobId) -> anyhow::Result<Record> {
        let old = self.jobs().show(id).await?;
        if let (JobState::Failed | JobState::Cancelled, Some(import)) = (old.state, Requested::of(&old)) {
            import.expect_possible(self).await?;
        }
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
