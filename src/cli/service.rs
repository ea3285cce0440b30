//! `fanfare init`, `serve` and `worker`.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Global, terminal::stop_signal};
use crate::{Fanfare, config, daemon, jobs::Until, web};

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

/// Runs the daemon beside its web side.
pub async fn serve(fanfare: &Fanfare) -> anyhow::Result<()> {
    let listener = web::listen(fanfare.config.listen).await?;
    let (_, config) = watch::channel(fanfare.config.clone());
    until_signal(async |stop| {
        let work = daemon::work(fanfare, &[], Until::Stopped, stop);
        tokio::try_join!(work, web::serve(listener, fanfare, config, stop)).map(drop)
    })
    .await
}

pub async fn work(fanfare: &Fanfare, queues: &[String], until: Until) -> anyhow::Result<()> {
    until_signal(async |stop| daemon::work(fanfare, queues, until, stop).await).await
}

/// Works until Ctrl-C or SIGTERM, and then drains.
async fn until_signal(
    work: impl AsyncFnOnce(&CancellationToken) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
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
        result = work(&stop) => result,
    }
}
