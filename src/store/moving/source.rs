//! The SQLite file that is being moved.

use std::{fs::File, path::Path, time::Duration};

use anyhow::ensure;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteSynchronous},
};

use super::Move;
use crate::store::{
    Result,
    backup::{refuse_if_running, reserve_sqlite},
    open::migrated,
    query::quoted,
};

/// Only a restore of a SQLite file reads these, so PostgreSQL has no such tables.
const LEFT_BEHIND: [&str; 2] = ["erasures", "erasure_keys"];
/// Few, because a row may be a part of an upload.
const ROWS_READ_AHEAD: usize = 32;

/// Nobody else opens the file or writes to it while this exists.
pub struct MoveSource {
    pub(super) connection: SqliteConnection,
    _reserved: File,
}

pub struct Table {
    pub name: String,
    pub rows: i64,
    /// How many of them the migrations put there.
    pub(super) initial_rows: i64,
    /// Quoted, and separated by commas.
    pub(super) columns: String,
    /// The highest id that it has handed out, even if that row is gone.
    pub(super) last_id: i64,
}

impl MoveSource {
    /// Fails if a daemon is running. It brings the schema up to date, as opening a store does.
    pub async fn open(file: &Path) -> anyhow::Result<Self> {
        ensure!(file.exists(), "it does not exist");
        let file = file.canonicalize()?;
        let _reserved = reserve_sqlite(&file).await?;
        let options = SqliteConnectOptions::new()
            .filename(&file)
            .busy_timeout(Duration::from_secs(10))
            .synchronous(SqliteSynchronous::Full)
            .row_buffer_size(ROWS_READ_AHEAD)
            .disable_statement_logging();
        let mut connection = options.connect().await?;
        if let Some(mark) = Move::read(&mut connection).await? {
            ensure!(!mark.is_finished, "{mark}");
        }
        migrated(sqlx::migrate!("migrations/sqlite").run(&mut connection).await)?;
        connection.execute("BEGIN IMMEDIATE").await?;
        // One that had opened the file before it was reserved may have started since.
        refuse_if_running(&file)?;
        Ok(Self { connection, _reserved })
    }

    pub async fn interrupted_move(&mut self) -> Result<Option<Move>> {
        Move::read(&mut self.connection).await
    }

    pub async fn is_backup(&mut self) -> Result<bool> {
        sqlx::query_scalar("SELECT is_backup FROM controls").fetch_one(&mut self.connection).await
    }

    /// Those that are to be copied.
    pub async fn tables(&mut self) -> anyhow::Result<Vec<Table>> {
        let mut new = SqliteConnection::connect("sqlite::memory:").await?;
        sqlx::migrate!("migrations/sqlite").run(&mut new).await?;
        let known = table_names(&mut new).await?;

        let file = &mut self.connection;
        let mut tables = Vec::new();
        for name in table_names(file).await? {
            let columns = sqlx::query_scalar("SELECT name FROM pragma_table_info($1)");
            let columns: Vec<String> = columns.bind(&name).fetch_all(&mut *file).await?;
            let last_id =
                sqlx::query_scalar("SELECT COALESCE(MAX(seq), 0) FROM sqlite_sequence WHERE name = $1");
            tables.push(Table {
                rows: count(file, &name).await?,
                initial_rows: if known.contains(&name) { count(&mut new, &name).await? } else { 0 },
                columns: Vec::from_iter(columns.iter().map(|column| quoted(column))).join(", "),
                last_id: last_id.bind(&name).fetch_one(&mut *file).await?,
                name,
            });
        }
        Ok(tables)
    }

    /// From when this returns, the file refuses every write.
    pub async fn mark(&mut self, mark: &Move, tables: &[Table]) -> Result<()> {
        mark.write(&mut self.connection, tables).await?;
        self.connection.execute("COMMIT; BEGIN IMMEDIATE").await.map(drop)
    }

    pub async fn close(self) -> Result<()> {
        self.connection.close().await
    }
}

async fn table_names(file: &mut SqliteConnection) -> Result<Vec<String>> {
    let names = "SELECT name FROM sqlite_schema
                 WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_*' ORDER BY name";
    let mut names: Vec<String> = sqlx::query_scalar(names).fetch_all(file).await?;
    names.retain(|name| !LEFT_BEHIND.contains(&name.as_str()));
    Ok(names)
}

async fn count(file: &mut SqliteConnection, table: &str) -> Result<i64> {
    sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {}", quoted(table)))).fetch_one(file).await
}
