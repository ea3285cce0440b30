//! The port and its connections. Each connection is one task, with no task for a request.

use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    io, mem,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use h2::{Reason, RecvStream, server::SendResponse};
use http::{HeaderValue, Request, header::CONNECTION};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Mutex, Notify},
    task::JoinSet,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::BoxError;
use crate::{
    keys::APNS_HOST,
    one_stream,
    world::{self, Link, World},
};

const STREAMS: u32 = 100;
const MAX_BODY: usize = 4 << 20;

pub(crate) struct Server {
    address: SocketAddr,
    site: Arc<Site>,
    port: Mutex<Port>,
}

struct Site {
    world: Arc<World>,
    tls: TlsAcceptor,
    silence: Notify,
}

enum Port {
    Open {
        stop: CancellationToken,
        task: AbortOnDropHandle<()>,
    },
    /// Bound without listening, which refuses callers and keeps the number from being handed out.
    Closed(TcpSocket),
    /// A change of state failed.
    Lost,
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

impl Server {
    pub fn start(socket: TcpSocket, tls: Arc<ServerConfig>, world: Arc<World>) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let site = Arc::new(Site { world, tls: tls.into(), silence: Notify::new() });
        Ok(Self { address, port: Mutex::new(site.listen(socket)?), site })
    }

    pub async fn refuse_connections(&self, refuse: bool) -> io::Result<()> {
        let mut port = self.port.lock().await;
        let socket = match mem::replace(&mut *port, Port::Lost) {
            open @ Port::Open { .. } if !refuse => {
                *port = open;
                return Ok(());
            }
            Port::Open { stop, task } => {
                stop.cancel();
                task.await?;
                self.bind_again().await?
            }
            Port::Closed(socket) => socket,
            Port::Lost => bind(self.address)?,
        };
        *port = if refuse { Port::Closed(socket) } else { self.site.listen(socket)? };
        Ok(())
    }

    /// A child process that is being started holds a copy of the old listener for a moment.
    async fn bind_again(&self) -> io::Result<TcpSocket> {
        for _ in 0..100 {
            match bind(self.address) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                bound => return bound,
            }
        }
        bind(self.address)
    }

    pub fn drop_connections_silently(&self) {
        self.site.silence.notify_waiters();
    }
}

impl Site {
    fn listen(self: &Arc<Self>, socket: TcpSocket) -> io::Result<Port> {
        let stop = CancellationToken::new();
        let task = tokio::spawn(self.clone().accept(socket.listen(1024)?, stop.clone()));
        Ok(Port::Open { stop, task: AbortOnDropHandle::new(task) })
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok((socket, _)) => drop(connections.spawn(self.clone().attend(socket))),
                // Most likely out of file descriptors, which only time mends.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
        drop(listener);
        connections.shutdown().await;
    }

    /// Serves a connection until it ends, or is silenced and then left open.
    async fn attend(self: Arc<Self>, socket: TcpStream) {
        let serve = pin!(async {
            socket.set_nodelay(true)?;
            let socket = self.tls.accept(socket).await?;
            let (_, tls) = socket.get_ref();
            match (tls.alpn_protocol(), tls.server_name()) {
                (Some(b"h2"), Some(APNS_HOST)) => {
                    serve_http2(&self.world, one_stream::at_first(socket, STREAMS), true).await
                }
                (Some(b"h2"), _) => serve_http2(&self.world, socket, false).await,
                _ => serve_http1(&self.world, socket).await,
            }
        });
        tokio::select! {
            biased;
            () = self.silence.notified() => pending().await,
            served = serve => {
                if let Err(error) = served {
                    tracing::debug!(%error, "a connection to the sandbox failed");
                }
            }
        }
    }
}

async fn serve_http1(world: &World, socket: TlsStream<TcpStream>) -> Result<(), BoxError> {
    let link = &Link::default();
    let service = service_fn(|request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let response = match Limited::new(body, MAX_BODY).collect().await {
            Ok(body) => world.respond(link, &head, &body.to_bytes()).await,
            Err(_) => None,
        };
        let mut response = response.unwrap_or_else(|| world::empty(400));
        if link.closing.load(Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response.map(Full::new))
    });
    Ok(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service).await?)
}

async fn serve_http2(
    world: &World,
    socket: impl AsyncRead + AsyncWrite + Unpin,
    mut has_one_stream: bool,
) -> Result<(), BoxError> {
    let mut h2 = h2::server::Builder::new()
        .max_concurrent_streams(STREAMS)
        .initial_connection_window_size(1 << 20)
        .handshake(socket)
        .await?;
    let link = Link { http2: true, ..Link::default() };
    let mut streams = FuturesUnordered::new();
    // Every answer that is due is queued before the connection is polled, so that they share one write.
    poll_fn(|context| {
        loop {
            while let Poll::Ready(Some(_)) = streams.poll_next_unpin(context) {}
            if has_one_stream && link.authenticated.load(Relaxed) {
                // This fails until the client has acknowledged the first SETTINGS.
                has_one_stream = h2.set_initial_window_size(one_stream::SAME_WINDOW).is_err();
            }
            if link.closing.swap(false, Relaxed) {
                h2.graceful_shutdown();
            }
            let mut arrival = Poll::Ready(ready!(h2.poll_accept(context)));
            while let Poll::Ready(accepted) = arrival {
                let Some((request, responder)) = accepted.transpose()? else { return Poll::Ready(Ok(())) };
                streams.push(serve_stream(world, &link, request, responder));
                arrival = h2.poll_accept(context);
            }
        }
    })
    .await
}

async fn serve_stream(
    world: &World,
    link: &Link,
    request: Request<RecvStream>,
    mut responder: SendResponse<Bytes>,
) -> Result<(), h2::Error> {
    let (head, mut chunks) = request.into_parts();
    let mut body = Vec::new();
    while let Some(chunk) = chunks.data().await.transpose()? {
        if body.len() > MAX_BODY {
            return Err(Reason::ENHANCE_YOUR_CALM.into());
        }
        body.extend_from_slice(&chunk);
        chunks.flow_control().release_capacity(chunk.len())?;
    }
    let response = tokio::select! {
        biased;
        response = world.respond(link, &head, &body) => response,
        _ = poll_fn(|context| responder.poll_reset(context)) => return Ok(()),
    };
    let Some((head, body)) = response.map(http::Response::into_parts) else {
        responder.send_reset(Reason::REFUSED_STREAM);
        return Ok(());
    };
    responder.send_response(http::Response::from_parts(head, ()), false)?.send_data(body, true)
}
