//! The job that removes what is no longer wanted.

use serde::{Deserialize, Serialize};

use super::retention;
use crate::{
    Fanfare,
    audience::{list, upload},
    jobs::{Job, Options, Progress},
    rules,
};

/// Removes what is no longer wanted, in small batches.
#[derive(Serialize, Deserialize)]
pub struct CleanUp;

impl CleanUp {
    /// Enqueues it if it has something to do, so that the history of jobs is not all clean-ups.
    pub async fn enqueue_if_needed(fanfare: &Fanfare) -> anyhow::Result<()> {
        let is_needed = list::needs_clean_up(fanfare).await?
            || !upload::abandoned(fanfare).await?.is_empty()
            || rules::needs_clean_up(fanfare).await?
            || retention::is_due(fanfare).await?;
        if is_needed && !fanfare.store.has_open_job(Self::QUEUE, Self::KIND).await? {
            fanfare.jobs().enqueue(&Self, Options::default()).await?;
        }
        Ok(())
    }
}

impl Job for CleanUp {
    const KIND: &str = "clean up";
    const QUEUE: &str = "chores";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = ();

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<()> {
        for upload in upload::abandoned(&fanfare).await? {
            progress.until_cancelled(upload::abandon(&fanfare, upload)).await??;
        }
        progress.until_cancelled(rules::clean_up(&fanfare)).await??;
        progress.until_cancelled(list::clean_up(&fanfare)).await??;
        progress.until_cancelled(retention::prune(&fanfare)).await?
    }
}
