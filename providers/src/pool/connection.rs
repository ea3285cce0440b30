//! One HTTP/2 connection: its streams, its health, and whether a failed request was processed.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    task::Poll,
    time::Duration,
};

use bytes::Bytes;
use futures::stream;
use h2::{
    Reason,
    client::{ResponseFuture, SendRequest},
};
use http::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tower_service::Service;

use super::{Policy, Shared, transport::Transport};
use crate::{Answer, Network, network::BoxError, reply::Reply};

/// The most streams to use when a peer allows more, since one cut connection loses them all.
const MAX_STREAMS: usize = 1000;
/// Under a stream's initial window, so a body is read without granting more. h2 returns the
/// connection's share when the stream is dropped.
const MAX_BODY: usize = 32 * 1024;
const CONNECTION_WINDOW: u32 = 4 << 20;
const HUNG_UP: &str = "it closed the connection or does not speak HTTP/2";

/// Held by the pool and by each reserved stream. The last to let go closes the socket.
pub(super) struct Connection {
    sender: SendRequest<Bytes>,
    health: Arc<Health>,
    taken: AtomicUsize,
    policy: Policy,
    dialled_at: Instant,
    body_timeout: Duration,
    _driver: AbortOnDropHandle<()>,
}

/// What the task that drives a connection knows of it.
struct Health {
    limit: AtomicUsize,
    retired: AtomicBool,
    reads: Arc<AtomicU64>,
    pool: Weak<Shared>,
}

impl Connection {
    /// Returns once the peer has stated its stream limit.
    pub async fn dial(
        origin: &Uri,
        policy: Policy,
        network: &Network,
        pool: Weak<Shared>,
    ) -> Result<Arc<Self>, BoxError> {
        let dial = async {
            let socket = TokioIo::new(network.connector("h2").call(origin.clone()).await?);
            let reads = Arc::<AtomicU64>::default();
            let (sender, h2) = h2::client::Builder::new()
                .initial_max_send_streams(0)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .enable_push(false)
                .handshake(Transport::new(socket, reads.clone()))
                .await?;

            let health = Arc::new(Health { limit: 0.into(), retired: false.into(), reads, pool });
            let (ready, became_ready) = oneshot::channel();
            let driver = tokio::spawn(health.clone().drive(h2, sender.clone(), network.idle, ready));
            let _driver = AbortOnDropHandle::new(driver);
            became_ready.await.map_err(|_| HUNG_UP)?;
            let dialled_at = Instant::now();
            let body_timeout = network.connect_timeout();
            Ok(Arc::new(Self { sender, health, taken: 0.into(), policy, dialled_at, body_timeout, _driver }))
        };
        timeout(network.connect_timeout(), dial).await.map_err(|_| "timed out")?
    }

    pub fn unless_retired(self: Arc<Self>) -> Result<Arc<Self>, BoxError> {
        if self.is_retired() { Err(HUNG_UP.into()) } else { Ok(self) }
    }

    pub fn limit(&self) -> usize {
        self.health.limit.load(SeqCst)
    }

    pub fn taken(&self) -> usize {
        self.taken.load(SeqCst)
    }

    pub fn is_retired(&self) -> bool {
        self.health.retired.load(SeqCst)
    }

    pub fn retire(&self) {
        self.health.retire();
    }

    /// Takes up to `wanted` free streams. The pool's lock keeps two callers from taking the same.
    pub fn reserve(self: &Arc<Self>, wanted: usize) -> Option<Streams> {
        let count = self.limit().saturating_sub(self.taken()).min(wanted);
        (count > 0).then(|| {
            self.taken.fetch_add(count, SeqCst);
            Streams { sender: self.sender.clone(), connection: self.clone(), count }
        })
    }

    fn head<B>(&self, response: &Response<B>) -> Reply {
        let id = self.policy.id_header.and_then(|name| response.headers().get(name)?.to_str().ok());
        Reply { id: id.map(Into::into), ..Reply::head(response.status(), response.headers()) }
    }

