//! What a running job says of itself, and how it learns that it should stop.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{JobId, Report};
use crate::store::{self, Tx};

/// A job's side of the conversation. Nothing here blocks, so threads and tasks can both use it.
#[derive(Clone, Default)]
pub struct Progress {
    /// The job, unless the work runs outside the queue.
    pub job: Option<JobId>,
    pub cancellation: CancellationToken,
    report: watch::Sender<Report>,
}

#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

impl Progress {
    /// Progress that is also cancelled when `parent` is.
    pub(super) fn under(parent: &CancellationToken) -> Self {
        Self { cancellation: parent.child_token(), ..Self::default() }
    }

    /// Drops `work` if the job is cancelled first.
    pub async fn until_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, Cancelled> {
        self.cancellation.run_until_cancelled(work).await.ok_or(Cancelled)
    }

    /// Says how far a step has come. It fails once the job is cancelled, so `?` stops the work.
    pub fn report(&self, step: &str, done: u64, total: Option<u64>) -> Result<(), Cancelled> {
        self.report.send_replace(Report { step: step.into(), done, total });
        if self.cancellation.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Counts records that `tx` changes for good. The count commits with them, so it is exact even after a kill.
    pub async fn count_stored(&self, tx: &mut Tx, records: u64) -> store::Result<()> {
        match self.job {
            Some(job) => tx.add_to_stored(job, records).await,
            None => Ok(()),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Report> {
        self.report.subscribe()
    }
}
