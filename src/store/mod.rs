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
mod default_app;
mod delete;
mod deliveries;
mod devices;
mod disk;
mod erasure;
mod group_commit;
mod history;
mod jobs;
mod lists;
mod messages;
mod moving;
mod open;
mod pools;
mod postgres;
mod presence;
mod query;
mod restore;
mod retention;
mod rewind;
mod rules;
mod test_sends;
mod uploads;
mod wakeups;
mod witness;

use std::sync::Arc;

use futures::future::BoxFuture;
use sqlx::{Sqlite, Transaction};
use tokio::sync::OwnedMutexGuard;

pub use self::{
    audience::Target,
    backup::{copy_sqlite, mark_as_backup, replace_sqlite, reserve_sqlite},
    batches::Backlog,
    bulk::Bulk,
    campaigns::NewCampaignRow,
    delete::Unwanted,
    disk::is_disk_refusing,
    erasure::{ErasureRecord, NUMBER_TABLES},
    group_commit::{GroupCommit, Writer},
    history::Listing,
    jobs::Leased,
    messages::{MessageClaim, MessageOutcome, QueuedMessage},
    moving::{Move, MoveSource, Table, refuse_if_moved},
    pools::Side,
    presence::{Presence, is_any_present},
    restore::MadeSafe,
    wakeups::{Topic, Wakeups},
    witness::Witness,
};
use self::{
    pools::Pools,
    query::sql,
    rewind::{Guard, PostgresTx},
};

pub type Result<T> = sqlx::Result<T>;

#[derive(Clone)]
pub struct Store(Arc<Inner>, Side);

struct Inner {
    pools: [Pools; <Side as strum::EnumCount>::COUNT],
    /// Only the holder may wait for SQLite's writer, so sending, which needs no turn, is not behind a crowd.
    turn_to_write: Arc<tokio::sync::Mutex<()>>,
    guard: Guard,
    clock: clock::Clock,
    /// Held by a query that reads a whole table, so that such queries leave others a connection.
    scanning: tokio::sync::Mutex<()>,
    wakeups: [tokio::sync::watch::Sender<()>; <Topic as strum::EnumCount>::COUNT],
}

/// A write transaction. Dropping it rolls it back.
pub enum Tx {
    Sqlite(Transaction<'static, Sqlite>, Option<OwnedMutexGuard<()>>),
    Postgres(PostgresTx),
}

impl Store {
    /// On PostgreSQL it waits while the database may have gone back in time; see [`rewind`].
    pub fn begin(&self) -> BoxFuture<'_, Result<Tx>> {
        Box::pin(async {
            Ok(match self.pools() {
                // A deferred transaction that read first would fail, not wait, when it came to write.
                Pools::Sqlite { writer, .. } => {
                    let turn = self.turn_to_write(writer).await?;
                    Tx::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?, turn)
                }
                Pools::Postgres(pool) => self.begin_checked(pool).await?,
            })
        })
    }
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(tx, _turn) => tx.commit().await.inspect_err(disk::note),
            Self::Postgres(PostgresTx { inner, mark }) => {
                inner.commit().await.inspect_err(disk::note)?;
                if let Some(mark) = mark {
                    mark.remember();
                }
                Ok(())
            }
        }
    }
}
