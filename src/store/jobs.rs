//! Jobs and their leases. A lease is a job's id with the number of the attempt, so a worker that has
//! lost its lease matches no row.

use super::{Result, Store, Tx, query::json, sql};
use crate::{
    Time,
    model::{
        WorkerId,
        job::{DEFAULT_LIMIT, Ending, JobId, JobState, LeaseId, NewJob, OnDeath, Queue, Record, Report},
    },
};

/// A job that some worker has leased.
#[derive(sqlx::FromRow)]
pub struct Leased {
    #[sqlx(flatten)]
    pub lease: LeaseId,
    pub on_death: OnDeath,
    pub worker: WorkerId,
    pub leased_until: Time,
    pub cancel_at: Option<Time>,
}

#[derive(sqlx::FromRow)]
struct JobRow {
    #[sqlx(flatten)]
    lease: LeaseId,
    queue: String,
    kind: String,
    state: JobState,
    priority: i64,
    input: String,
    progress: Option<String>,
    /// Until the job is done, this is the count of what it has stored.
    output: Option<String>,
    error: Option<String>,
    on_death: OnDeath,
    asked_by: String,
    created_at: Time,
    not_before: Time,
    started_at: Option<Time>,
    cancel_requested_at: Option<Time>,
    ended_at: Option<Time>,
}

impl JobRow {
    fn record(self) -> Result<Record> {
        fn parse<T: serde::de::DeserializeOwned>(json: String) -> Result<T> {
            serde_json::from_str(&json).map_err(sqlx::Error::decode)
        }
        let (output, stored) = match self.state {
            JobState::Done => (self.output, None),
            _ => (None, self.output),
        };
        Ok(Record {
            id: self.lease.id,
            queue: self.queue,
            kind: self.kind,
            state: self.state,
            priority: self.priority,
            input: parse(self.input)?,
            progress: self.progress.map(parse).transpose()?,
            output: output.map(parse).transpose()?,
            stored: stored.map(parse).transpose()?,
            error: self.error,
            attempts: self.lease.attempt,
            asked_by: self.asked_by,
            created_at: self.created_at,
            not_before: self.not_before,
            started_at: self.started_at,
            cancel_requested_at: self.cancel_requested_at,
            ended_at: self.ended_at,
            on_death: self.on_death,
        })
    }
}

/// The jobs of queue `$1` and of the kinds `$2` that may start at the time `$3`. One that asked for no delay
/// may start even if the clock has since gone back. Uses jobs_queued.
macro_rules! due {
    ($select:literal, $rest:literal) => {
        concat!(
            $select,
            " FROM jobs WHERE state = 'queued' AND queue = $1 AND (not_before <= $3 OR not_before = created_at)
              AND (cancel_at IS NULL OR cancel_at > $3) AND (kind IN (SELECT value FROM json_each($2))) IS TRUE ",
            $rest
        )
    };
}

impl Store {
    pub async fn job(&self, id: JobId) -> Result<Option<Record>> {
        let row =
            sql!("SELECT * FROM jobs WHERE id = $1 AND on_death <> 'managed'", id).optional(self).await?;
        row.map(JobRow::record).transpose()
    }

    pub async fn jobs(&self, state: Option<JobState>, before: JobId, limit: usize) -> Result<Vec<Record>> {
        let rows = sql!(
            "SELECT * FROM jobs WHERE ($1 IS NULL OR state = $1) AND id < $2 AND on_death <> 'managed'
             ORDER BY id DESC LIMIT $3",
            state.map(|state| state.to_string()),
            before,
            limit
        );
        rows.all(self).await?.into_iter().map(JobRow::record).collect()
    }

    pub async fn queues(&self) -> Result<Vec<Queue>> {
        sql!(
            "SELECT name, concurrency,
                 (SELECT COUNT(*) FROM jobs WHERE state = 'queued' AND queue = name) AS queued,
                 (SELECT COUNT(*) FROM jobs WHERE worker IS NOT NULL AND queue = name) AS running
             FROM queues ORDER BY name"
        )
        .all(self)
        .await
    }

    pub async fn leased_jobs(&self) -> Result<Vec<Leased>> {
        // Uses jobs_leased.
        sql!(
            "SELECT id, attempt, on_death, worker, leased_until, cancel_at FROM jobs WHERE worker IS NOT NULL"
        )
        .all(self)
        .await
    }

