//! Accepts connections, and bounds how many there are and how long they may keep silent.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Router, body::Body, extract::ConnectInfo, serve::Listener};
use futures::TryFutureExt;
use http_body_util::BodyExt;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    task::{AbortHandle, JoinSet},
};
use tokio_util::sync::CancellationToken;

/// Half of the usual limit on open files. The rest are for the database and the providers.
const MOST_CONNECTIONS: usize = 512;
/// For a request's headers, and so also for an idle connection.
const HEADER_TIME: Duration = Duration::from_secs(30);
/// For the requests that are under way when the daemon stops.
const GRACE: Duration = Duration::from_secs(10);
/// A connection that has been idle for less may be about to send a request, or still writing an answer.
const LEAST_IDLE: Duration = Duration::from_secs(1);

/// Since when a connection has had no request under way.
#[derive(Clone)]
struct IdleSince(Arc<Mutex<Option<Instant>>>);

/// Lasts from a request's headers to the end of its answer.
struct Busy(IdleSince);

pub async fn run(mut listener: TcpListener, router: Router, stop: &CancellationToken) {
    let mut connections = JoinSet::new();
    let mut open = HashMap::new();
    let shutdown = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
    loop {
        let is_full = connections.len() >= MOST_CONNECTIONS;
        if is_full {
            close_the_longest_idle(open.values());
        }
        tokio::select! {
            () = stop.cancelled() => break,
            // A connection that failed is its client's business.
            Some(ended) = connections.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, _)| id));
            }
            () = tokio::time::sleep(LEAST_IDLE / 10), if is_full => {}
            (stream, peer) = Listener::accept(&mut listener), if !is_full => {
                // It fails only if the peer has gone, which the first read will find.
                stream.set_nodelay(true).ok();
                let router = TowerToHyperService::new(router.clone());
                let idle = IdleSince(Arc::new(Mutex::new(Some(Instant::now()))));
                let watched = idle.clone();
                let service = service_fn(move |mut request| {
                    request.extensions_mut().insert(ConnectInfo::<SocketAddr>(peer));
                    let busy = Busy::from_now(idle.clone());
                    router.call(request).map_ok(|answer| answer.map(|body| busy.until_the_end_of(body)))
                });
                let task = connections.spawn(shutdown.watch(http.serve_connection(TokioIo::new(stream), service)));
                open.insert(task.id(), (watched, task));
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(GRACE, shutdown.shutdown()).await.is_err() {
        tracing::warn!("closing the web connections that have not finished");
    }
    connections.shutdown().await;
}

fn close_the_longest_idle<'a>(open: impl Iterator<Item = &'a (IdleSince, AbortHandle)>) {
    let idle = open.filter_map(|(idle, task)| Some(((*idle.0.lock())?, task)));
    if let Some((since, task)) = idle.min_by_key(|(since, _)| *since)
        && since.elapsed() >= LEAST_IDLE
    {
        task.abort();
    }
}

impl Busy {
    fn from_now(idle: IdleSince) -> Self {
        *idle.0.lock() = None;
        Self(idle)
    }

    fn until_the_end_of(self, body: Body) -> Body {
        // The closure owns `self`, and unlike `map_frame` this keeps the body's length.
        Body::new(body.map_err(move |error| {
            let _busy = &self;
            error
        }))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        *self.0.0.lock() = Some(Instant::now());
    }
}
