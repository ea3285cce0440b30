//! Does the jobs of the types that it knows. Each round is one transaction, which stores every ending
//! and leases whatever the queues' limits then allow.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use futures::{FutureExt, future::BoxFuture};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{Ending, Job, JobState, Lease, Progress, Worker};
use crate::store::Topic;

const BUSY_POLL: Duration = Duration::from_millis(20);
const IDLE_POLL: Duration = Duration::from_secs(1);
/// For how long a stop waits for jobs to notice. Those that do not are orphaned when the process ends.
const DRAIN: Duration = Duration::from_secs(20);

/// When a process stops by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    Stopped,
    NothingIsDue,
}

type Start = Box<dyn Fn(String, Progress) -> BoxFuture<'static, anyhow::Result<String>> + Send + Sync>;

struct Kind {
    queue: &'static str,
    may_run_again: bool,
    start: Start,
}

pub struct Runner {
    worker: Arc<Worker>,
    kinds: BTreeMap<&'static str, Kind>,
    running: JoinSet<(Lease, Ending)>,
    /// Their leases are kept until the endings are stored.
    ended: Vec<(Lease, Ending)>,
    recovered_at: Option<Instant>,
}

impl Runner {
    pub fn new(worker: Arc<Worker>) -> Self {
        Self {
            worker,
            kinds: BTreeMap::new(),
            running: JoinSet::new(),
            ended: Vec::new(),
            recovered_at: None,
        }
    }

    pub fn register<J: Job>(self, context: J::Context) -> Self {
        self.register_with::<J>(move || context.clone())
    }

    /// Registers a type whose context is made anew for each job.
    pub fn register_with<J: Job>(mut self, context: impl Fn() -> J::Context + Send + Sync + 'static) -> Self {
        let start: Start = Box::new(move |input, progress| {
            let context = context();
            Box::pin(async move {
                let output = serde_json::from_str::<J>(&input)?.run(context, progress).await?;
                Ok(serde_json::to_string(&output)?)
            })
        });
        self.kinds.insert(J::KIND, Kind { queue: J::QUEUE, may_run_again: J::MAY_RUN_AGAIN, start });
        self
    }

    /// The queues of the types that are registered.
    pub fn queues(&self) -> BTreeSet<&'static str> {
        self.kinds.values().map(|kind| kind.queue).collect()
    }

    /// Leaves the other queues to other processes.
    pub fn only(mut self, queues: &[String]) -> Self {
        self.kinds.retain(|_, kind| queues.iter().any(|queue| queue == kind.queue));
        self
    }

    /// At `stop`, running jobs are cancelled, and those that may run again are queued for another worker.
    pub async fn run(mut self, until: Until, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut wakeups = self.worker.store.wakeups(Topic::Jobs);
        let mut pause = BUSY_POLL;
        while !stop.is_cancelled() {
            pause = match self.round(stop).await {
                Ok(true) => BUSY_POLL,
                Ok(false) if until == Until::NothingIsDue && self.running.is_empty() => return Ok(()),
                Ok(false) => IDLE_POLL.min(pause * 2),
                Err(error) => {
                    warn!("cannot poll for jobs: {error:#}");
                    IDLE_POLL
                }
            };
            tokio::select! {
                Some(Ok(ended)) = self.running.join_next() => self.ended.push(ended),
                () = wakeups.wait(pause) => {}
                () = stop.cancelled() => {}
            }
        }
        let _ = tokio::time::timeout(DRAIN, async {
            while let Some(ended) = self.running.join_next().await {
                self.ended.extend(ended.ok());
            }
        })
        .await;
        self.round(stop).await.map(drop)
    }

    /// Returns whether any job ended or started.
    async fn round(&mut self, stop: &CancellationToken) -> anyhow::Result<bool> {
        let worker = self.worker.clone();
        let store = self.worker.store.clone();
        if self.recovered_at.is_none_or(|at| at.elapsed() >= IDLE_POLL) {
            self.recovered_at = Some(Instant::now());
            worker.recover_orphans().await?;
        }
        while let Some(ended) = self.running.try_join_next() {
            self.ended.extend(ended.ok());
        }
        let kinds: Vec<_> = self.kinds.keys().copied().collect();
        let mut due = Vec::new();
        for queue in self.queues() {
            if !stop.is_cancelled() && store.has_due_jobs(queue, &kinds, store.now()).await? {
                due.push(queue);
            }
        }
        if due.is_empty() && self.ended.is_empty() {
            return Ok(false);
        }

        let mut tx = store.begin().await?;
        let mut leased = Vec::new();
        let endings: Vec<_> = self.ended.iter().map(|(_, ending)| ending).collect();
        tx.end_jobs(&endings, store.now()).await?;
        // In order of name, so that two runners take the queues' locks in the same order.
        for queue in due {
            let room = tx.room_in_queue(queue).await?;
            let jobs = tx.next_jobs(queue, &kinds, room, store.now()).await?;
            let leases = worker.lease_all(&mut tx, &Vec::from_iter(jobs.iter().map(|job| job.0))).await?;
            leased.extend(leases.into_iter().zip(jobs));
        }
        tx.commit().await?;

        let has_moved = !self.ended.is_empty() || !leased.is_empty();
        self.ended.clear();
        for (lease, (_, kind, input)) in leased {
            self.start(lease, &kind, input, stop);
        }
        if has_moved {
            store.wake(Topic::Jobs).await;
        }
        Ok(has_moved)
    }

    fn start(&mut self, lease: Lease, kind: &str, input: String, stop: &CancellationToken) {
        let Kind { start, may_run_again, .. } = &self.kinds[kind];
        let progress = lease.follow(Progress::under(stop));
        let work = AssertUnwindSafe(start(input, progress)).catch_unwind();
        let stop = stop.clone();
        let may_run_again = *may_run_again;
        self.running.spawn(async move {
            let result = work.await.unwrap_or_else(|panic| {
                let message =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Err(anyhow!("panicked: {}", message.unwrap_or("with no message")))
            });
            let mut ending = Ending::of(lease.id, result.as_ref().map(|output| Some(output.clone())));
            if ending.state == JobState::Cancelled && stop.is_cancelled() {
                ending.state = if may_run_again { JobState::Queued } else { JobState::Failed };
                ending.error = (!may_run_again).then(|| "its worker was stopped".into());
            }
            (lease, ending)
        });
    }
}
