//! A job as the database holds it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Time;

/// How many of a queue's jobs run at once, across all processes, until that is changed.
pub const DEFAULT_LIMIT: i64 = 3;

/// Unlike the other ids, a plain integer, because programs that use the queue keep and pass it as one.
pub type JobId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::AsRefStr, strum::Display, strum::EnumString, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Queued,
    Running,
    CancelRequested,
    Cancelled,
    Done,
    Failed,
}

/// What becomes of a job whose worker has died.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum OnDeath {
    Fail,
    RunAgain,
    /// The code that enqueued it leases and recovers it. The queue does not list, limit or cancel it.
    Managed,
}

/// A job with its history.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[schema(as = Job)]
pub struct Record {
    pub id: JobId,
    pub queue: String,
    pub kind: String,
    pub state: JobState,
    pub priority: i64,
    pub input: Value,
    pub progress: Option<Report>,
    pub output: Option<Value>,
    /// How many records it has changed for good without being done, over all its attempts. It is null if the
    /// job is done, or has not come to storing anything.
    pub stored: Option<u64>,
    pub error: Option<String>,
    /// How often it has been started.
    pub attempts: i64,
    pub asked_by: String,
    pub created_at: Time,
    pub not_before: Time,
    pub started_at: Option<Time>,
    pub cancel_requested_at: Option<Time>,
    pub ended_at: Option<Time>,
    #[serde(skip)]
    pub on_death: OnDeath,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = JobProgress)]
pub struct Report {
    /// What is being done, such as `reading`.
    pub step: String,
    pub done: u64,
    pub total: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Queue {
    pub name: String,
    pub limit: i64,
    pub queued: i64,
    pub running: i64,
}

/// Names one attempt at one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LeaseId {
    pub id: JobId,
    pub attempt: i64,
}

/// What jobs that are enqueued together have in common.
pub struct NewJob<'a> {
    pub queue: &'a str,
    pub kind: &'a str,
    pub asked_by: &'a str,
    pub on_death: OnDeath,
    pub priority: i64,
    pub not_before: Time,
}

/// How an attempt ended.
pub struct Ending {
    pub lease: LeaseId,
    /// `Queued` if the job is to run again.
    pub state: JobState,
    /// JSON.
    pub output: Option<String>,
    pub error: Option<String>,
}

impl<'a> NewJob<'a> {
    /// A job that may start at once.
    pub fn new(queue: &'a str, kind: &'a str, asked_by: &'a str, on_death: OnDeath) -> Self {
        Self { queue, kind, asked_by, on_death, priority: 0, not_before: Time(0) }
    }
}
