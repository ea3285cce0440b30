//! Accepts connections, and bounds how many there are and how long they may keep silent.

use std::{net::SocketAddr, time::Duration};

use axum::{Router, extract::ConnectInfo, serve::Listener};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

/// Half of the usual limit on open files. The rest are for the database and the providers.
const MOST_CONNECTIONS: usize = 512;
/// For a request's headers, and so also for an idle connection.
const HEADER_TIME: Duration = Duration::from_secs(30);
/// For the requests that are under way when the daemon stops.
const GRACE: Duration = Duration::from_secs(10);

pub async fn run(mut listener: TcpListener, router: Router, stop: &CancellationToken) {
    let mut connections = JoinSet::new();
    let shutdown = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            // A connection that failed is its client's business.
            Some(_) = connections.join_next() => {}
            (stream, peer) = Listener::accept(&mut listener), if connections.len() < MOST_CONNECTIONS => {
                // It fails only if the peer has gone, which the first read will find.
                stream.set_nodelay(true).ok();
                let router = TowerToHyperService::new(router.clone());
                let service = service_fn(move |mut request| {
                    request.extensions_mut().insert(ConnectInfo::<SocketAddr>(peer));
                    router.call(request)
                });
                connections.spawn(shutdown.watch(http.serve_connection(TokioIo::new(stream), service)));
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(GRACE, shutdown.shutdown()).await.is_err() {
        tracing::warn!("closing the web connections that have not finished");
    }
    connections.shutdown().await;
}
