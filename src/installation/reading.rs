//! Reads a file as a job: on a thread of its own, reporting its progress, and stopping when cancelled.

use fanfare_reader::Watcher;
use tokio::{runtime::Handle, sync::oneshot};

use super::Fanfare;
use crate::jobs::{Cancelled, Progress};

/// Runs `work` on a thread of its own, where it may block on files as well as await the store.
/// Dropping the future ends it at its next wait or report.
pub async fn on_own_thread<T: Send + 'static>(
    fanfare: &Fanfare,
    progress: &Progress,
    work: impl AsyncFnOnce(&Fanfare, &Progress) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let fanfare = fanfare.clone();
    let mut progress = progress.clone();
    progress.cancellation = progress.cancellation.child_token();
    let _cancel_on_drop = progress.cancellation.clone().drop_guard();
    let (abandon, abandoned) = oneshot::channel::<()>();
    let thread = tokio::task::spawn_blocking(move || {
        Handle::current().block_on(async {
            tokio::select! {
                biased;
                _ = abandoned => Err(Cancelled.into()),
                result = work(&fanfare, &progress) => result,
            }
        })
    });
    let result = thread.await?;
    drop(abandon);
    result
}

impl Watcher for Progress {
    fn report(&self, step: &str, done: u64, total: Option<u64>) -> anyhow::Result<()> {
        Ok(Progress::report(self, step, done, total)?)
    }
}
