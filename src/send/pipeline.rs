//! The way that every send goes: admit, claim, write, record.
//!
//! The claim is on disk before any of its requests is written. That order is the whole of the promise that
//! nobody gets a message twice.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fanfare_providers::{Answer, Payload, one_off};
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    task::{JoinError, JoinSet},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{error, warn};

use super::{
    disposition::{self, Disposition, Ruling},
    lane::{Denied, Lane, Priority, SendPermit, Ticket, WindowPermit},
};
use crate::{
    model::{Misconfigured, PendingDelivery, Stage},
    observe::{Stopwatch, liveness},
};

/// For how long a look-up is trusted to say that a device is active and still its number's.
pub const FRESH: Duration = Duration::from_secs(2);
/// For how long a process that is stopping waits to hear whose fault a failure was.
const LAST_WORD: Duration = Duration::from_secs(2);
const BEFORE_TRYING_AGAIN: Duration = Duration::from_millis(500);

/// Where the work comes from: a campaign's batch, or the queue of single messages.
pub trait Source: Send + Sync {
    type Sink: OutcomeSink;

    /// What there is to send next, if anything.
    fn demand(&mut self) -> impl Future<Output = anyhow::Result<Option<Demand>>> + Send;

    /// Resolves if the last demand should be asked for again, while it waits to be admitted.
    fn outdated(&self) -> impl Future<Output = ()> + Send {
        pending()
    }

    /// Commits a claim for no more than so many devices and requests. `None` if it may claim no more.
    fn claim(
        &mut self,
        devices: usize,
        requests: usize,
    ) -> impl Future<Output = anyhow::Result<Option<Claimed<Self::Sink>>>> + Send;
}

/// Takes the outcomes of one claim to the source's recorder.
pub trait OutcomeSink: Send + Sync + 'static {
    /// Stands for one delivery.
    type Item: Send + Sync;

    fn delivery(item: &Self::Item) -> &PendingDelivery;

    /// Takes the answer to one request. [`Disposition::at`] gives each item's own.
    fn record(&self, items: &[Self::Item], disposition: Disposition, answer: &Answer);

    /// Follows the claim's last answer.
    fn close(self) -> impl Future<Output = ()> + Send;
}

pub struct Demand {
    pub devices: usize,
    /// How many of them are expected to share a request.
    pub per_request: usize,
    pub priority: Priority,
    /// The source waits for a limit of its own between claims, and must not hold up others meanwhile.
    pub is_self_limited: bool,
}

pub struct Claimed<S: OutcomeSink> {
    pub requests: Requests<S::Item>,
    pub sink: S,
    pub commit_took: Duration,
}

pub struct Pipeline {
    lane: Arc<Lane>,
    stop: CancellationToken,
    stopwatch: Arc<Stopwatch>,
    in_flight: JoinSet<()>,
    is_whole: bool,
}

impl Pipeline {
    pub fn new(lane: &Arc<Lane>, stop: &CancellationToken, stopwatch: Arc<Stopwatch>) -> Self {
        Self { lane: lane.clone(), stop: stop.clone(), stopwatch, in_flight: JoinSet::new(), is_whole: true }
    }

    /// Writes until the source is empty, the lane stops, or it is time to stop. It waits for no answer.
    pub async fn send(&mut self, source: &mut impl Source) -> anyhow::Result<()> {
        let lane = self.lane.clone();
        let mut ticket = None;
        while let Some(demand) = self.stop.run_until_cancelled(source.demand()).await.unwrap_or(Ok(None))? {
            // Admit. A ticket is a place in the lane's line. It is kept from one claim to the next, so that no
            // lower priority slips in between them.
            let in_line = ticket.take().filter(|it: &Ticket| it.priority == demand.priority);
            let in_line = in_line.unwrap_or_else(|| lane.join(demand.priority));
            let permit = tokio::select! {
                biased;
                () = self.stop.cancelled() => break,
                admitted = lane.admit(&in_line, &demand, &self.stopwatch) => match admitted {
                    Ok(permit) => permit,
                    Err(Denied::Stopped) => break,
                    Err(Denied::Misconfigured(cause)) => return Err(Misconfigured(cause).into()),
                },
                () = source.outdated() => continue,
            };
            ticket = (!demand.is_self_limited).then_some(in_line);

            // Claim. From here to the write nothing may be cancelled, or a claim would go unsent.
            let claimed = source.claim(permit.window.devices, permit.slots.remaining()).await?;
            let Some(Claimed { requests, sink, commit_took }) = claimed else { break };
            lane.claimed(requests.items.len(), commit_took);

            // Write, and record each answer as it comes.
            let answered = requests.write(permit, sink, self.stop.clone());
            let stopwatch = self.stopwatch.clone();
            self.in_flight
                .spawn(async move { stopwatch.time(Stage::Provider, answered).await.close().await });
            self.reap();
        }
        Ok(())
    }

