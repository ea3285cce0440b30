//! Backups, and restoring one so that nothing is sent twice unasked.
//!
//! A copy cannot know what was sent after it was made. Any campaign that had not ended in it may have
//! gone out since, whatever its state and its time, so none sends again until a person says so.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use tempfile::TempPath;

use crate::{
    Config, Fanfare,
    campaign::{Campaign, CampaignId, Change, State},
    config::Database,
    store,
};

#[derive(Debug, Serialize)]
pub struct Restored {
    /// Where the database that was replaced has been put.
    pub replaced: Option<PathBuf>,
    /// The campaigns that wait for somebody to resume or cancel them.
    pub paused: Vec<CampaignId>,
    pub drafts: Vec<CampaignId>,
}

/// Writes a copy that only its owner can read. It appears whole or not at all, and never over a file.
pub async fn backup(fanfare: &Fanfare, to: &Path) -> anyhow::Result<()> {
    let Database::Sqlite(database) = &fanfare.config.database else {
        bail!("back PostgreSQL up with pg_dump, and run `fanfare restore --in-place` after restoring that");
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
        bail!("restore PostgreSQL with its own tools, and then run `fanfare restore --in-place`");
    };
    let database = database.canonicalize().unwrap_or(database);
    let workshop = tempfile::Builder::new().prefix(".restore").tempdir_in(folder_of(&database)?)?;
    let prepare = async {
        let copy = copy_beside(&workshop.path().join("copy"), from).await?;
        let config = Config { database: Database::Sqlite(copy.to_path_buf()), ..config };
        let fanfare = Fanfare::open(config, actor).await?;
        let restored = make_safe(&fanfare).await?;
        fanfare.store.close().await;
        // A second copy is one file, whatever became of the first one's log.
        anyhow::Ok((copy_beside(&database, &copy).await?, restored, fanfare.store.now()))
    };
    let (copy, restored, now) =
        prepare.await.with_context(|| format!("cannot restore {}", from.display()))?;

    let replaced = store::replace_sqlite(&database, &copy, &format!(".replaced-{}", now.0)).await?;
    File::open(folder_of(&database)?)?.sync_all()?;
    Ok(Restored { replaced, ..restored })
}

/// Makes a database safe that has gone back in time. It is harmless to repeat.
pub async fn make_safe(fanfare: &Fanfare) -> anyhow::Result<Restored> {
    let mut restored = Restored { replaced: None, paused: Vec::new(), drafts: Vec::new() };
    for id in fanfare.store.open_campaigns().await? {
        let mut change = Change::begin(fanfare, id).await?;
        let (state, ids) = match change.status().state {
            State::Draft => (State::Draft, &mut restored.drafts),
            state if state.has_ended() => continue,
            _ => (State::Paused, &mut restored.paused),
        };
        let reason = reason(&change.locked.campaign);
        change.enter(state, reason);
        change.commit("restore").await?;
        ids.push(id);
    }
    let mut tx = fanfare.store.begin().await?;
    tx.cancel_open_jobs(fanfare.store.now()).await?;
    tx.abandon_messages("it was waiting in a backup that has been restored, and may have been sent since")
        .await?;
    tx.skip_campaign_ids().await?;
    tx.mark_as_restored().await?;
    fanfare.audit(&mut tx, "restore", "everything", (), &restored).await?;
    tx.commit().await?;
    Ok(restored)
}

fn reason(Campaign { status, counts, .. }: &Campaign) -> String {
    format!(
        "restored from a backup in which it was {}, with {} waiting. Whether any of those were sent it \
         afterwards is not known, and they would get it twice; find out before it is sent, or cancel it",
        status.state, counts.waiting
    )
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
