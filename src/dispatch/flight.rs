//! The requests of one claim, from the wire to what their answers mean. Campaigns and single messages
//! both go this way, and differ only in the [`Account`] that is kept of it.

use std::time::{Duration, Instant};

use bytes::Bytes;
use fanfare_providers::{Answer, Doubt, Payload, Verdict};
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio_util::sync::CancellationToken;

use super::lane::{Grant, Lane, Room};
use crate::{
    campaign::{
        Fate,
        share::{Entry, FREE_BOUNCES},
    },
    one_off,
};

const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
/// For how long a process that is stopping waits to hear whose fault a failure was.
const LAST_WORD: Duration = Duration::from_secs(2);

pub trait Account: Send + Sync {
    /// Stands for one delivery.
    type Item: Send + Sync;

    fn entry(item: &Self::Item) -> &Entry;

    fn stop(&self) -> &CancellationToken;

    /// Takes note of the answer to one request. [`Step::at`] gives each item's own step.
    fn record(&self, items: &[Self::Item], step: Step, answer: &Answer);
}

/// What an answer does to one delivery.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Accept,
    Fail,
    Retire,
    /// It fails, and is retired later unless too many others are.
    Suspect,
    Unconfirm,
    /// It is not the device's doing, and costs it nothing.
    Return,
    /// Nor is this, and it will happen to everybody until a person acts.
    Hold,
    /// It is `Fail` or `Suspect` if the set-up is right, and `Hold` if not.
    Doubt(Doubt),
    /// One of the request's devices is at fault, so each goes again in a request of its own.
    Isolate,
    /// A passing failure, of which a delivery survives one.
    Strike,
    /// The same, but it may be the provider's, so the first few are free.
    Bounce,
}

/// Deliveries in the order in which they are written, and how they are divided into requests.
pub struct Load<T> {
    items: Vec<T>,
    tokens: Vec<Bytes>,
    requests: Vec<(Payload, usize)>,
    per_request: usize,
}

impl<T> Load<T> {
    pub fn new(per_request: usize, capacity: usize) -> Self {
        let requests = Vec::with_capacity(capacity.div_ceil(per_request));
        Self {
            items: Vec::with_capacity(capacity),
            tokens: Vec::with_capacity(capacity),
            requests,
            per_request,
        }
    }

    /// A delivery shares a request with the one before, if it says the same and there is room.
    pub fn push(&mut self, item: T, token: Bytes, payload: Payload) {
        match self.requests.last_mut() {
            Some((last, count)) if *count < self.per_request && *last == payload => *count += 1,
            _ => self.requests.push((payload, 1)),
        }
        self.items.push(item);
        self.tokens.push(token);
    }
}

/// Writes the requests, whose claim must be on disk. The future lands them, and gives the account back.
pub fn take_off<A: Account>(
    mut grant: Grant,
    load: Load<A::Item>,
    account: A,
) -> impl Future<Output = A> + use<A> {
    let Load { items, tokens, requests, .. } = load;
    grant.shrink_to(items.len());
    let (written, mut next) = (Instant::now(), 0);
    let write = |(payload, count): (Payload, usize)| {
        let named = next..next + count;
        next = named.end;
        (grant.slots.send(&payload, &tokens[named.clone()]), grant.room.split(count), named)
    };
    let requests: Vec<_> = requests.into_iter().map(write).collect();
    async move {
        let landings = requests.into_iter().map(|(request, room, named)| {
            land(&account, request, room, written, &items[named.clone()], &tokens[named])
        });
        FuturesUnordered::from_iter(landings).count().await;
        account
    }
}

