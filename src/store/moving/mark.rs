//! The mark that a move leaves in the old file.

use std::{fmt, path::Path};

use anyhow::bail;
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection, sqlite::SqliteConnectOptions};

use super::Table;
use crate::store::{Result, query::quoted};

#[derive(sqlx::FromRow)]
pub struct Move {
    /// The target's audit log has it too, if the copy was committed.
    pub id: String,
    /// Without its password.
    pub target: String,
    pub is_finished: bool,
}

/// Why the old file cannot be used.
impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = &self.target;
        if self.is_finished {
            write!(
                f,
                "it has been moved to {target}; set `database` to the whole URL that you gave `fanfare move`"
            )
        } else {
            write!(f, "its move to {target} was interrupted; run `fanfare move` again, to the same address")
        }
    }
}

impl Move {
    pub(in crate::store) async fn read(file: &mut SqliteConnection) -> Result<Option<Self>> {
        let is_marked = "SELECT COUNT(*) > 0 FROM sqlite_schema WHERE name = '_move'";
        if !sqlx::query_scalar::<_, bool>(is_marked).fetch_one(&mut *file).await? {
            return Ok(None);
        }
        sqlx::query_as("SELECT id, target, is_finished FROM _move").fetch_optional(file).await
    }

    /// Its triggers stop a process that already has the file open, or whose release knows no such mark.
    /// Nothing is sent without a write.
    pub(super) async fn write(&self, file: &mut SqliteConnection, tables: &[Table]) -> Result<()> {
        file.execute(
            "CREATE TABLE IF NOT EXISTS _move (id TEXT PRIMARY KEY, target TEXT, is_finished BOOLEAN)",
        )
        .await?;
        let mark = sqlx::query("REPLACE INTO _move VALUES ($1, $2, $3)");
        mark.bind(&self.id).bind(&self.target).bind(self.is_finished).execute(&mut *file).await?;
        let message = format!("the database has been moved to {}", self.target).replace('\'', "''");
        for Table { name, .. } in tables {
            for write in ["INSERT", "UPDATE", "DELETE"] {
                let trigger = format!(
                    "CREATE TRIGGER IF NOT EXISTS {} BEFORE {write} ON {}
                     BEGIN SELECT RAISE(ABORT, '{message}'); END",
                    quoted(&format!("_move {write} {name}")),
                    quoted(name)
                );
                file.execute(AssertSqlSafe(trigger)).await?;
            }
        }
        Ok(())
    }
}

/// A file that cannot be read passes: a restore must be able to replace it.
pub async fn refuse_if_moved(file: &Path) -> anyhow::Result<()> {
    let read = async {
        // One that could write would fold the log into a file that a restore is to keep as it is.
        let options = SqliteConnectOptions::new().filename(file).read_only(true);
        let mut connection = SqliteConnection::connect_with(&options).await?;
        let mark = Move::read(&mut connection).await;
        connection.close().await.and(mark)
    };
    if let Ok(Some(mark)) = read.await {
        bail!("{mark}");
    }
    Ok(())
}
