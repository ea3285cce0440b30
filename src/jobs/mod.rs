//! Background work, kept in the database. This module knows nothing of push.
//!
//! A [`Worker`] takes a [`Lease`] on a job, commits that, and only then works, so no transaction stays
//! open. A job is orphaned when its worker's process dies, or when its lease runs out because the
//! process froze.

mod progress;
mod worker;

use serde::Serialize;

pub use self::{
    progress::{Cancelled, Progress, Report},
    worker::{Lease, Worker},
};
use crate::store::text_column;

pub type JobId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::AsRefStr, strum::EnumString)]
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

/// Names one attempt at one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
pub struct LeaseId {
    pub id: JobId,
    pub attempt: i64,
}

pub struct NewJob<'a> {
    pub queue: &'a str,
    pub kind: &'a str,
    /// JSON.
    pub input: &'a str,
    pub asked_by: &'a str,
}
