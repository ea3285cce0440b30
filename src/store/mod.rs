//! Everything that Fanfare keeps, on SQLite or PostgreSQL.
//!
//! All SQL lives here, and each query is written once for both databases (see [`query`]). Reads are
//! methods of [`Store`], and writes are methods of [`Tx`]. A commit is on disk when it returns.

mod access;
mod audience;
mod audit;
mod backup;
mod batches;
mod bulk;
mod campaigns;
mod clock;
mod columns;
mod delete;
mod deliveries;
mod devices;
mod erasure;
mod group_commit;
mod history;
mod jobs;
mod lists;
mod messages;
mod open;
mod presence;
mod query;
mod restore;
mod retention;
mod rewind;
mod rules;
mod uploads;
mod wakeups;
mod witness;

use std::{path::PathBuf, sync::Arc};

use futures::future::BoxFuture;
use sqlx::{PgPool, Sqlite, SqlitePool, Transaction};

pub use self::{
    audience::Target,
    backup::{copy_sqlite, mark_as_backup, replace_sqlite, reserve_sqlite},
    batches::Backlog,
    bulk::Bulk,
    campaigns::NewCampaignRow,
    delete::Unwanted,
    erasure::{ErasureRecord, NUMBER_TABLES},
    group_commit::GroupCommit,
    jobs::Leased,
    messages::{MessageClaim, MessageOutcome, QueuedMessage},
    presence::{Presence, is_any_present},
    restore::MadeSafe,
    wakeups::{Topic, Wakeups},
    witness::Witness,
};
use self::{
    query::sql,
    rewind::{Guard, PostgresTx},
};

pub type Result<T> = sqlx::Result<T>;

#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    pools: Pools,
    guard: Guard,
    clock: clock::Clock,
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
    Postgres(PostgresTx),
}

impl Store {
    /// On PostgreSQL it waits while the database may have gone back in time; see [`rewind`].
    pub fn begin(&self) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async {
            Ok(match &self.0.pools {
                // A deferred transaction that read first would fail, not wait, when it came to write.
                Pools::Sqlite { writer, .. } => Tx::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?),
                Pools::Postgres(pool) => self.begin_checked(pool).await?,
            })
        })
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
            Self::Postgres(PostgresTx { inner, mark }) => {
                inner.commit().await?;
                if let Some(mark) = mark {
                    mark.remember();
                }
                Ok(())
            }
        }
    }
}
