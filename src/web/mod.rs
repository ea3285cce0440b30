//! The web side: the back office's pages and the API, on one port.
//!
//! ```text
//! server        guard                  routes           api or pages
//! connections   headers, CSRF, limits  who may call it  a thin handler, and then an operation
//! ```
//!
//! Whatever goes wrong on the way becomes a [`Problem`].

mod api;
mod caller;
mod download;
mod guard;
pub mod monitor;
mod pages;
mod problem;
mod routes;
mod server;
mod visitor;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;

pub use self::{
    caller::Caller,
    problem::{Problem, Result},
    routes::{Route, Routes, Rule},
    visitor::{SetCookie, Visitor},
};
use crate::{
    Config, Fanfare, Live, access::Keyring, audience::device::CountCache, jobs::Worker, message::Intake,
};

/// What every request shares.
#[derive(Clone)]
pub struct Web {
    fanfare: Fanfare,
    config: watch::Receiver<Arc<Config>>,
    /// Holds the leases of exports.
    worker: Arc<Worker>,
    intake: Intake,
    count_cache: CountCache,
    keyring: Keyring,
}

impl Web {
    /// The installation, under the settings that are in force now.
    pub fn fanfare(&self) -> Fanfare {
        Fanfare { config: self.config.borrow().clone(), ..self.fanfare.clone() }
    }
}

/// Everything that is served.
pub fn routes() -> Routes {
    api::routes().merge(pages::routes()).merge(monitor::routes())
}

/// Takes the port. It comes before any other work, so that a second daemon fails at once.
pub async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on {address}; choose another address in `listen` or `--metrics-listen`")
    })?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    Ok(listener)
}

/// Answers requests until it is time to stop, and then finishes those that have begun.
pub async fn serve(
    listener: TcpListener,
    routes: Routes,
    live: &Live,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let worker = Worker::join(&live.store).await?;
    let intake = Intake::start(&live.current());
    let web = Web {
        fanfare: live.current(),
        config: live.subscribe(),
        worker,
        intake,
        count_cache: CountCache::default(),
        keyring: Keyring::default(),
    };
    server::run(listener, guard::around(routes.into_router(web)), stop).await;
    Ok(())
}
