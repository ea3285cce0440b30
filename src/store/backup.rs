//! Copies of a SQLite database, and putting one in the database's place.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use super::{
    Result, Store, Tx,
    open::{create_private, keep_from_opening, with_suffix},
    presence,
    query::json,
    sql,
};
use crate::{Msisdn, Time};

/// Copies a database as of one instant into the empty file `copy`. Writers do not wait for it.
pub async fn copy_sqlite(database: &Path, copy: &Path) -> anyhow::Result<()> {
    let name = copy.to_str().context("the file's name is not UTF-8")?;
    let mut source = SqliteConnectOptions::new().filename(database).connect().await?;
    let is_ours =
        "SELECT COUNT(*) = 2 FROM sqlite_schema WHERE name IN ('_sqlx_migrations', 'batch_entries')";
    let is_ours: bool = sqlx::query_scalar(is_ours).fetch_one(&mut source).await?;
    ensure!(is_ours, "it is not a Fanfare database");
    // Every row is read and every index rebuilt, so a damaged source fails here.
    sqlx::query("VACUUM INTO $1").bind(name).execute(&mut source).await?;
    Ok(source.close().await?)
}

/// Marks a copy that nothing else has open, and leaves it whole on disk, as one file.
pub async fn mark_as_backup(copy: &Path) -> anyhow::Result<()> {
    let mut connection = SqliteConnectOptions::new().filename(copy).connect().await?;
    sqlx::query("UPDATE controls SET is_backup = TRUE").execute(&mut connection).await?;
    connection.close().await?;
    Ok(File::open(copy)?.sync_all()?)
}

/// Fails if a daemon is running. Nothing opens the database until the lock that it returns is dropped.
pub async fn reserve_sqlite(database: &Path) -> anyhow::Result<File> {
    let opening = keep_from_opening(database).await?;
    refuse_if_running(database)?;
    Ok(opening)
}

pub(super) fn refuse_if_running(database: &Path) -> anyhow::Result<()> {
    ensure!(
        !presence::is_any_present(database)?,
        "Fanfare is running on {}; stop it first",
        database.display()
    );
    Ok(())
}

/// Puts `copy` in the place of a reserved `database`, which need not be readable. Returns where that went.
pub fn replace_sqlite(database: &Path, copy: &Path, suffix: &str) -> anyhow::Result<Option<PathBuf>> {
    create_private(copy)?;

    let aside = database.exists().then(|| with_suffix(database, suffix));
    // The log goes with its database: its latest commits are there, and they would corrupt any other.
    for part in ["", "-wal", "-shm"] {
        match fs::rename(with_suffix(database, part), with_suffix(database, &format!("{suffix}{part}"))) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
    }
    fs::rename(copy, database)?;
    Ok(aside)
}

impl Store {
    pub async fn is_backup(&self) -> Result<bool> {
        sql!("SELECT is_backup FROM controls").value(self).await
    }

    /// The audit entries that may have taken something away, after an id and from a time on: the action,
    /// the subject, and whether there is a new value.
    pub async fn withdrawals_since(&self, (id, time): (i64, Time)) -> Result<Vec<(String, String, bool)>> {
        sql!(
            "SELECT DISTINCT action, subject, new_value <> 'null' FROM audit WHERE id > $1 AND at >= $2 AND action IN
                 ('number.erase', 'opt_out.remove', 'key.revoke', 'user.remove', 'user.role', 'user.password')",
            id,
            time
        )
        .all(self)
        .await
    }
}

impl Tx {
    /// Adds opt-outs with the times that they had, and returns how many are new.
    pub async fn copy_opt_outs(&mut self, opt_outs: &[(Msisdn, Time)]) -> Result<u64> {
        sql!(
            "INSERT INTO opt_outs (msisdn, at)
             SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT) FROM jsonb_each($1) WHERE TRUE
             ON CONFLICT DO NOTHING",
            json(&Vec::from_iter(opt_outs.iter().map(|(number, at)| (number.0, at.0))))
        )
        .count(self)
        .await
    }
}
