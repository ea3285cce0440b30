//! A pool that hands out only connections which have just answered.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::TryFutureExt;
use parking_lot::Mutex;
use sqlx::{
    ConnectOptions, Connection, Executor, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::time::timeout;

use super::Session;
use crate::store::Result;

/// Set by statement, since PgBouncer either refuses start-up parameters or drops them without a word.
const SETTINGS: &str = concat!(
    // The server ends a frozen worker's transaction, which frees its row locks.
    "SET idle_in_transaction_session_timeout = '10s';",
    // A claim must be on disk, whatever the server's default.
    "SET synchronous_commit = on;",
    // Our queries walk indexes. A plan that was made while a table was small must not scan it later.
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off",
);

const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// For what costs the server nothing. It is less than a witness's longest beat, which would cut it short.
const LONGEST_ANSWER: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Pool {
    connections: PgPool,
    /// When a connection was last found silent, on any side. The older ones are not worth trying.
    silent_at: Arc<Mutex<Option<Instant>>>,
    /// Keeps the questions about slow queries to one connection.
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Pool {
    pub(super) fn new(options: PgConnectOptions, size: u32) -> Self {
        let silent_at = Arc::new(Mutex::new(None::<Instant>));
        let connections = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(LONGEST_CONNECT)
            .after_connect(|connection, _| Box::pin(async { connection.execute(SETTINGS).await.map(drop) }))
            // `acquire` makes that test, with a deadline.
            .test_before_acquire(false)
            .before_acquire({
                let silent_at = silent_at.clone();
                move |_, connection| {
                    let is_newer = silent_at.lock().is_none_or(|at| connection.age < at.elapsed());
                    Box::pin(async move { Ok(is_newer) })
                }
            })
            .connect_lazy_with(options);
        Self { connections, silent_at, asking: Arc::default() }
    }

    /// The same database, through other connections.
    pub fn another(&self) -> Self {
        let connections = self.connections.options().clone().connect_lazy_with(self.options());
        Self { connections, silent_at: self.silent_at.clone(), asking: Arc::default() }
    }

    pub async fn acquire(&self) -> Result<Session> {
        match Session::greet(self.connections.acquire().await?, self.clone()).await {
            // That has ruled out every connection that was open, so this one is new.
            Err(_) => Session::greet(self.connections.acquire().await?, self.clone()).await,
            greeted => greeted,
        }
    }

    /// It has a pool to itself, because the driver waits without end for one that is dropped in silence.
    pub async fn listener(&self) -> Result<PgListener> {
        let mut listener = PgListener::connect_with(&self.another().connections).await?;
        listener.eager_reconnect(false);
        Ok(listener)
    }

    pub async fn close(&self) {
        self.connections.close().await;
    }

    pub(super) fn note_silence(&self) {
        *self.silent_at.lock() = Some(Instant::now());
    }

    /// Asks over a new connection whether a session is gone, or has been waiting for us for `patience`.
    /// One that is still writing its answer may only be on a slow link, and is given a minute.
    pub(super) async fn has_lost(&self, session: &str, patience: Duration) -> bool {
        let ask = || async {
            let _turn = self.asking.lock().await;
            let mut connection = self.options().connect().await?;
            let is_lost = sqlx::query_scalar(
                "SELECT NOT EXISTS (
                     SELECT FROM pg_stat_activity WHERE concat(pid, ' ', pg_postmaster_start_time()) = $1
                     AND (state LIKE 'idle%' AND state_change < now() - make_interval(secs => $2)
                         OR wait_event = 'ClientWrite' AND query_start < now() - INTERVAL '1 minute') IS NOT TRUE)",
            );
            let is_lost =
                is_lost.bind(session).bind(patience.as_secs_f64()).fetch_one(&mut connection).await?;
            connection.close().await.map(|()| is_lost)
        };
        // One late answer may only show that the server, or a pooler before it, is busy.
        match promptly(ask()).or_else(|_| promptly(ask())).await {
            Ok(is_lost) => is_lost,
            // A server that refuses, such as for too many connections, is there and may still answer.
            Err(error) => error.as_database_error().is_none(),
        }
    }

    fn options(&self) -> PgConnectOptions {
        (*self.connections.connect_options()).clone()
    }
}

/// A connection outside any pool, without our settings.
pub(super) async fn connect(options: &PgConnectOptions) -> Result<PgConnection> {
    timeout(LONGEST_CONNECT, options.connect()).await.unwrap_or_else(|_| Err(silence()))
}

/// Gives up on an exchange that a working server ends at once.
pub async fn promptly<T>(exchange: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(LONGEST_ANSWER, exchange).await.unwrap_or_else(|_| Err(silence()))
}

pub(super) fn silence() -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the server does not answer").into()
}
