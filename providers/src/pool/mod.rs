//! HTTP/2 connections to one origin, as many as the reservations need.
//!
//! A reserved stream is within the peer's limit, so its request is written at once instead of queueing
//! unseen. A retired connection takes no new requests, and closes when its last one ends.

mod client;
mod connection;
mod transport;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Uri};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet, time::Instant};

pub(crate) use self::client::{PooledClient, Wire};
use self::connection::{Connection, Streams};
use crate::{Answer, Network, network::unreachable, reply::Reply};

const MAX_CONNECTIONS: usize = 128;
const MAX_DIALS: usize = 32;
/// The stream limit to expect until a peer has stated its own.
const USUAL_STREAMS: usize = 100;
/// How long a failed dial stops the pool from growing, while it has other connections.
const DIAL_PAUSE: Duration = Duration::from_millis(250);

/// What a provider asks of its connections.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    /// With more than one, a burst takes turns on at least so many connections.
    pub spread: usize,
    /// The response header that identifies a request.
    pub id_header: Option<&'static str>,
    /// Whether a connection that was dialled at that time, and gave this reply, is of no further use.
    pub spoils_connection: fn(&Reply, Instant) -> bool,
}

impl Policy {
    pub const PLAIN: Self = Self { spread: 1, id_header: None, spoils_connection: |_, _| false };
}

pub(crate) struct Pool {
    origin: Uri,
    policy: Policy,
    network: Network,
    shared: Arc<Shared>,
    /// Serves waiters in order, so that a busy sender cannot keep a probe from the only stream.
    queue: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Signalled when a stream may have come free or a dial has ended.
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Filled from the front, so that writes are batched. Unless they take turns, the surplus falls idle.
    connections: Vec<Arc<Connection>>,
    dials: JoinSet<()>,
    /// Counted apart from `dials`, where a task lingers for a moment after it has reported.
    dialling: usize,
    failure: Option<(Instant, Answer)>,
}

/// Reserved streams. Dropping it gives back what is unused.
#[derive(Default)]
pub(crate) struct Reservation {
    streams: Vec<Streams>,
}

impl Pool {
    pub fn new(origin: Uri, policy: Policy, network: Network) -> Self {
        Self { origin, policy, network, shared: Arc::default(), queue: Default::default() }
    }

    /// Reserves up to `wanted` streams, waiting only if none is free.
    pub async fn reserve(&self, wanted: usize) -> Result<Reservation, Answer> {
        let wanted = wanted.clamp(1, MAX_CONNECTIONS * USUAL_STREAMS);
        let began = Instant::now();
        let _first = self.queue.lock().await;
        loop {
            let changed = self.shared.changed.notified();
            if let Some(reservation) = self.try_reserve(wanted, began)? {
                return Ok(reservation);
            }
            changed.await;
        }
    }

    pub fn redial(&self) {
        let old = std::mem::take(&mut *self.shared.state.lock());
        old.connections.iter().for_each(|connection| connection.retire());
        self.shared.changed.notify_waiters();
    }

    fn try_reserve(&self, wanted: usize, began: Instant) -> Result<Option<Reservation>, Answer> {
        let mut state = self.shared.state.lock();
        let may_dial = match &state.failure {
            Some((at, failure)) if state.connections.is_empty() && *at >= began => {
                return Err(failure.clone());
            }
            Some((at, _)) => state.connections.is_empty() || at.elapsed() >= DIAL_PAUSE,
            None => true,
        };

        let mut missing = wanted;
        let mut reservation = Reservation::default();
        for connection in &state.connections {
            if let Some(streams) = connection.reserve(missing) {
                missing -= streams.len();
                reservation.streams.push(streams);
            }
        }
        let mut dials = state.dials_needed(wanted, missing);
        if self.policy.spread > 1 && missing < wanted {
            state.connections.rotate_left(1);
            dials = dials.max(state.dials_to_spread(self.policy.spread));
        }
        if may_dial {
            for _ in 0..dials {
                self.dial(&mut state);
            }
        }
        Ok((missing < wanted).then_some(reservation))
    }

    fn dial(&self, state: &mut State) {
        while state.dials.try_join_next().is_some() {}
        let origin = self.origin.clone();
        let policy = self.policy;
        let network = self.network.clone();
        let pool = Arc::downgrade(&self.shared);
        state.dialling += 1;
        state.dials.spawn(async move {
            let dialled = Connection::dial(&origin, policy, &network, pool.clone()).await;
            Shared::update(&pool, |state| {
                state.dialling = state.dialling.saturating_sub(1);
                // Otherwise a peer that hangs up at once would be dialled for ever, with nobody told.
                match dialled.and_then(Connection::unless_retired) {
                    Ok(connection) => state.connections.push(connection),
                    Err(error) => {
                        let failure = unreachable(origin.host().unwrap_or_default(), &*error);
                        state.failure = Some((Instant::now(), failure));
                    }
                }
            });
        });
    }
}

impl Shared {
    /// Applies `change`, lets go of retired connections and wakes the waiters, if the pool still exists.
    fn update(pool: &Weak<Self>, change: impl FnOnce(&mut State)) {
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.state.lock();
        change(&mut state);
        state.connections.retain(|connection| !connection.is_retired());
        drop(state);
        pool.changed.notify_waiters();
    }
}

impl State {
    /// When another reservation of `wanted` would go short, the pool grows to twice the demand. It
    /// therefore reaches any size in a few round trips, and a steady load causes no dialling.
    fn dials_needed(&self, wanted: usize, missing: usize) -> usize {
        let total =
            |count: fn(&Connection) -> usize| self.connections.iter().map(|c| count(c)).sum::<usize>();
        let capacity = total(expected_limit);
        let taken = total(Connection::taken);
        if capacity >= taken + wanted {
            return 0;
        }
        let open = self.connections.len();
        let streams_each = capacity.checked_div(open).unwrap_or(USUAL_STREAMS).max(1);
        let target = (2 * (taken + missing)).div_ceil(streams_each).min(MAX_CONNECTIONS);
        target.saturating_sub(open).min(MAX_DIALS).saturating_sub(self.dialling)
    }

    /// It takes a burst to spread: not single requests, nor a key that no connection has widened for.
    fn dials_to_spread(&self, spread: usize) -> usize {
        let is_burst = self.connections.iter().any(|connection| connection.taken() > 1);
        if is_burst { spread.saturating_sub(self.connections.len() + self.dialling) } else { 0 }
    }
}

/// APNs allows one stream until it has seen a valid access token. Such a connection is about to widen,
/// and taken at its word it would have the pool dial another for every request.
fn expected_limit(connection: &Connection) -> usize {
    match connection.limit() {
        1 => USUAL_STREAMS,
        limit => limit,
    }
}

impl Reservation {
    pub fn remaining(&self) -> usize {
        self.streams.iter().map(Streams::len).sum()
    }

    /// Writes a request now. The error is the answer of a request that got no reply.
    pub fn send(
        &mut self,
        request: Request<()>,
        body: Bytes,
    ) -> impl Future<Output = Result<Reply, Answer>> + use<> {
        let exchange = self.streams.last_mut().and_then(|streams| streams.send(request, body));
        self.streams.pop_if(|streams| streams.len() == 0);
        async move { exchange.ok_or_else(Answer::unsent)?.reply().await }
    }
}

#[cfg(test)]
mod tests;