    pub async fn has_due_jobs(&self, queue: &str, kinds: &[&str], now: Time) -> Result<bool> {
        sql!(due!("SELECT EXISTS (SELECT 1", ")"), queue, json(&kinds), now).value(self).await
    }

    /// Whether a job of this kind is queued or running.
    pub async fn has_open_job(&self, queue: &str, kind: &str) -> Result<bool> {
        sql!(
            "SELECT EXISTS (SELECT 1 FROM jobs WHERE state = 'queued' AND queue = $1 AND kind = $2)
                 OR EXISTS (SELECT 1 FROM jobs WHERE worker IS NOT NULL AND kind = $2)",
            queue,
            kind
        )
        .value(self)
        .await
    }

    pub async fn has_jobs_to_cancel(&self, now: Time) -> Result<bool> {
        // Uses jobs_to_cancel.
        sql!(
            "SELECT EXISTS (SELECT 1 FROM jobs
                 WHERE cancel_at <= $1 AND ended_at IS NULL AND state <> 'cancel_requested')",
            now
        )
        .value(self)
        .await
    }
}

impl Tx {
    pub async fn add_job(&mut self, job: &NewJob<'_>, input: &str, now: Time) -> Result<JobId> {
        self.add_jobs(job, &[input.into()], now).await?.pop().ok_or(sqlx::Error::RowNotFound)
    }

    /// Returns the ids in the order of the inputs.
    pub async fn add_jobs(&mut self, job: &NewJob<'_>, inputs: &[String], now: Time) -> Result<Vec<JobId>> {
        let mut ids = sql!(
            "INSERT INTO jobs (input, queue, kind, state, priority, not_before, on_death, asked_by, created_at)
             SELECT value, $2, $3, 'queued', $4, $5, $6, $7, $8 FROM json_each($1) RETURNING id",
            json(&inputs), job.queue, job.kind, job.priority, job.not_before.max(now), job.on_death.as_ref(),
            job.asked_by, now
        )
        .values(self)
        .await?;
        ids.sort_unstable();
        Ok(ids)
    }

    pub async fn set_queue_limit(&mut self, queue: &str, limit: i64) -> Result<()> {
        sql!(
            "INSERT INTO queues (name, concurrency) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET concurrency = $2",
            queue,
            limit
        )
        .run(self)
        .await
    }

    /// Locks a queue, and returns how many more of its jobs may run.
    pub async fn room_in_queue(&mut self, queue: &str) -> Result<usize> {
        let limit: i64 = sql!(
            "INSERT INTO queues (name, concurrency) VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET concurrency = queues.concurrency RETURNING concurrency",
            queue,
            DEFAULT_LIMIT
        )
        .value(&mut *self)
        .await?;
        // A statement of its own, so that it sees what the lock's last holder committed.
        let running: i64 = sql!("SELECT COUNT(*) FROM jobs WHERE worker IS NOT NULL AND queue = $1", queue)
            .value(self)
            .await?;
        Ok((limit - running).try_into().unwrap_or(0))
    }

    /// The id, kind and input of the jobs that should start next, locked so that nobody else picks them.
    pub async fn next_jobs(
        &mut self,
        queue: &str,
        kinds: &[&str],
        limit: usize,
        now: Time,
    ) -> Result<Vec<(JobId, String, String)>> {
        sql!(
            due!("SELECT id, kind, input", "ORDER BY priority DESC, id LIMIT $4"),
            queue,
            json(&kinds),
            now,
            limit
        )
        .skip_locked()
        .all(self)
        .await
    }

    /// Returns each job's id and attempt.
    pub async fn start_jobs(
        &mut self,
        jobs: &[JobId],
        worker: WorkerId,
        now: Time,
        until: Time,
    ) -> Result<Vec<(JobId, i64)>> {
        sql!(
            "UPDATE jobs SET state = 'running', attempt = attempt + 1, worker = $2, started_at = $3,
                 leased_until = $4
             WHERE id IN (SELECT CAST(value AS BIGINT) FROM json_each($1)) AND (state = 'queued') IS TRUE
             RETURNING id, attempt",
            json(&jobs),
            worker,
            now,
            until
        )
        .all(self)
        .await
    }

