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
    presence, sql,
};
use crate::{Time, campaign::CampaignId};

/// More campaigns than anybody creates between two backups.
const SKIPPED_IDS: i64 = 1000;

/// Copies a database as of one instant into the empty file `copy`. Writers do not wait for it.
pub async fn copy_sqlite(database: &Path, copy: &Path) -> anyhow::Result<()> {
    let name = copy.to_str().context("the file's name is not UTF-8")?;
    let mut source = SqliteConnectOptions::new().filename(database).connect().await?;
    let is_ours =
        "SELECT COUNT(*) = 2 FROM sqlite_schema WHERE name IN ('_sqlx_migrations', 'share_entries')";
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

/// Puts `copy` in the place of `database`, which need not be readable. Returns where the old one went.
pub async fn replace_sqlite(database: &Path, copy: &Path, suffix: &str) -> anyhow::Result<Option<PathBuf>> {
    let _opening = keep_from_opening(database).await?;
    ensure!(
        !presence::is_any_present(database)?,
        "Fanfare is running on {}; stop it first",
        database.display()
    );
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

    /// The campaigns that can still send.
    pub async fn open_campaigns(&self) -> Result<Vec<CampaignId>> {
        sql!(
            "SELECT id FROM campaigns WHERE state IN ('draft', 'scheduled', 'running', 'paused') ORDER BY id"
        )
        .values(self)
        .await
    }
}

impl Tx {
    pub async fn mark_as_restored(&mut self) -> Result<()> {
        sql!("UPDATE controls SET is_backup = FALSE").run(self).await
    }

    /// Cancels every job that has not ended, other than shares.
    pub async fn cancel_open_jobs(&mut self, now: Time) -> Result<()> {
        sql!(
            "UPDATE jobs SET state = 'cancelled', worker = NULL, ended_at = $1, error = 'cancelled by a restore'
             WHERE ended_at IS NULL AND on_death <> 'managed'",
            now
        )
        .run(self)
        .await
    }

    /// Passes over the ids that campaigns may have had since the copy was made. A phone would take a new
    /// campaign under such an id for the one that it already has.
    pub async fn skip_campaign_ids(&mut self) -> Result<()> {
        if let Self::Postgres(_) = self {
            let skip =
                sql!("SELECT setval('campaigns_id_seq', nextval('campaigns_id_seq') + $1)", SKIPPED_IDS);
            return skip.run(self).await;
        }
        let skip = sql!("UPDATE sqlite_sequence SET seq = seq + $1 WHERE name = 'campaigns'", SKIPPED_IDS);
        if skip.count(self).await? == 0 {
            sql!("INSERT INTO sqlite_sequence VALUES ('campaigns', $1)", SKIPPED_IDS).run(self).await?;
        }
        Ok(())
    }
}
