//! A job as the database holds it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Cancelled, Report};
use crate::{Time, store::text_column};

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
text_column!(JobState);

/// What becomes of a job whose worker has died.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum OnDeath {
    Fail,
    RunAgain,
    /// The code that enqueued it leases and recovers it. The queue does not list, limit or cancel it.
    Managed,
}
text_column!(OnDeath);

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

/// Names one attempt at one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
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

impl Ending {
    pub(super) fn of(lease: LeaseId, result: Result<Option<String>, &anyhow::Error>) -> Self {
        let (state, output, error) = match result {
            Ok(output) => (JobState::Done, output, None),
            Err(error) if error.chain().any(|cause| cause.is::<Cancelled>()) => {
                (JobState::Cancelled, None, None)
            }
            // PostgreSQL's text cannot hold a NUL, and an ending that cannot be stored would never end.
            Err(error) => (JobState::Failed, None, Some(format!("{error:#}").replace('\0', ""))),
        };
        Self { lease, state, output, error }
    }
}