    pub async fn renew_leases(&mut self, worker: WorkerId, jobs: &[JobId], until: Time) -> Result<()> {
        // A job that another transaction has locked is being ended, and waiting for it could deadlock.
        let free: Vec<JobId> = sql!(
            "SELECT id FROM jobs WHERE worker = $1 AND id IN (SELECT CAST(value AS BIGINT) FROM json_each($2))",
            worker, json(&jobs)
        )
        .skip_locked()
        .values(&mut *self)
        .await?;
        sql!(
            "UPDATE jobs SET leased_until = $2 WHERE id IN (SELECT CAST(value AS BIGINT) FROM json_each($1))",
            json(&free),
            until
        )
        .run(self)
        .await
    }

    pub async fn leases_of(&mut self, worker: WorkerId) -> Result<Vec<LeaseId>> {
        sql!("SELECT id, attempt FROM jobs WHERE worker = $1", worker).all(self).await
    }

    pub async fn save_progress(&mut self, lease: LeaseId, report: &Report) -> Result<()> {
        sql!(
            "UPDATE jobs SET progress = $3 WHERE id = $1 AND attempt = $2 AND worker IS NOT NULL",
            lease.id,
            lease.attempt,
            json(report)
        )
        .run(self)
        .await
    }

    /// It asks for no lease, because what a late worker commits is stored all the same.
    pub async fn add_to_stored(&mut self, id: JobId, records: u64) -> Result<()> {
        sql!(
            "UPDATE jobs SET output = CAST(COALESCE(CAST(output AS BIGINT), 0) + $2 AS TEXT)
             WHERE id = $1 AND state <> 'done'",
            id,
            records as i64
        )
        .run(self)
        .await
    }

    pub async fn job(&mut self, id: JobId) -> Result<Record> {
        let row: Option<JobRow> = sql!("SELECT * FROM jobs WHERE id = $1", id).optional(self).await?;
        row.ok_or(sqlx::Error::RowNotFound)?.record()
    }

    /// Returns how many workers have now died under the job, or 0 if another has dealt with this death.
    pub async fn count_death(&mut self, lease: LeaseId) -> Result<i64> {
        let deaths = sql!(
            "UPDATE jobs SET deaths = deaths + 1 WHERE id = $1 AND attempt = $2 AND worker IS NOT NULL
             RETURNING deaths",
            lease.id,
            lease.attempt
        );
        Ok(deaths.values(self).await?.pop().unwrap_or(0))
    }

    /// Stores the endings whose leases still hold.
    pub async fn end_jobs(&mut self, endings: &[&Ending], now: Time) -> Result<()> {
        let rows: Vec<_> = endings
            .iter()
            .map(|it| (it.lease.id, it.lease.attempt, it.state, &it.output, &it.error))
            .collect();
        sql!(
            "UPDATE jobs SET state = value->>2, error = value->>4, worker = NULL,
                 output = CASE WHEN value->>2 = 'done' THEN value->>3 ELSE output END,
                 ended_at = CASE WHEN value->>2 <> 'queued' THEN $2 END
             FROM (SELECT value FROM jsonb_each($1)) AS ending
             WHERE id = CAST(value->>0 AS BIGINT) AND attempt = CAST(value->>1 AS BIGINT)
             AND (worker IS NOT NULL) IS TRUE",
            json(&rows),
            now
        )
        .run(self)
        .await
    }

    /// The earliest time that has been asked for stands.
    pub async fn cancel_job_at(&mut self, id: JobId, at: Time) -> Result<()> {
        sql!("UPDATE jobs SET cancel_at = $2 WHERE id = $1 AND (cancel_at IS NULL OR cancel_at > $2)", id, at)
            .run(self)
            .await
    }

    pub async fn cancel_due_jobs(&mut self, now: Time) -> Result<()> {
        sql!(
            "UPDATE jobs SET cancel_requested_at = $1,
                 state = CASE state WHEN 'queued' THEN 'cancelled' ELSE 'cancel_requested' END,
                 ended_at = CASE state WHEN 'queued' THEN $1 END
             WHERE cancel_at <= $1 AND ended_at IS NULL AND state <> 'cancel_requested'",
            now
        )
        .run(self)
        .await
    }

    /// Puts a job back, if the lease still holds.
    pub async fn requeue_job(&mut self, lease: LeaseId) -> Result<()> {
        sql!(
            "UPDATE jobs SET state = 'queued', worker = NULL WHERE id = $1 AND attempt = $2 AND worker IS NOT NULL",
            lease.id,
            lease.attempt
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
