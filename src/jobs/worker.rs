//! A process's standing in the queue: its presence, and the leases that it keeps alive.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Ending, JobId, JobState, LeaseId, NewJob, OnDeath, Progress, Record, Report};
use crate::{
    Store,
    model::WorkerId,
    store::{self, Leased, Presence, Tx},
};

/// The queue of the jobs that a process does for itself, which wait for no runner and no limit.
const COMMANDS: &str = "commands";

impl Record {
    /// Such a job's input only names its subject, so it cannot be run again.
    pub(crate) fn is_part_of_a_command(&self) -> bool {
        self.queue == COMMANDS
    }
}

/// How long a frozen worker keeps its jobs.
const LEASE: Duration = Duration::from_secs(20);
const RENEWAL: Duration = Duration::from_secs(2);
/// How often progress is stored and cancellations are looked for.
const HEARTBEAT: Duration = Duration::from_millis(250);
const MOST_DEATHS: i64 = 3;

/// The leases in hand, with the progress and the cancellation of those that are followed.
type Held = Arc<Mutex<HashMap<LeaseId, Option<(watch::Receiver<Report>, CancellationToken)>>>>;

pub struct Worker {
    id: WorkerId,
    pub(super) store: Store,
    held: Held,
    _heartbeat: AbortOnDropHandle<()>,
}

/// The right to work on a job. It is renewed until it is dropped.
pub struct Lease {
    pub id: LeaseId,
    held: Held,
}

impl Worker {
    pub async fn join(store: &Store) -> store::Result<Arc<Self>> {
        let id = WorkerId(rand::random_range(1..i64::MAX));
        let presence = store.announce(id).await?;
        let held = Held::default();
        let heartbeat = Heartbeat {
            store: store.clone(),
            worker: id,
            presence,
            held: held.clone(),
            renewed: Instant::now(),
        };
        let _heartbeat = AbortOnDropHandle::new(tokio::spawn(heartbeat.run()));
        Ok(Arc::new(Self { id, store: store.clone(), held, _heartbeat }))
    }

    pub fn id(&self) -> WorkerId {
        self.id
    }

    /// Leases a queued job, once `tx` commits.
    pub async fn lease(&self, tx: &mut Tx, job: JobId) -> store::Result<Lease> {
        self.lease_all(tx, &[job]).await?.pop().ok_or(sqlx::Error::RowNotFound)
    }

    /// Leases jobs that `tx` has locked, and returns the leases in the same order.
    pub(super) async fn lease_all(&self, tx: &mut Tx, jobs: &[JobId]) -> store::Result<Vec<Lease>> {
        let now = self.store.now();
        let attempts: HashMap<_, _> =
            tx.start_jobs(jobs, self.id, now, now + LEASE).await?.into_iter().collect();
        let ids = jobs.iter().filter_map(|&id| Some(LeaseId { id, attempt: *attempts.get(&id)? }));
        let lease = |id| {
            self.held.lock().insert(id, None);
            Lease { id, held: self.held.clone() }
        };
        Ok(ids.map(lease).collect())
    }

    /// Does work in this process, here and now, as a job that others can watch and cancel.
    pub async fn run_here<T>(
        &self,
        kind: &str,
        asked_by: &str,
        progress: Progress,
        work: impl AsyncFnOnce(&Progress) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.run_here_with(kind, &Value::Null, asked_by, progress, work).await
    }

    /// The same, with an `input` that is shown with the job.
    pub async fn run_here_with<T>(
        &self,
        kind: &str,
        input: &Value,
        asked_by: &str,
        progress: Progress,
        work: impl AsyncFnOnce(&Progress) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut tx = self.store.begin().await?;
        let job = tx
            .add_job(
                &NewJob::new(COMMANDS, kind, asked_by, OnDeath::Fail),
                &input.to_string(),
                self.store.now(),
            )
            .await?;
        let lease = self.lease(&mut tx, job).await?;
        tx.commit().await?;

        let result = work(&lease.follow(progress)).await;
        let ending = Ending::of(lease.id, result.as_ref().map(|_| None));
        let mut tx = self.store.begin().await?;
        tx.end_jobs(&[&ending], self.store.now()).await?;
        tx.commit().await?;
        result
    }