    pub fn is_idle(&mut self) -> bool {
        self.reap();
        self.in_flight.is_empty()
    }

    /// Waits for the answers to everything that has been written. Returns whether all were recorded.
    pub async fn drain(mut self) -> bool {
        while let Some(ended) = self.in_flight.join_next().await {
            self.is_whole &= survived(ended);
        }
        self.is_whole
    }

    fn reap(&mut self) {
        while let Some(ended) = self.in_flight.try_join_next() {
            self.is_whole &= survived(ended);
        }
    }
}

/// Logs a task's panic. What it had claimed is recovered as if its worker had died.
pub fn survived<T>(ended: Result<T, JoinError>) -> bool {
    ended.inspect_err(|error| error!(%error, "a sender failed; its work will be taken over")).is_ok()
}

/// Deliveries in the order in which they are written, and how they are divided into requests.
pub struct Requests<T> {
    items: Vec<T>,
    tokens: Vec<Bytes>,
    payloads: Vec<(Payload, usize)>,
    per_request: usize,
}

impl<T: Send + Sync> Requests<T> {
    pub fn new(per_request: usize, capacity: usize) -> Self {
        let payloads = Vec::with_capacity(capacity.div_ceil(per_request));
        Self {
            items: Vec::with_capacity(capacity),
            tokens: Vec::with_capacity(capacity),
            payloads,
            per_request,
        }
    }

    /// A delivery shares a request with the one before, if it says the same and there is room.
    pub fn push(&mut self, item: T, token: Bytes, payload: Payload) {
        match self.payloads.last_mut() {
            Some((last, count)) if *count < self.per_request && *last == payload => *count += 1,
            _ => self.payloads.push((payload, 1)),
        }
        self.items.push(item);
        self.tokens.push(token);
    }

    /// Writes them at once. The future awaits their answers, and gives the sink back.
    fn write<S: OutcomeSink<Item = T>>(
        self,
        mut permit: SendPermit,
        sink: S,
        stop: CancellationToken,
    ) -> impl Future<Output = S> + use<T, S> {
        let Self { items, tokens, payloads, .. } = self;
        permit.shrink_to(items.len());
        let written = Instant::now();
        let mut next = 0;
        let requests = Vec::from_iter(payloads.into_iter().map(|(payload, count)| {
            let named = next..next + count;
            next = named.end;
            (permit.slots.send(&payload, &tokens[named.clone()]), permit.window.split(count), named)
        }));
        async move {
            let answers = requests.into_iter().map(|(request, window, named)| {
                await_answer(&sink, &stop, request, window, written, &items[named.clone()], &tokens[named])
            });
            FuturesUnordered::from_iter(answers).count().await;
            sink
        }
    }
}

/// The request keeps its part of the window until its failure is understood, so that a provider that
/// swallows requests is given one window of them and no more.
async fn await_answer<S: OutcomeSink>(
    sink: &S,
    stop: &CancellationToken,
    request: BoxFuture<'_, Answer>,
    window: WindowPermit,
    written: Instant,
    items: &[S::Item],
    tokens: &[Bytes],
) {
    let lane = window.lane();
    let answer = one_off::within(lane.request_timeout, request).await;
    let is_on_trial = lane.observe(&answer, tokens, S::delivery(&items[0]), written);
    // Boxed, to keep the future of the usual request small.
    let is_provider_sound = || {
        Box::pin(async {
            tokio::select! {
                is_sound = lane.breaker.is_sound(written) => is_sound,
                () = async { stop.cancelled().await; sleep(LAST_WORD).await } => false,
            }
        })
    };
    let disposition = match disposition::of(&answer.verdict, is_on_trial) {
        Ruling::Certain(disposition) => disposition,
        Ruling::IfProviderIsSound(disposition) if is_provider_sound().await => disposition,
        Ruling::IfProviderIsSound(_) => Disposition::Return,
    };
    sink.record(items, disposition, &answer);
    if disposition == Disposition::Unconfirm {
        is_provider_sound().await;
    }
}

/// How a recorder commits: again and again for as long as the database fails. No claim is granted meanwhile,
/// so sending stops, and what is pending cannot outgrow the lanes' windows. A commit that reported an error
/// may still have happened, so `commit` is told whether it is a repeat.
pub async fn insist<T, F: Future<Output = anyhow::Result<T>>>(commit: impl Fn(bool) -> F) -> T {
    let mut is_repeat = false;
    loop {
        match liveness::turn("writer", commit(is_repeat)).await {
            Ok(committed) => return committed,
            Err(_) if is_repeat => {}
            Err(error) => warn!("sending waits for the database: {error:#}"),
        }
        is_repeat = true;
        sleep(BEFORE_TRYING_AGAIN).await;
    }
}