    fn release(&self, count: usize) {
        // Nobody waits while any connection has room.
        let was_full = count > 0 && self.taken.fetch_sub(count, SeqCst) >= self.limit();
        if was_full && let Some(pool) = self.health.pool.upgrade() {
            pool.changed.notify_waiters();
        }
    }
}

impl Health {
    /// Runs the connection until it ends, passing on the peer's stream limit and its GOAWAY.
    async fn drive(
        self: Arc<Self>,
        mut h2: h2::client::Connection<impl AsyncRead + AsyncWrite + Unpin>,
        mut sender: SendRequest<Bytes>,
        idle: Duration,
        ready: oneshot::Sender<()>,
    ) {
        let mut ready = Some(ready);
        let traffic = poll_fn(|context| {
            let ended = Pin::new(&mut h2).poll(context);
            let limit = h2.max_concurrent_send_streams().min(MAX_STREAMS);
            if ended.is_ready() || matches!(sender.poll_ready(context), Poll::Ready(Err(_))) {
                self.retire();
            } else if self.limit.swap(limit, SeqCst) != limit {
                ready.take().map(|ready| ready.send(()));
                Shared::update(&self.pool, |_| ());
            }
            ended
        });
        let mut traffic = pin!(traffic);
        loop {
            let reads = self.reads();
            tokio::select! {
                _ = &mut traffic => return,
                () = sleep(idle) => self.retire_if_silent_since(reads),
            }
        }
    }

    fn reads(&self) -> u64 {
        self.reads.load(SeqCst)
    }

    fn retire_if_silent_since(&self, reads: u64) {
        if self.reads() == reads {
            self.retire();
        }
    }

    fn retire(&self) {
        if !self.retired.swap(true, SeqCst) {
            Shared::update(&self.pool, |_| ());
        }
    }
}

/// Streams reserved on one connection.
pub(super) struct Streams {
    sender: SendRequest<Bytes>,
    connection: Arc<Connection>,
    count: usize,
}

impl Streams {
    pub fn len(&self) -> usize {
        self.count
    }

    /// Spends one stream. `None` means that the peer cannot have seen a whole request.
    pub fn send(&mut self, request: Request<()>, body: Bytes) -> Option<Exchange> {
        self.count = self.count.checked_sub(1)?;
        let reads = self.connection.health.reads();
        let Some(response) = self.write(request, body) else {
            self.connection.release(1);
            return None;
        };
        Some(Exchange { response, connection: self.connection.clone(), reads })
    }

    fn write(&mut self, request: Request<()>, body: Bytes) -> Option<ResponseFuture> {
        if self.connection.is_retired() {
            return None;
        }
        let (response, mut stream) = self.sender.send_request(request, false).ok()?;
        stream.send_data(body, true).ok()?;
        Some(response)
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.connection.release(self.count);
    }
}

/// A request on its way. It holds its stream until it is dropped.
pub(super) struct Exchange {
    response: ResponseFuture,
    connection: Arc<Connection>,
    /// How often the connection had been read from when the request was written.
    reads: u64,
}

impl Exchange {
    pub async fn reply(mut self) -> Result<Reply, Answer> {
        let (mut reply, mut body) = match (&mut self.response).await {
            Ok(response) => (self.connection.head(&response), response.into_body()),
            Err(error) if was_not_processed(&error) => return Err(Answer::unsent()),
            Err(_) => return Err(Answer::cut_off()),
        };
        // A body that stalls must not hide its head. One that is already here arms no timer.
        let chunks = stream::poll_fn(|context| body.poll_data(context));
        timeout(self.connection.body_timeout, reply.read_body(chunks, MAX_BODY)).await.ok();
        if (self.connection.policy.spoils_connection)(&reply, self.connection.dialled_at) {
            self.connection.retire();
        }
        Ok(reply)
    }
}

impl Drop for Exchange {
    /// A slow answer on a busy connection says nothing about the connection; total silence does.
    fn drop(&mut self) {
        self.connection.health.retire_if_silent_since(self.reads);
        self.connection.release(1);
    }
}

/// h2 hands a peer's GOAWAY only to the streams above its last stream id.
fn was_not_processed(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM))
}