    /// Queues or fails the jobs of dead workers, and cancels those whose time for it has come.
    pub async fn recover_orphans(&self) -> store::Result<()> {
        let mut leased = self.store.leased_jobs().await?;
        leased.retain(|job| job.on_death != OnDeath::Managed);
        let orphans = self.orphans(&leased).await?;
        if orphans.is_empty() && !self.store.has_jobs_to_cancel(self.store.now()).await? {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        for Leased { lease, on_death, .. } in orphans {
            let deaths = tx.count_death(*lease).await?;
            if deaths > 0 {
                self.audit_stored(&mut tx, lease.id).await?;
            }
            let (state, error) = match (on_death, deaths) {
                (OnDeath::RunAgain, ..MOST_DEATHS) => (JobState::Queued, None),
                (OnDeath::RunAgain, _) => {
                    (JobState::Failed, Some(format!("{MOST_DEATHS} workers died running it")))
                }
                _ => (JobState::Failed, Some("its worker died".into())),
            };
            tx.end_jobs(&[&Ending { lease: *lease, state, output: None, error }], self.store.now()).await?;
        }
        tx.cancel_due_jobs(self.store.now()).await?;
        tx.commit().await
    }

    /// A job records its own changes when it ends, which a dead worker's never did.
    async fn audit_stored(&self, tx: &mut Tx, id: JobId) -> store::Result<()> {
        let Record { kind, asked_by, stored: Some(stored), .. } = tx.job(id).await? else { return Ok(()) };
        let change = (Value::Null.to_string(), json!({"stopped": "died", "stored": stored}).to_string());
        tx.add_audit_entry(self.store.now(), &asked_by, &kind, &format!("job {id}"), change).await
    }

    /// Those of `leased` that nobody is working on any more.
    pub async fn orphans<'a>(&self, leased: &'a [Leased]) -> store::Result<Vec<&'a Leased>> {
        let mut present = HashMap::from([(self.id, true)]);
        for job in leased {
            if let Entry::Vacant(unknown) = present.entry(job.worker) {
                unknown.insert(self.store.is_present(job.worker).await?);
            }
        }
        let now = self.store.now();
        let held = self.held.lock();
        // This worker need not wait to learn that it has dropped a lease, as a task that panics does.
        let is_dropped = |job: &Leased| job.worker == self.id && job.on_death == OnDeath::Managed;
        let lapsed =
            |job: &Leased| (job.leased_until < now || is_dropped(job)) && !held.contains_key(&job.lease);
        Ok(leased.iter().filter(|job| !present[&job.worker] || lapsed(job)).collect())
    }
}

impl Lease {
    /// Has `progress` stored with the job, and cancelled when the job is or when the lease is lost.
    pub(super) fn follow(&self, mut progress: Progress) -> Progress {
        progress.job = Some(self.id.id);
        self.held.lock().insert(self.id, Some((progress.subscribe(), progress.cancellation.clone())));
        progress
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.held.lock().remove(&self.id);
    }
}

struct Heartbeat {
    store: Store,
    worker: WorkerId,
    presence: Presence,
    held: Held,
    renewed: Instant,
}

impl Heartbeat {
    async fn run(mut self) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if let Err(error) = async { self.renew().await.and(self.follow().await) }.await {
                tracing::warn!(%error, "cannot renew this worker's leases");
                tokio::time::sleep(RENEWAL).await;
            }
        }
    }

    async fn renew(&mut self) -> store::Result<()> {
        if self.renewed.elapsed() < RENEWAL {
            return Ok(());
        }
        self.renewed = Instant::now();
        if !self.presence.is_intact().await {
            self.presence = self.store.announce(self.worker).await?;
        }
        self.store.sync_clock().await?;
        let jobs: Vec<_> = self.held.lock().keys().map(|lease| lease.id).collect();
        if jobs.is_empty() {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        tx.renew_leases(self.worker, &jobs, self.store.now() + LEASE).await?;
        tx.commit().await
    }

    /// Passes cancellations in, and progress out.
    async fn follow(&mut self) -> store::Result<()> {
        let mut tokens = Vec::new();
        let mut reports = Vec::new();
        for (&lease, followed) in self.held.lock().iter_mut() {
            let Some((report, cancellation)) = followed else { continue };
            tokens.push((lease, cancellation.clone()));
            if report.has_changed().unwrap_or(false) {
                reports.push((lease, report.borrow_and_update().clone()));
            }
        }
        if tokens.is_empty() {
            return Ok(());
        }
        let leased = self.store.leased_jobs().await?;
        let now = self.store.now();
        let may_go_on =
            |lease| leased.iter().any(|job| job.lease == lease && job.cancel_at.is_none_or(|at| at > now));
        tokens.retain(|(lease, cancellation)| !may_go_on(*lease) && !cancellation.is_cancelled());
        if tokens.is_empty() && reports.is_empty() {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        tx.cancel_due_jobs(now).await?;
        for (lease, report) in reports {
            tx.save_progress(lease, &report).await?;
        }
        tx.commit().await?;
        tokens.into_iter().for_each(|(_, cancellation)| cancellation.cancel());
        Ok(())
    }
}