/// The request keeps its `room` until its failure is understood, so that a provider that swallows
/// requests is given one window of them and no more.
async fn land<A: Account>(
    account: &A,
    request: BoxFuture<'_, Answer>,
    room: Room,
    written: Instant,
    items: &[A::Item],
    tokens: &[Bytes],
) {
    let lane = room.lane();
    let answer = one_off::within(lane.request_timeout, request).await;
    let is_on_trial = lane.observe(&answer, tokens, A::entry(&items[0]), written);
    // Boxed, to keep the future of the usual request small.
    let is_provider_sound = || Box::pin(is_sound(lane, written, account.stop()));
    let step = match answer.verdict {
        Verdict::Accepted | Verdict::Partial { .. } => Step::Accept,
        Verdict::Dead => Step::Retire,
        Verdict::Refused => Step::Fail,
        Verdict::Doubtful(doubt) => Step::Doubt(doubt),
        Verdict::DeviceBusy { .. } => Step::Strike,
        Verdict::Error { .. } | Verdict::Outage { .. } if is_on_trial => Step::Bounce,
        Verdict::Error { .. } | Verdict::Limited { .. } if is_provider_sound().await => Step::Strike,
        Verdict::Outage { .. } if is_provider_sound().await => Step::Bounce,
        Verdict::Error { .. }
        | Verdict::Outage { .. }
        | Verdict::Limited { .. }
        | Verdict::Throttled { .. }
        | Verdict::Unprocessed => Step::Return,
        Verdict::Misconfigured => Step::Hold,
        Verdict::Unknown => Step::Unconfirm,
    };
    account.record(items, step, &answer);
    if step == Step::Unconfirm {
        is_provider_sound().await;
    }
}

async fn is_sound(lane: &Lane, written: Instant, stop: &CancellationToken) -> bool {
    tokio::select! {
        is_sound = lane.breaker.is_sound(written) => is_sound,
        () = async { stop.cancelled().await; tokio::time::sleep(LAST_WORD).await } => false,
    }
}

impl Step {
    /// The step of the token at `position` in its request.
    pub fn at(self, position: usize, answer: &Answer) -> Self {
        match &answer.verdict {
            Verdict::Partial { dead } if dead.binary_search(&position).is_ok() => Self::Retire,
            _ => self,
        }
    }

    /// What a doubtful refusal comes to, if the set-up is right.
    pub fn beyond(doubt: Doubt, devices: usize) -> Self {
        match doubt {
            Doubt::Denied if devices > 1 => Self::Isolate,
            Doubt::Dead | Doubt::Malformed => Self::Suspect,
            Doubt::Refused | Doubt::Denied => Self::Fail,
        }
    }

    pub fn apply(self, entry: Entry) -> (Entry, Fate) {
        match self {
            Self::Accept => (entry.attempted(), Fate::Accepted),
            Self::Fail | Self::Retire | Self::Suspect => (entry.attempted(), Fate::Failed),
            Self::Unconfirm => (entry.attempted(), Fate::Unconfirmed),
            Self::Return | Self::Hold | Self::Doubt(_) => (entry, Fate::Waiting),
            Self::Isolate => (Entry { bounces: FREE_BOUNCES, ..entry }, Fate::Waiting),
            Self::Bounce if entry.bounces < FREE_BOUNCES => {
                (Entry { bounces: entry.bounces + 1, ..entry }, Fate::Waiting)
            }
            Self::Strike | Self::Bounce if entry.failed_once => (entry.attempted(), Fate::Failed),
            Self::Strike | Self::Bounce => (Entry { failed_once: true, ..entry.attempted() }, Fate::Waiting),
        }
    }

    /// For how long a delivery that is still waiting must be left alone.
    pub fn delay(self, answer: &Answer, retry_delay: Duration) -> Duration {
        match answer.verdict {
            _ if !matches!(self, Self::Strike | Self::Bounce) => Duration::ZERO,
            Verdict::Error { retry_after }
            | Verdict::DeviceBusy { retry_after }
            | Verdict::Limited { retry_after }
            | Verdict::Outage { retry_after } => {
                retry_delay.max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
            }
            _ => retry_delay,
        }
    }
}
