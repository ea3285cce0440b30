//! Backups, and restoring one so that nothing is sent twice unasked.

mod carry;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use tempfile::TempPath;

pub use self::carry::Carried;
use crate::{
    Config, Fanfare, Store,
    config::Database,
    store::{self, MadeSafe},
};

#[derive(Debug, Serialize)]
pub struct Restored {
    /// Where the database that was replaced has been put.
    pub replaced: Option<PathBuf>,
    #[serde(flatten)]
    pub made_safe: MadeSafe,
    /// A restore in place has nothing to carry over from.
    pub carried: Option<Carried>,
}

/// Writes a copy that only its owner can read. It appears whole or not at all, and never over a file.
pub async fn backup(fanfare: &Fanfare, to: &Path) -> anyhow::Result<()> {
    let Database::Sqlite(database) = &fanfare.config.database else {
        bail!("back PostgreSQL up with pg_dump");
    };
    ensure!(!to.exists(), "{} exists; name a new file", to.display());
    let write = async {
        let copy = copy_beside(to, database).await?;
        store::mark_as_backup(&copy).await?;
        copy.persist_noclobber(to)?;
        anyhow::Ok(File::open(folder_of(to)?)?.sync_all()?)
    };
    write.await.with_context(|| format!("cannot write {}", to.display()))?;
    fanfare.audit_alone("backup", "everything", (), to).await
}

/// Replaces a SQLite database with a copy, which is made safe first. The old database is kept.
pub async fn restore(config: Config, actor: &str, from: &Path) -> anyhow::Result<Restored> {
    let Database::Sqlite(database) = config.database.clone() else {
        bail!(
            "restore PostgreSQL with its own tools; Fanfare notices that, and pauses what could be sent twice"
        );
    };
    let database = database.canonicalize().unwrap_or(database);
    let _reserved = store::reserve_sqlite(&database).await?;
    store::refuse_if_moved(&database)
        .await
        .with_context(|| format!("cannot replace {}", database.display()))?;
    let workshop = tempfile::Builder::new().prefix(".restore").tempdir_in(folder_of(&database)?)?;
    let prepare = async {
        let copy = copy_beside(&workshop.path().join("copy"), from).await?;
        let config = Config { database: Database::Sqlite(copy.to_path_buf()), ..config };
        let fanfare = Fanfare::open(config, actor).await?;
        let last = carry::last_entry(&fanfare.store).await?;
        let made_safe = fanfare.store.make_safe(actor).await?;
        let carried = carry::carry_over(&database, &fanfare, last).await?;
        fanfare.audit_alone("restore.carry_over", "everything", (), &carried).await?;
        let restored = Restored { replaced: None, made_safe, carried: Some(carried) };
        fanfare.store.close().await;
        // A second copy is one file, whatever became of the first one's log, and has no deleted rows.
        anyhow::Ok((copy_beside(&database, &copy).await?, restored, fanfare.store.now()))
    };
    let (copy, restored, now) =
        prepare.await.with_context(|| format!("cannot restore {}", from.display()))?;

    let replaced = store::replace_sqlite(&database, &copy, &format!(".replaced-{}", now.0))?;
    File::open(folder_of(&database)?)?.sync_all()?;
    Ok(Restored { replaced, ..restored })
}

/// Makes a database safe that has gone back in time, without waiting for any worker to vouch for it.
pub async fn restore_in_place(config: &Config, actor: &str) -> anyhow::Result<Restored> {
    let store = Store::open_as_it_is(&config.database).await?;
    Ok(Restored { replaced: None, made_safe: store.make_safe(actor).await?, carried: None })
}

/// A private, temporary copy of the database `source`, in the folder of `neighbour`.
async fn copy_beside(neighbour: &Path, source: &Path) -> anyhow::Result<TempPath> {
    let copy =
        tempfile::Builder::new().prefix(".fanfare").tempfile_in(folder_of(neighbour)?)?.into_temp_path();
    store::copy_sqlite(source, &copy).await?;
    File::open(&copy)?.sync_all()?;
    Ok(copy)
}

fn folder_of(file: &Path) -> std::io::Result<PathBuf> {
    Ok(std::path::absolute(file)?.with_file_name(""))
}
