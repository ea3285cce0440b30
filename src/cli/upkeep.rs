//! `fanfare doctor`, `backup`, `restore` and `erase`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;

use super::{Global, system_user};
use crate::{
    backup::{self, Restored},
    doctor::{self, Finding, Level},
    erasure::{self, Erased},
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
        None => backup::make_safe(&global.open().await?).await?,
    };
    global.print(&restored, describe_restored)
}

fn describe_restored(Restored { replaced, paused, drafts }: &Restored) -> String {
    let mut lines = vec!["Restored. Whatever happened after the backup was made is not in it.".to_owned()];
    for (ids, what) in [(paused, "Paused"), (drafts, "Drafts")] {
        if !ids.is_empty() {
            let ids = Vec::from_iter(ids.iter().map(ToString::to_string)).join(", ");
            lines.push(format!("{what}, and perhaps sent since the backup: campaign {ids}."));
        }
    }
    lines.extend(replaced.iter().map(|file| format!("The old database is now {}.", file.display())));
    lines.join("\n")
}

pub async fn erase(global: &Global, number: &str) -> anyhow::Result<()> {
    let fanfare = global.open().await?;
    let number = fanfare.config.number("number", number)?;
    global.print(&erasure::erase(&fanfare, number).await?, |erased| {
        let Erased { devices, lists, campaigns, messages, rejected_rows } = erased;
        format!(
            "Erased {number}. Devices: {devices}. Lists: {lists}. Campaigns: {campaigns}. \
             Single messages: {messages}. Rejected rows: {rejected_rows}."
        )
    })
}
