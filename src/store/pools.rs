//! Each side of a process has connections of its own, so that no side can keep another waiting for one.

use std::path::PathBuf;

use sqlx::SqlitePool;
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::{Result, Store, postgres};

#[derive(Clone, Copy, PartialEq, strum::EnumCount)]
pub enum Side {
    /// Jobs and commands.
    Jobs,
    Sending,
    Web,
}

pub(super) enum Pools {
    /// SQLite has one writer, which the sides share. A pool of one queues this process's writers fairly,
    /// where SQLite's own busy handler would have them sleep and try again.
    Sqlite {
        readers: SqlitePool,
        writer: SqlitePool,
        file: PathBuf,
    },
    Postgres(postgres::Pool),
}

impl Pools {
    /// The same for another side. It opens no connection until one is needed.
    pub fn another(&self) -> Self {
        match self {
            Self::Sqlite { readers, writer, file } => {
                let readers =
                    readers.options().clone().connect_lazy_with((*readers.connect_options()).clone());
                Self::Sqlite { readers, writer: writer.clone(), file: file.clone() }
            }
            Self::Postgres(pool) => Self::Postgres(pool.another()),
        }
    }
}

impl Store {
    /// The same database, through the connections of `side`. A connection to PostgreSQL belongs to the
    /// runtime that opened it, so each side must stay on one runtime.
    pub fn on_side(&self, side: Side) -> Self {
        Self(self.0.clone(), side)
    }

    pub(super) fn pools(&self) -> &Pools {
        &self.0.pools[self.1 as usize]
    }

    pub(super) async fn turn_to_write(&self, writer: &SqlitePool) -> Result<Option<OwnedMutexGuard<()>>> {
        if self.1 == Side::Sending {
            return Ok(None);
        }
        let turn = timeout(writer.options().get_acquire_timeout(), self.0.turn_to_write.clone().lock_owned());
        turn.await.map(Some).map_err(|_| sqlx::Error::PoolTimedOut)
    }

    /// Waits for the connections to close, which lets SQLite fold its log into the database.
    pub async fn close(&self) {
        for pools in &self.0.pools {
            match pools {
                Pools::Sqlite { readers, .. } => readers.close().await,
                Pools::Postgres(pool) => pool.close().await,
            }
        }
        if let Pools::Sqlite { writer, .. } = self.pools() {
            writer.close().await;
        }
    }
}
