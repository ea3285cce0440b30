//! Everything that Fanfare keeps, on SQLite or PostgreSQL.
//!
//! All SQL lives here, and each query is written once for both databases (see [`query`]). Reads are
//! methods of [`Store`], and writes are methods of [`Tx`]. A commit is on disk when it returns.

mod access;
mod audience;
mod audit;
mod backup;
mod campaigns;
mod deliveries;
mod devices;
mod erasure;
mod history;
mod jobs;
mod lists;
mod messages;
mod open;
mod presence;
mod query;
mod retention;
mod rules;
mod shares;
mod shrink;
mod uploads;
mod wakeups;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use sqlx::{PgPool, Postgres, Sqlite, SqlitePool, Transaction};

pub(crate) use self::query::text_column;
pub use self::{
    audience::Target,
    backup::{copy_sqlite, mark_as_backup, replace_sqlite},
    jobs::Leased,
    messages::{MessageClaim, NewDelivery, Queued, Settled},
    presence::Presence,
    shares::Backlog,
    shrink::Shrunk,
    wakeups::{Topic, Wakeups},
};
use self::{devices::numbers_json, query::sql};
use crate::Time;

pub type Result<T> = sqlx::Result<T>;

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    pools: Pools,
    /// How far the database's clock is ahead of this machine's.
    clock_lead_ms: AtomicI64,
    /// Held by a query that reads a whole table, so that such queries leave sending a connection.
    scanning: tokio::sync::Mutex<()>,
    wakeups: [tokio::sync::watch::Sender<()>; <Topic as strum::EnumCount>::COUNT],
}

enum Pools {
    /// SQLite has one writer. A pool of one queues this process's writers fairly, where SQLite's own
    /// busy handler would have them sleep and try again.
    Sqlite {
        readers: SqlitePool,
        writer: SqlitePool,
        file: PathBuf,
    },
    Postgres(PgPool),
}

/// A write transaction. Dropping it rolls it back.
pub enum Tx {
    Sqlite(Transaction<'static, Sqlite>),
    Postgres(Transaction<'static, Postgres>),
}

impl Store {
    pub fn begin(&self) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async {
            Ok(match &self.0.pools {
                // A deferred transaction that read first would fail, not wait, when it came to write.
                Pools::Sqlite { writer, .. } => Tx::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?),
                Pools::Postgres(pool) => Tx::Postgres(pool.begin().await?),
            })
        })
    }

    /// The time by the database's clock, so that machines agree on leases and send times.
    pub fn now(&self) -> Time {
        Time(jiff::Timestamp::now().as_millisecond() + self.0.clock_lead_ms.load(Relaxed))
    }

    pub async fn sync_clock(&self) -> Result<()> {
        if let Pools::Postgres(_) = self.0.pools {
            let asked = self.now();
            let there: Time = sql!("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)")
                .value(self)
                .await?;
            // Move only as far as the round trip proves, so that a slow answer cannot shift the clock.
            self.0.clock_lead_ms.fetch_add(there.0 - there.0.min(self.now().0).max(asked.0), Relaxed);
        }
        Ok(())
    }

    /// Steps aside after a bulk transaction that took `held`, so that sending keeps SQLite's one lock
    /// most of the time. Returns whether anything is being sent, and so whether the next transaction
    /// should be kept to about 10 ms.
    pub async fn bulk_pause(&self, held: Duration) -> Result<bool> {
        if matches!(self.0.pools, Pools::Postgres(_)) {
            return Ok(false);
        }
        let sending =
            sql!("SELECT EXISTS (SELECT 1 FROM campaigns WHERE state = 'running')").value(self).await?;
        // Another process finds the lock only by trying again, so there must be gaps even when idle.
        tokio::time::sleep(if sending { held * 4 } else { held / 20 }).await;
        Ok(sending)
    }

    /// Waits for the connections to close, which lets SQLite fold its log into the database.
    pub async fn close(&self) {
        match &self.0.pools {
            Pools::Sqlite { readers, writer, .. } => {
                readers.close().await;
                writer.close().await;
            }
            Pools::Postgres(pool) => pool.close().await,
        }
    }
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(tx) => tx.commit().await,
            Self::Postgres(tx) => tx.commit().await,
        }
    }
}
