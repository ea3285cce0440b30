//! `fanfare init`, `serve` and `worker`.

use std::{
    fs::File,
    io::Write,
    net::SocketAddr,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use futures::future::OptionFuture;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::{Global, describe, terminal::stop_signal};
use crate::{
    Fanfare, Live, config,
    daemon::{Daemon, systemd},
    jobs::Until,
    observe::metrics,
    web::{self, Routes},
};

#[derive(Default, clap::Args)]
pub struct Work {
    /// Do what is due and exit, for cron
    #[arg(long)]
    once: bool,
    /// Serve only this queue; may be repeated, and `send` stands for sending
    #[arg(long, value_name = "NAME")]
    queue: Vec<String>,
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS")]
    metrics_listen: Option<SocketAddr>,
}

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

pub async fn serve(global: &Global) -> anyhow::Result<()> {
    let fanfare = global.open().await?;
    if fanfare.store.users().await?.is_empty() {
        info!("nobody can sign in yet; add the first admin with `fanfare user add NAME`");
    }
    run(global, &fanfare, &Work::default(), Some((fanfare.config.listen, web::routes()))).await
}

pub async fn worker(global: &Global, work: &Work) -> anyhow::Result<()> {
    let port = work.metrics_listen.map(|address| (address, web::monitor::routes()));
    run(global, &global.open().await?, work, port).await
}

/// Works until Ctrl-C or SIGTERM, and then drains.
async fn run(
    global: &Global,
    fanfare: &Fanfare,
    work: &Work,
    port: Option<(SocketAddr, Routes)>,
) -> anyhow::Result<()> {
    let live = Live::new(fanfare);
    let stop = CancellationToken::new();
    let hang_ups = signal(SignalKind::hangup())?;
    // Before any reload is obeyed, so that neither can undo the other.
    fanfare.remember_only_app().await?;
    let service = async {
        let port = match port {
            Some((address, routes)) => Some((web::listen(address).await?, routes)),
            None => None,
        };
        let daemon = Daemon::start(&live, &work.queue).await?;
        systemd::ready();
        let working = async {
            let _stop_serving = stop.clone().drop_guard();
            daemon.run(if work.once { Until::NothingIsDue } else { Until::Stopped }, &stop).await
        };
        let serving = port.map(|(listener, routes)| web::serve(listener, routes, &live, &stop));
        tokio::try_join!(working, async { OptionFuture::from(serving).await.transpose() }).map(drop)
    };
    let obey_signals = async {
        tokio::select! {
            stopped = stop_signal() => stopped?,
            () = reload_at(hang_ups, global, &live) => {}
        }
        info!("stopping; waiting for the requests in flight");
        systemd::stopping();
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        failed = obey_signals => failed,
        never = systemd::feed_watchdog() => match never {},
        result = service => result,
    }
}

async fn reload_at(mut signals: Signal, global: &Global, live: &Live) {
    while signals.recv().await.is_some() {
        systemd::reloading();
        let reloaded = global.load().and_then(|config| live.reload(config));
        metrics::note_reload(reloaded.is_err());
        match reloaded.map_err(|error| describe(&error)) {
            Ok(()) => {
                info!("reloaded the settings");
                systemd::ready();
                if let Err(error) = live.current().remember_only_app().await {
                    warn!(
                        "cannot store the keys' default app; reload again before you add an app: {error:#}"
                    );
                }
            }
            Err(cause) => {
                error!("keeping the old settings: {cause}");
                systemd::reload_refused(&cause);
            }
        }
    }
}
