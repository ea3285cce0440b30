//! Moves a stopped installation from SQLite to PostgreSQL. At no moment can both send.
//!
//! | If it is interrupted | What can send | Running it again |
//! | --- | --- | --- |
//! | While copying | The file | Copies everything |
//! | After marking the file | Neither | Copies everything, to the same address only |
//! | After PostgreSQL's commit | PostgreSQL | Finds the commit, and notes in the file that it is finished |

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use crate::{
    Config, Store,
    config::Database,
    jobs::Progress,
    store::{Move, MoveSource},
};

const ACTION: &str = "move";

#[derive(Debug, Serialize)]
pub struct Moved {
    /// Without its password.
    pub to: String,
    /// By table.
    pub rows: BTreeMap<String, i64>,
}

pub async fn move_to(config: &Config, actor: &str, url: &str, progress: &Progress) -> anyhow::Result<Moved> {
    let Database::Sqlite(file) = &config.database else {
        bail!("the database is on PostgreSQL already; move it with PostgreSQL's own tools");
    };
    let mut target = Database::try_from(url.to_owned()).map_err(anyhow::Error::msg).context("--to")?;
    ensure!(matches!(target, Database::Postgres(_)), "--to: write postgres://USER@HOST/NAME");
    if let Some(ca_file) = &config.ca_file {
        target.trust(ca_file, url);
    }
    let moving =
        progress.cancellation.run_until_cancelled(Box::pin(move_file(file, &target, actor, progress)));
    let moved = moving.await.context("interrupted; run the command again")?;
    moved.with_context(|| format!("cannot move {}", config.database))
}

async fn move_file(
    file: &Path,
    target: &Database,
    actor: &str,
    progress: &Progress,
) -> anyhow::Result<Moved> {
    let mut source = MoveSource::open(file).await?;
    ensure!(!source.is_backup().await?, "it is a backup; run `fanfare restore --in-place` first");
    let mut mark = source.interrupted_move().await?.unwrap_or_else(|| Move {
        id: hex::encode(rand::random::<[u8; 16]>()),
        target: target.to_string(),
        is_finished: false,
    });
    // The first target may have committed, and be sending.
    ensure!(mark.target == target.to_string(), "{mark}");
    let tables = source.tables().await?;

    let store = Store::open(target).await?;
    let mut tx = store.begin().await?;
    tx.prepare_for_move(&tables).await?;
    let entry = serde_json::json!({ "id": mark.id }).to_string();
    if !tx.has_audit_entry(ACTION, &entry).await? {
        if let Some(table) = tx.used_table(&tables).await? {
            bail!("{target} is not empty, since it has rows in {table}; name a new database");
        }
        let total = tables.iter().map(|table| table.rows as u64).sum();
        let mut done = 0;
        let copied = |rows| {
            done += rows;
            // A cancellation drops the whole move.
            let _ = progress.report("Copying rows", done, Some(total));
        };
        tx.copy_tables(&mut source, &tables, copied).await?;
        let change = (serde_json::to_string(&file.to_string_lossy())?, entry);
        tx.add_audit_entry(store.now(), actor, ACTION, "everything", change).await?;
        source.mark(&mark, &tables).await?;
    }
    tx.commit().await.with_context(|| mark.to_string())?;

    mark.is_finished = true;
    source.mark(&mark, &tables).await?;
    source.close().await?;
    Ok(Moved { to: mark.target, rows: tables.into_iter().map(|table| (table.name, table.rows)).collect() })
}
