//! `fanfare init`, `serve` and `worker`.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Global, terminal::stop_signal};
use crate::{Fanfare, config, daemon, jobs::Until};

pub fn init(global: &Global) -> anyhow::Result<()> {
    let file = global.config.clone().unwrap_or(PathBuf::from("fanfare.toml"));
    write_new(&file, config::TEMPLATE)?;
    global.print(&json!({ "config": file }), |_| {
        format!("Wrote {}. Set the region and name your provider's key in it.", file.display())
    })
}

/// Writes a file that only its owner can read, and never over another.
pub fn write_new(file: &Path, content: &str) -> anyhow::Result<()> {
    let created = File::options().write(true).create_new(true).mode(0o600).open(file);
    created
        .and_then(|mut file| file.write_all(content.as_bytes()))
        .with_context(|| format!("cannot write {}", file.display()))
}

/// Works until Ctrl-C or SIGTERM, and then drains.
pub async fn work(fanfare: &Fanfare, queues: &[String], until: Until) -> anyhow::Result<()> {
    let stop = CancellationToken::new();
    let stop_on_signal = async {
        stop_signal().await?;
        tracing::info!("stopping; waiting for the requests in flight");
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        failed = stop_on_signal => failed,
        result = daemon::work(fanfare, queues, until, &stop) => result,
    }
}
