//! Keeps bulk work out of the way of sending: off the runtime's threads, and in short transactions.

use std::time::{Duration, Instant};

use tokio::{runtime::Handle, sync::oneshot};

use crate::{
    Fanfare, Store,
    jobs::{Cancelled, Progress},
    store::Tx,
};

/// Runs `work` on a thread of its own, where it may block on files as well as await the store.
/// Dropping the future ends it at its next wait or report.
pub async fn on_own_thread<T: Send + 'static>(
    fanfare: &Fanfare,
    progress: &Progress,
    work: impl AsyncFnOnce(&Fanfare, &Progress) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (fanfare, mut progress) = (fanfare.clone(), progress.clone());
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

/// A series of transactions, each sized by how long the last one took.
pub struct Pace<'a> {
    store: &'a Store,
    rows: usize,
    began: Instant,
}

impl<'a> Pace<'a> {
    const WHILE_SENDING: Duration = Duration::from_millis(10);
    const WHILE_IDLE: Duration = Duration::from_millis(40);
    /// On a disk where even an empty commit is slow, smaller batches would only add commits.
    const FEWEST_ROWS: usize = 200;
    const MOST_ROWS: usize = 20_000;

    pub fn new(store: &'a Store) -> Self {
        Self { store, rows: 500, began: Instant::now() }
    }

    /// How many rows the next transaction should take.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub async fn begin(&mut self) -> anyhow::Result<Tx> {
        let tx = self.store.begin().await?;
        self.began = Instant::now();
        Ok(tx)
    }

    pub async fn commit(&mut self, tx: Tx) -> anyhow::Result<()> {
        tx.commit().await?;
        let held = self.began.elapsed();
        let target = if self.store.bulk_pause(held).await? { Self::WHILE_SENDING } else { Self::WHILE_IDLE };
        let scaled = self.rows as f64 * target.div_duration_f64(held).clamp(0.25, 1.5);
        self.rows = (scaled as usize).clamp(Self::FEWEST_ROWS, Self::MOST_ROWS);
        Ok(())
    }
}
