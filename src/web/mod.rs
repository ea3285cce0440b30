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

use std::{net::SocketAddr, sync::Arc, thread};

use anyhow::Context;
use tokio::{
    net::TcpListener,
    runtime,
    sync::{oneshot, watch},
};
use tokio_util::sync::CancellationToken;

pub use self::{
    caller::Caller,
    problem::{Problem, Result},
    routes::{Route, Routes, Rule},
    visitor::{SetCookie, Visitor},
};
use crate::{
    Config, Fanfare, Live,
    access::Keyring,
    audience::device::{CountCache, Registrar},
    jobs::Worker,
    message::Intake,
    observe::liveness,
    store::Side,
};

/// What every request shares.
#[derive(Clone)]
pub struct Web {
    fanfare: Fanfare,
    config: watch::Receiver<Arc<Config>>,
    /// Holds the leases of exports.
    worker: Arc<Worker>,
    intake: Intake,
    registrar: Registrar,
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

/// As much as the main thread has.
const STACK: usize = 8 << 20;

/// Answers requests until it is time to stop, and then finishes those that have begun. It has a thread of
/// its own, so that no request can take the one that sends.
pub async fn serve(
    listener: TcpListener,
    routes: Routes,
    live: &Live,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let listener = listener.into_std()?;
    let live = live.on_side(Side::Web);
    let stop = stop.clone();
    let (done, ended) = oneshot::channel();
    thread::Builder::new().name("web".into()).stack_size(STACK).spawn(move || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let answering = async { answer(TcpListener::from_std(listener)?, routes, &live, &stop).await };
        match runtime {
            Ok(runtime) => done.send(runtime.block_on(answering)),
            Err(error) => done.send(Err(error.into())),
        }
    })?;
    ended.await.context("the web server failed")?
}

async fn answer(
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
        registrar: Registrar::start(),
        count_cache: CountCache::default(),
        keyring: Keyring::default(),
    };
    tokio::select! {
        () = server::run(listener, guard::around(routes.into_router(web)), stop) => Ok(()),
        never = liveness::beat("web server") => match never {},
    }
}
