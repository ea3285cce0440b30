//! A borrowed connection, on which nothing waits for a server that has vanished.
//!
//! A failover may send no reset, and the system takes a quarter of an hour to give up. A deadline on every
//! query would also end those that are only slow. So once an answer is late, a new connection asks the
//! server whether it is still working on it.

use std::time::Duration;

use futures::FutureExt;
use sqlx::{AssertSqlSafe, Executor, PgConnection, Postgres, pool::PoolConnection};
use tokio::time::sleep;

use super::{
    Pool,
    pool::{promptly, silence},
};
use crate::store::Result;

/// How long a query runs before the server is asked about it, and between such questions.
const PATIENCE: Duration = Duration::from_secs(4);

/// Dropping it rolls back its transaction, if it has one.
pub struct Session {
    /// Taken only when it is dropped or detached.
    connection: Option<PoolConnection<Postgres>>,
    pool: Pool,
    /// The server's process and start. After a failover, another session may have the same process id.
    id: String,
    is_in_transaction: bool,
    is_reusable: bool,
    is_lost: bool,
}

impl Session {
    pub(super) async fn greet(connection: PoolConnection<Postgres>, pool: Pool) -> Result<Self> {
        let mut session = Self {
            connection: Some(connection),
            pool,
            id: String::new(),
            is_in_transaction: false,
            is_reusable: true,
            is_lost: false,
        };
        let id = sqlx::query_scalar("SELECT concat(pg_backend_pid(), ' ', pg_postmaster_start_time())");
        match promptly(id.fetch_one(borrowed(&mut session.connection))).await {
            Ok(id) => session.id = id,
            Err(error) => {
                session.is_lost = true;
                session.pool.note_silence();
                return Err(error);
            }
        }
        Ok(session)
    }

    /// Waits for `work` for as long as the server is busy with it.
    pub async fn run<'a, T, F>(&'a mut self, work: impl FnOnce(&'a mut PgConnection) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Self { connection, pool, id, is_lost, .. } = self;
        let loss = async {
            sleep(PATIENCE).await;
            while !pool.has_lost(id, PATIENCE / 2).boxed().await {
                sleep(PATIENCE).await;
            }
        };
        if !*is_lost {
            tokio::select! {
                biased;
                result = work(borrowed(connection)) => return result,
                () = loss => pool.note_silence(),
            }
        }
        *is_lost = true;
        Err(silence())
    }

    /// `statements` start with `BEGIN`.
    pub async fn begin(mut self, statements: String) -> Result<Self> {
        self.is_in_transaction = true;
        self.run(|connection| connection.execute(AssertSqlSafe(statements))).await?;
        Ok(self)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.run(|connection| connection.execute("COMMIT")).await?;
        self.is_in_transaction = false;
        Ok(())
    }

    pub(super) fn close_on_drop(&mut self) {
        self.is_reusable = false;
    }

    /// Takes the connection out of the pool for good.
    pub fn detach(mut self) -> PgConnection {
        self.connection.take().expect("a session has its connection until it ends").detach()
    }
}

fn borrowed(connection: &mut Option<PoolConnection<Postgres>>) -> &mut PgConnection {
    connection.as_mut().expect("a session has its connection until it ends")
}

/// The driver would give the connection back after a ping with no deadline, and so lose its place in the pool.
impl Drop for Session {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        if self.is_lost || !self.is_reusable {
            return drop(connection.detach());
        }
        let is_in_transaction = self.is_in_transaction;
        tokio::spawn(async move {
            if is_in_transaction && promptly(connection.execute("ROLLBACK")).await.is_err() {
                return drop(connection.detach());
            }
            // Giving up closes it.
            let _ = promptly(connection.return_to_pool().map(Ok)).await;
        });
    }
}
