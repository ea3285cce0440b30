//! A worker's memory of its commits, by which it can tell whether PostgreSQL still has them.
//!
//! Each of its transactions inserts a mark. Once a second it commits one more, which stands for all before it,
//! since a database only ever loses the end of its log. So even an idle worker notices a loss of over a second.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{Pools, Result, Store, Topic, Tx, query::json, sql};
use crate::{Time, model::WorkerId};

const BEAT: Duration = Duration::from_secs(1);
/// Ends a beat whose server has vanished without a word, in time to vouch for the one that follows it.
const LONGEST_BEAT: Duration = Duration::from_secs(5);
/// A worker that is silent for so long need not vouch. It must enlist again before it can write.
const SILENCE: Duration = Duration::from_secs(5);
const LONGEST_INTRODUCTION: Duration = Duration::from_secs(1);

/// Makes this process a worker that vouches for the database, until it is dropped. SQLite needs none.
pub struct Witness {
    store: Store,
    memory: Option<Arc<Memory>>,
}

pub(super) struct Memory {
    pub worker: WorkerId,
    /// The last restore before it began.
    pub restored_at: Time,
    /// Cancelled when there has been another.
    pub outdated: CancellationToken,
    serials: AtomicI64,
    /// The marks that no later one stands for yet, as their commits returned. It is never empty.
    committed: Mutex<Vec<i64>>,
}

/// What one transaction writes.
pub(super) struct Mark {
    memory: Arc<Memory>,
    serial: i64,
}

impl Store {
    pub async fn witness(&self, worker: WorkerId) -> Result<Witness> {
        if let Pools::Sqlite { .. } = self.pools() {
            return Ok(Witness { store: self.clone(), memory: None });
        }
        let mut tx = self.begin().await?;
        let restored_at = tx.origin().await?.ok_or(sqlx::Error::RowNotFound)?.restored_at;
        // What killed workers have left.
        sql!("DELETE FROM commit_marks WHERE at < now() - INTERVAL '30 days'").run(&mut tx).await?;
        sql!("INSERT INTO commit_marks (worker, serial) VALUES ($1, 0)", worker).run(&mut tx).await?;
        tx.save_witness(worker, None, self.now()).await?;
        tx.commit().await?;

        let outdated = CancellationToken::new();
        let serials = AtomicI64::new(1);
        let memory = Arc::new(Memory { worker, restored_at, outdated, serials, committed: vec![0].into() });
        *self.0.guard.memory.lock() = Some(memory.clone());
        let witness = Witness { store: self.clone(), memory: Some(memory) };
        timeout(LONGEST_INTRODUCTION, self.introduce(worker)).await.unwrap_or(Ok(()))?;
        Ok(witness)
    }

    /// Waits for the other workers to commit. None can then vouch for a replica that never heard of this one.
    async fn introduce(&self, worker: WorkerId) -> Result<()> {
        let others = || sql!("SELECT worker, seen_at FROM witnesses WHERE worker <> $1", worker);
        let before: Vec<(WorkerId, Time)> = others().all(self).await?;
        self.wake(Topic::Workers).await;
        for other in before {
            while self.is_present(other.0).await? && others().all(self).await?.contains(&other) {
                sleep(Duration::from_millis(10)).await;
            }
        }
        Ok(())
    }
}

impl Witness {
    /// Returns when the database has gone back and been made safe. From then on this process writes nothing
    /// until the witness is dropped, which gives its owner time to end all work from before.
    pub async fn watch(&self) {
        let Some(memory) = &self.memory else { return std::future::pending().await };
        let mut wakeups = self.store.wakeups(Topic::Workers);
        let mut spent = Vec::new();
        let beating = async {
            loop {
                // The worker's other loops report a database that is down.
                if let Ok(Err(error)) = timeout(LONGEST_BEAT, self.beat(memory, &mut spent)).await {
                    debug!(%error, "cannot check this worker's commits");
                }
                wakeups.wait(BEAT).await;
            }
        };
        memory.outdated.run_until_cancelled(beating).await;
    }

