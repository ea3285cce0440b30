//! `fanfare doctor`, `backup`, `restore`, `move` and `erase`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;

use super::{Global, system_user, terminal::with_progress};
use crate::upkeep::{
    backup::{self, Carried, Restored},
    doctor::{self, Finding, Level},
    erasure::{self, Erased, Removed},
    moving::{self, Moved},
};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Restore {
    /// The backup to put in the place of the SQLite database
    file: Option<PathBuf>,
    /// Make the database safe as it is, after restoring it by other means
    #[arg(long)]
    in_place: bool,
}

#[derive(clap::Args)]
pub struct Move {
    /// An empty database, as postgres://USER@HOST/NAME; PGPASSWORD can give the password
    #[arg(long, value_name = "URL")]
    to: String,
}

pub async fn doctor(global: &Global) -> anyhow::Result<()> {
    let findings = doctor::examine(global.load()).await;
    global.print(&findings, |findings| {
        let width = findings.iter().map(|finding| finding.check.len()).max().unwrap_or(0);
        let line =
            |Finding { check, level, detail }: &Finding| format!("{level:8} {check:width$}  {detail}\n");
        findings.iter().map(line).collect()
    })?;
    let failed = findings.iter().filter(|finding| finding.level == Level::Failed).count();
    ensure!(failed == 0, "{failed} of {} checks failed", findings.len());
    Ok(())
}

pub async fn backup(global: &Global, file: &Path) -> anyhow::Result<()> {
    backup::backup(&global.open().await?, file).await?;
    global.print(&json!({ "backup": file }), |_| format!("Wrote {}.", file.display()))
}

pub async fn restore(global: &Global, Restore { file, .. }: Restore) -> anyhow::Result<()> {
    let restored = match file {
        Some(file) => backup::restore(global.load()?, &system_user(), &file).await?,
        None => backup::restore_in_place(&global.load()?, &system_user()).await?,
    };
    global.print(&restored, describe_restored)
}

fn describe_restored(Restored { replaced, made_safe, carried }: &Restored) -> String {
    let mut lines = vec!["Restored. Everybody must sign in again.".to_owned()];
    for (ids, what) in [(&made_safe.paused, "Paused"), (&made_safe.drafts, "Drafts")] {
        if !ids.is_empty() {
            lines.push(format!("{what}, and perhaps sent since the backup: campaign {}.", listed(ids)));
        }
    }
    match carried {
        Some(Carried { erasures, opt_outs, opt_ins, revoked_keys, removed_users, changed_users, left }) => {
            lines.push(format!(
                "Carried over from the old database: erasures {erasures}; opt-outs {opt_outs}; opt-ins {opt_ins}; \
                 revoked keys {}; removed users {}; users with a new password or role {}.",
                listed(revoked_keys),
                listed(removed_users),
                listed(changed_users)
            ));
            lines.extend_from_slice(left);
            lines.push("Whatever else happened after the backup was made is not in it.".into());
        }
        None => lines.push(
            "Whatever happened after the backup was made is not in it. Repeat the erasures, opt-outs, \
             revocations of keys and changes to users."
                .into(),
        ),
    }
    lines.extend(replaced.iter().map(|file| format!("The old database is now {}.", file.display())));
    lines.join("\n")
}

fn listed(items: &[impl ToString]) -> String {
    if items.is_empty() {
        "none".into()
    } else {
        Vec::from_iter(items.iter().map(ToString::to_string)).join(", ")
    }
}

pub async fn move_to(global: &Global, Move { to }: Move) -> anyhow::Result<()> {
    let config = global.load()?;
    let moved = with_progress(async |progress| moving::move_to(&config, &system_user(), &to, progress).await);
    global.print(&moved.await?, |Moved { to, rows }| {
        format!(
            "Moved {} rows in {} tables, and checked their counts.\n\
             Set `database` to {to}, with its password and parameters, and start Fanfare.\n\
             The old file can no longer be used. It holds phone numbers, so delete it when you are satisfied.",
            rows.values().sum::<i64>(),
            rows.len()
        )
    })
}

pub async fn erase(global: &Global, numbers: &[String]) -> anyhow::Result<()> {
    let fanfare = global.open().await?;
    let numbers: Vec<_> =
        numbers.iter().map(|number| fanfare.config.number("number", number)).collect::<Result<_, _>>()?;
    global.print(&erasure::erase(&fanfare, &numbers).await?, |Erased { removed, left }| {
        let Removed { devices, lists, campaigns, messages, rejected_rows, uploads } = removed;
        let mut lines = vec![format!(
            "Erased {}. Devices: {devices}. Lists: {lists}. Campaigns: {campaigns}. \
             Single messages: {messages}. Rejected rows: {rejected_rows}. Uploads: {}.",
            listed(&numbers),
            uploads.len()
        )];
        if !uploads.is_empty() {
            lines.push(format!(
                "Deleted, and to be uploaded again without the number: upload {}.",
                listed(uploads)
            ));
        }
        lines.extend_from_slice(left);
        lines.join("\n")
    })
}
