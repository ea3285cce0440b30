//! What a job's result comes to.

use super::{Cancelled, Ending, JobState, LeaseId};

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