    /// A mark is deleted only by the beat after the one that made it `spent`, because a commit that reports
    /// an error may still have happened.
    async fn beat(&self, memory: &Memory, spent: &mut Vec<i64>) -> Result<()> {
        let earlier = memory.committed.lock().clone();
        let mut tx = self.store.begin().await?;
        let now = self.store.now();
        if !memory.finds_its_commits(&mut tx).await? {
            drop(tx);
            return self.store.settle().await;
        }
        sql!(
            "DELETE FROM commit_marks WHERE (worker, serial) IN
                 (SELECT $1, CAST(value AS BIGINT) FROM json_each($2))",
            memory.worker,
            json(spent)
        )
        .run(&mut tx)
        .await?;
        tx.save_witness(memory.worker, None, now).await?;
        sql!(
            "DELETE FROM witnesses WHERE worker IN
                 (SELECT worker FROM witnesses WHERE seen_at < $1 FOR UPDATE SKIP LOCKED)",
            now - SILENCE
        )
        .run(&mut tx)
        .await?;
        tx.commit().await?;
        memory.committed.lock().drain(..earlier.len());
        *spent = earlier;
        Ok(())
    }

    /// Records a clean stop, so that nobody waits for this worker to vouch.
    pub async fn leave(self) -> Result<()> {
        let Some(memory) = &self.memory else { return Ok(()) };
        let mut tx = self.store.begin().await?;
        let guard = &self.store.0.guard;
        // Forgotten first, or a request that is still being served would take the missing marks for a loss.
        let settling = guard.settling.lock().await;
        guard.memory.lock().take();
        drop(settling);
        sql!("DELETE FROM witnesses WHERE worker = $1", memory.worker).run(&mut tx).await?;
        sql!("DELETE FROM commit_marks WHERE worker = $1", memory.worker).run(&mut tx).await?;
        tx.commit().await
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(ours) = &self.memory {
            self.store.0.guard.memory.lock().take_if(|memory| Arc::ptr_eq(memory, ours));
        }
    }
}

impl Memory {
    pub fn next_mark(self: &Arc<Self>) -> Mark {
        Mark { memory: self.clone(), serial: self.serials.fetch_add(1, Relaxed) }
    }

    pub async fn finds_its_commits(&self, tx: &mut Tx) -> Result<bool> {
        let committed = json(&*self.committed.lock());
        let missing: Vec<i64> = sql!(
            "SELECT CAST(value AS BIGINT) FROM json_each($2)
             WHERE (SELECT TRUE FROM commit_marks WHERE worker = $1 AND serial = CAST(value AS BIGINT)) IS NULL",
            self.worker,
            committed
        )
        .values(tx)
        .await?;
        // A beat may have deleted some in the meantime.
        Ok(!self.committed.lock().iter().any(|serial| missing.contains(serial)))
    }
}

impl Mark {
    /// Those of `begin_writing`.
    pub fn arguments(&self) -> String {
        let Memory { worker, restored_at, committed, .. } = &*self.memory;
        let last = *committed.lock().last().expect("a beat adds its own mark before it removes others");
        format!("{worker}, {last}, {}, {}", self.serial, restored_at.0)
    }

    pub fn remember(self) {
        self.memory.committed.lock().push(self.serial);
    }
}

impl Tx {
    pub(super) async fn save_witness(
        &mut self,
        worker: WorkerId,
        vouches_for: Option<&str>,
        now: Time,
    ) -> Result<()> {
        sql!(
            "INSERT INTO witnesses (worker, vouched_for, seen_at) VALUES ($1, $2, $3)
             ON CONFLICT (worker) DO UPDATE SET vouched_for = $2, seen_at = $3",
            worker,
            vouches_for,
            now
        )
        .run(self)
        .await
    }

    pub(super) async fn awaits_witnesses(&mut self, timeline: &str) -> Result<bool> {
        sql!("SELECT EXISTS (SELECT 1 FROM witnesses WHERE vouched_for IS DISTINCT FROM $1)", timeline)
            .value(self)
            .await
    }

    pub(super) async fn delete_witnesses(&mut self) -> Result<()> {
        sql!("DELETE FROM witnesses").run(self).await?;
        sql!("DELETE FROM commit_marks").run(self).await
    }
}
