//! Jobs and their leases. A lease is a job's id with the number of the attempt, so a worker that has
//! lost its lease matches no row.

use super::{Result, Store, Tx, query::json, sql};
use crate::{
    Time,
    jobs::{JobId, JobState, LeaseId, NewJob},
};

/// A job that some worker has leased.
#[derive(sqlx::FromRow)]
pub struct Leased {
    #[sqlx(flatten)]
    pub lease: LeaseId,
    pub kind: String,
    pub queue: String,
    pub worker: i64,
    pub leased_until: Time,
}

impl Store {
    pub async fn leased_jobs(&self) -> Result<Vec<Leased>> {
        // Uses jobs_leased.
        sql!("SELECT id, attempt, kind, queue, worker, leased_until FROM jobs WHERE worker IS NOT NULL")
            .all(self)
            .await
    }
}

impl Tx {
    pub async fn add_job(&mut self, job: &NewJob<'_>, now: Time) -> Result<JobId> {
        sql!(
            "INSERT INTO jobs (queue, kind, input, state, asked_by, created_at, not_before)
             VALUES ($1, $2, $3, 'queued', $4, $5, $5) RETURNING id",
            job.queue,
            job.kind,
            job.input,
            job.asked_by,
            now
        )
        .value(self)
        .await
    }

    /// The job of `queue` that should start next, locked so that nobody else picks it.
    pub async fn next_job(&mut self, queue: &str, now: Time) -> Result<Option<JobId>> {
        // Uses jobs_queued.
        let next = sql!(
            "SELECT id FROM jobs WHERE state = 'queued' AND queue = $1 AND not_before <= $2
             ORDER BY priority DESC, id LIMIT 1",
            queue,
            now
        );
        Ok(next.skip_locked().values(self).await?.pop())
    }

    pub async fn start_job(&mut self, job: JobId, worker: i64, now: Time, until: Time) -> Result<LeaseId> {
        sql!(
            "UPDATE jobs SET state = 'running', attempt = attempt + 1, worker = $2, started_at = $3,
                 leased_until = $4
             WHERE id = $1 AND state = 'queued' RETURNING id, attempt",
            job,
            worker,
            now,
            until
        )
        .one(self)
        .await
    }

    pub async fn renew_leases(&mut self, worker: i64, jobs: &[JobId], until: Time) -> Result<()> {
        sql!(
            "UPDATE jobs SET leased_until = $3
             WHERE worker = $1 AND id IN (SELECT CAST(value AS BIGINT) FROM json_each($2))",
            worker,
            json(&jobs),
            until
        )
        .run(self)
        .await
    }

    pub async fn leases_of(&mut self, worker: i64) -> Result<Vec<LeaseId>> {
        sql!("SELECT id, attempt FROM jobs WHERE worker = $1", worker).all(self).await
    }

    /// Ends a job, if the lease still holds.
    pub async fn end_job(
        &mut self,
        lease: LeaseId,
        state: JobState,
        error: Option<&str>,
        now: Time,
    ) -> Result<()> {
        sql!(
            "UPDATE jobs SET state = $3, error = $4, ended_at = $5, worker = NULL
             WHERE id = $1 AND attempt = $2 AND worker IS NOT NULL",
            lease.id,
            lease.attempt,
            state.as_ref(),
            error,
            now
        )
        .run(self)
        .await
    }

    /// Puts a job back, into any queue, if the lease still holds.
    pub async fn requeue_job(&mut self, lease: LeaseId, queue: &str, not_before: Time) -> Result<()> {
        sql!(
            "UPDATE jobs SET state = 'queued', queue = $3, not_before = $4, worker = NULL
             WHERE id = $1 AND attempt = $2 AND worker IS NOT NULL",
            lease.id,
            lease.attempt,
            queue,
            not_before
        )
        .run(self)
        .await
    }

    /// Ends a job that needs no history, if the lease still holds.
    pub async fn delete_job(&mut self, lease: LeaseId) -> Result<()> {
        sql!(
            "DELETE FROM jobs WHERE id = $1 AND attempt = $2 AND worker IS NOT NULL",
            lease.id,
            lease.attempt
        )
        .run(self)
        .await
    }
}
