//! Keeps bulk writes out of the way of sending, as a series of short transactions.

use std::time::{Duration, Instant};

use super::{Pools, Result, Store, Tx, sql};

/// A series of transactions, each sized by how long the last one took.
pub struct Bulk<'a> {
    store: &'a Store,
    rows: usize,
    began: Instant,
}

impl<'a> Bulk<'a> {
    const WHILE_SENDING: Duration = Duration::from_millis(10);
    const WHILE_IDLE: Duration = Duration::from_millis(40);
    /// On a disk where even an empty commit is slow, smaller transactions would only add commits.
    const FEWEST_ROWS: usize = 200;
    const MOST_ROWS: usize = 20_000;

    pub fn new(store: &'a Store) -> Self {
        Self { store, rows: 500, began: Instant::now() }
    }

    /// How many rows the next transaction should take.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub async fn begin(&mut self) -> Result<Tx> {
        let tx = self.store.begin().await?;
        self.began = Instant::now();
        Ok(tx)
    }

    pub async fn commit(&mut self, tx: Tx) -> Result<()> {
        tx.commit().await?;
        let held = self.began.elapsed();
        let target = if self.store.bulk_pause(held).await? { Self::WHILE_SENDING } else { Self::WHILE_IDLE };
        let scaled = self.rows as f64 * target.div_duration_f64(held).clamp(0.25, 1.5);
        self.rows = (scaled as usize).clamp(Self::FEWEST_ROWS, Self::MOST_ROWS);
        Ok(())
    }
}

impl Store {
    /// Steps aside after a bulk transaction that took `held`, so that sending keeps SQLite's one lock
    /// most of the time. Returns whether anything is being sent, and so whether the next transaction
    /// should be kept to about 10 ms.
    pub async fn bulk_pause(&self, held: Duration) -> Result<bool> {
        if matches!(self.pools(), Pools::Postgres(_)) {
            return Ok(false);
        }
        let sending =
            sql!("SELECT EXISTS (SELECT 1 FROM campaigns WHERE state = 'running')").value(self).await?;
        // Another process finds the lock only by trying again, so there must be gaps even when idle.
        tokio::time::sleep(if sending { held * 4 } else { held / 20 }).await;
        Ok(sending)
    }
}
