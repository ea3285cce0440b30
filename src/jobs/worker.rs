//! A process's standing in the queue: its presence, and the leases that it keeps alive.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{Cancelled, JobId, JobState, LeaseId, NewJob, Progress};
use crate::store::{self, Leased, Presence, Store, Tx};

/// How long a frozen worker keeps its jobs.
const LEASE: Duration = Duration::from_secs(20);
const HEARTBEAT: Duration = Duration::from_secs(2);

type Held = Arc<Mutex<HashSet<LeaseId>>>;

pub struct Worker {
    id: i64,
    store: Store,
    held: Held,
    _heartbeat: AbortOnDropHandle<()>,
}

/// The right to work on a job. It is renewed until it is dropped.
pub struct Lease {
    pub id: LeaseId,
    held: Held,
}

impl Worker {
    pub async fn join(store: &Store) -> store::Result<Self> {
        let id = rand::random_range(1..i64::MAX);
        let presence = store.announce(id).await?;
        let held = Held::default();
        let heartbeat = tokio::spawn(heartbeat(store.clone(), id, presence, held.clone()));
        Ok(Self { id, store: store.clone(), held, _heartbeat: AbortOnDropHandle::new(heartbeat) })
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    /// Leases the next job of `queue`, once `tx` commits.
    pub async fn lease_next(&self, tx: &mut Tx, queue: &str) -> store::Result<Option<Lease>> {
        match tx.next_job(queue, self.store.now()).await? {
            Some(job) => self.lease(tx, job).await.map(Some),
            None => Ok(None),
        }
    }

    /// Leases a queued job, once `tx` commits.
    pub async fn lease(&self, tx: &mut Tx, job: JobId) -> store::Result<Lease> {
        let now = self.store.now();
        let id = tx.start_job(job, self.id, now, now + LEASE).await?;
        self.held.lock().insert(id);
        Ok(Lease { id, held: self.held.clone() })
    }

    /// Does a job in this process, here and now, while the queue keeps its record.
    pub async fn run_here<T>(
        &self,
        job: &NewJob<'_>,
        mut progress: Progress,
        work: impl AsyncFnOnce(&Progress) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut tx = self.store.begin().await?;
        let id = tx.add_job(job, self.store.now()).await?;
        let lease = self.lease(&mut tx, id).await?;
        tx.commit().await?;

        progress.job = Some(id);
        let result = work(&progress).await;
        let (state, error) = match &result {
            Ok(_) => (JobState::Done, None),
            Err(error) if error.is::<Cancelled>() => (JobState::Cancelled, None),
            Err(error) => (JobState::Failed, Some(format!("{error:#}"))),
        };
        let mut tx = self.store.begin().await?;
        tx.end_job(lease.id, state, error.as_deref(), self.store.now()).await?;
        tx.commit().await?;
        result
    }

    /// Fails the orphaned jobs of the kinds that cannot be taken over.
    pub async fn fail_orphans(&self, is_lost: impl Fn(&str) -> bool) -> store::Result<()> {
        let mut leased = self.store.leased_jobs().await?;
        leased.retain(|job| is_lost(&job.kind));
        for orphan in self.orphans(&leased).await? {
            let mut tx = self.store.begin().await?;
            tx.end_job(orphan.lease, JobState::Failed, Some("its process died"), self.store.now()).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Those of `leased` that nobody is working on any more.
    pub async fn orphans<'a>(&self, leased: &'a [Leased]) -> store::Result<Vec<&'a Leased>> {
        let mut present = HashMap::from([(self.id, true)]);
        for job in leased {
            if let Entry::Vacant(unknown) = present.entry(job.worker) {
                unknown.insert(self.store.is_present(job.worker).await?);
            }
        }
        let (now, held) = (self.store.now(), self.held.lock());
        let lapsed = |job: &Leased| job.leased_until < now && !held.contains(&job.lease);
        Ok(leased.iter().filter(|job| !present[&job.worker] || lapsed(job)).collect())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.held.lock().remove(&self.id);
    }
}

async fn heartbeat(store: Store, worker: i64, mut presence: Presence, held: Held) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let beat = async {
            if !presence.is_intact().await {
                presence = store.announce(worker).await?;
            }
            store.sync_clock().await?;
            let jobs: Vec<_> = held.lock().iter().map(|lease| lease.id).collect();
            if jobs.is_empty() {
                return Ok(());
            }
            let mut tx = store.begin().await?;
            tx.renew_leases(worker, &jobs, store.now() + LEASE).await?;
            tx.commit().await
        };
        if let Err(error) = beat.await {
            tracing::warn!(%error, "cannot renew this worker's leases");
        }
    }
}
