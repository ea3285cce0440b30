//! Notices that PostgreSQL has gone back in time, and makes it safe before anything else is written.
//!
//! Every write transaction opens with a check, in the same round trip as its `BEGIN`. Checking new
//! connections would not do, since `pg_restore --clean` leaves them open. One that fails the check waits here
//! until the database is settled, which takes a lock and so happens once:
//!
//! | Found | Settled by |
//! | --- | --- |
//! | The rows were loaded from a dump | Making it safe, once the restore has finished |
//! | One of this worker's commits is missing | Making it safe |
//! | A new timeline | Every [`Witness`](super::Witness) vouching for it in time, or else making it safe |

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tracing::{error, info};

use super::{
    MadeSafe, Pools, Result, Store, Tx,
    postgres::{Pool, Session},
    sql,
    witness::{Mark, Memory},
};
use crate::Time;

/// How long workers have to vouch. It is as long as a frozen one keeps its leases.
const GRACE: Duration = Duration::from_secs(20);
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// What `begin_writing` raises.
const UNSETTLED: &str = "FF001";
const UNFINISHED: &str = "a restore of the database has not finished; wait for it, or if it has ended, \
                          see that it had no errors and run `fanfare restore --in-place`";

pub struct PostgresTx {
    pub(super) inner: Session,
    pub(super) mark: Option<Mark>,
}

/// This process's side of the check.
#[derive(Default)]
pub(super) struct Guard {
    /// Set while the process is a worker.
    pub memory: Mutex<Option<Arc<Memory>>>,
    /// Held while settling. It has the timeline that is being waited on, and since when.
    pub settling: tokio::sync::Mutex<Option<(String, Instant)>>,
}

#[derive(sqlx::FromRow)]
pub(super) struct Origin {
    is_same_copy: bool,
    is_same_timeline: bool,
    has_its_keys: bool,
    is_schema_noted: bool,
    /// The present one.
    timeline: String,
    pub restored_at: Time,
}

impl Origin {
    /// A restore adds the keys last. Any other loss of a key is somebody dropping a table of their own.
    fn is_whole(&self) -> bool {
        self.is_same_copy || self.has_its_keys
    }
}

enum Verdict {
    Sound,
    VouchedFor,
    AwaitsWitnesses,
    WentBack(&'static str),
}

/// The schema's keys and version as they are now.
macro_rules! schema {
    () => {
        "(SELECT COUNT(*) AS keys, (SELECT MAX(version) FROM _sqlx_migrations) AS version FROM pg_constraint
          WHERE contype IN ('p', 'u', 'f')
          AND connamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('origin'))) AS present"
    };
}

impl Store {
    pub(super) async fn begin_checked(&self, pool: &Pool) -> Result<Tx> {
        loop {
            let mark = self.0.guard.memory.lock().as_ref().map(Memory::next_mark);
            let arguments = mark.as_ref().map_or("NULL, NULL, NULL, NULL".into(), Mark::arguments);
            match pool.acquire().await?.begin(format!("BEGIN; SELECT begin_writing({arguments})")).await {
                Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNSETTLED) => {
                    Box::pin(self.settle()).await?;
                }
                begun => return Ok(Tx::Postgres(PostgresTx { inner: begun?, mark })),
            }
        }
    }

    /// Returns when the database may be written to.
    pub(super) async fn settle(&self) -> Result<()> {
        let Pools::Postgres(pool) = self.pools() else { return Ok(()) };
        while !self.try_to_settle(pool).await? {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        Ok(())
    }

    async fn try_to_settle(&self, pool: &Pool) -> Result<bool> {
        let mut waiting = self.0.guard.settling.lock().await;
        let memory = self.0.guard.memory.lock().clone();
        if memory.as_ref().is_some_and(|memory| memory.outdated.is_cancelled()) {
            // What this worker was doing must not reach the database. Its daemon is about to start afresh.
            return Ok(false);
        }
        let mut tx = lock_origin(pool).await?;
        let origin = tx.origin().await?.filter(Origin::is_whole);
        let origin = origin.ok_or_else(|| sqlx::Error::InvalidArgument(UNFINISHED.into()))?;
        if let Some(memory) = memory.as_ref().filter(|memory| origin.restored_at > memory.restored_at) {
            memory.outdated.cancel();
            return Ok(false);
        }

        let now = self.now();
        let cause = match judge(&mut tx, &origin, memory.as_deref(), now).await? {
            Verdict::Sound if origin.is_schema_noted => return tx.commit().await.map(|()| true),
            verdict @ (Verdict::Sound | Verdict::VouchedFor) => {
                tx.adopt(origin.restored_at).await?;
                tx.commit().await?;
                if let Verdict::VouchedFor = verdict {
                    info!("the database is on a new timeline, and has every worker's commits");
                }
                return Ok(true);
            }
            Verdict::AwaitsWitnesses if has_patience(&mut waiting, &origin.timeline) => {
                return tx.commit().await.map(|()| false);
            }
            Verdict::AwaitsWitnesses => "it is on a new timeline, and a worker did not vouch for it",
            Verdict::WentBack(cause) => cause,
        };
        let made_safe = tx.make_safe("fanfare", Some(cause), now).await?;
        let known = memory.map_or(origin.restored_at, |memory| memory.restored_at);
        tx.start_over(known, now).await?;
        tx.commit().await?;
        error!(
            paused = ?made_safe.paused,
            "the database may have gone back in time, so nothing that it held is sent unasked: {cause}; \
             repeat the opt-outs and erasures that it may have lost"
        );
        Ok(true)
    }

    /// Makes the database safe, whether or not it seems to have gone back. It is harmless to repeat.
    pub async fn make_safe(&self, actor: &str) -> Result<MadeSafe> {
        let mut tx = match self.pools() {
            Pools::Sqlite { .. } => self.begin().await?,
            Pools::Postgres(pool) => {
                let mut tx = lock_origin(pool).await?;
                match tx.origin().await? {
                    Some(origin) if origin.is_same_copy && origin.is_same_timeline => {
                        tx.adopt(origin.restored_at).await?;
                    }
                    origin => tx.start_over(origin.map_or(Time(0), |it| it.restored_at), self.now()).await?,
                }
                tx
            }
        };
        let made_safe = tx.make_safe(actor, None, self.now()).await?;
        tx.commit().await.map(|()| made_safe)
    }

    /// When the database was last found to have gone back, or else why it cannot be written to yet.
    pub async fn last_rewind(&self) -> Result<std::result::Result<Option<Time>, &'static str>> {
        let Pools::Postgres(pool) = self.pools() else { return Ok(Ok(None)) };
        Ok(match unchecked(pool).await?.origin().await?.filter(Origin::is_whole) {
            None => Err(UNFINISHED),
            Some(Origin { is_same_copy: false, .. }) => Err(
                "it was restored from a dump; the next worker or command pauses what could be sent twice, as \
                 `fanfare restore --in-place` does",
            ),
            Some(Origin { is_same_timeline: false, .. }) => Err(
                "it was recovered or promoted, and may have lost commits; unless the running workers vouch for \
                 it, the next worker or command pauses what could be sent twice, as `fanfare restore --in-place` does",
            ),
            Some(Origin { restored_at, .. }) => Ok((restored_at > Time(0)).then_some(restored_at)),
        })
    }
}

async fn judge(tx: &mut Tx, origin: &Origin, memory: Option<&Memory>, now: Time) -> Result<Verdict> {
    if !origin.is_same_copy {
        return Ok(Verdict::WentBack("it was restored from a dump"));
    }
    if let Some(memory) = memory {
        if origin.restored_at < memory.restored_at || !memory.finds_its_commits(tx).await? {
            return Ok(Verdict::WentBack("it lacks a worker's last commit"));
        }
        tx.save_witness(memory.worker, Some(&origin.timeline), now).await?;
    }
    Ok(match memory {
        _ if origin.is_same_timeline => Verdict::Sound,
        _ if tx.awaits_witnesses(&origin.timeline).await? => Verdict::AwaitsWitnesses,
        Some(_) => Verdict::VouchedFor,
        None => Verdict::WentBack("it is on a new timeline, and no worker was running to vouch for it"),
    })
}

fn has_patience(waiting: &mut Option<(String, Instant)>, timeline: &str) -> bool {
    waiting.take_if(|(awaited, _)| awaited != timeline);
    let (_, since) = waiting.get_or_insert_with(|| {
        info!("the database is on a new timeline; waiting for the workers to vouch for it");
        (timeline.into(), Instant::now())
    });
    since.elapsed() < GRACE
}

async fn unchecked(pool: &Pool) -> Result<Tx> {
    Ok(Tx::Postgres(PostgresTx { inner: pool.acquire().await?.begin("BEGIN".into()).await?, mark: None }))
}

/// Locks the table and not its row, which a restore may not have loaded. Reading it does not wait.
async fn lock_origin(pool: &Pool) -> Result<Tx> {
    let mut tx = unchecked(pool).await?;
    sql!("LOCK TABLE origin IN EXCLUSIVE MODE").run(&mut tx).await?;
    Ok(tx)
}

impl Tx {
    pub(super) async fn origin(&mut self) -> Result<Option<Origin>> {
        sql!(concat!(
            "SELECT copy = this_copy(CAST(origin.xmin AS TEXT)) AS is_same_copy,
                 timeline = this_timeline() AS is_same_timeline, this_timeline() AS timeline, restored_at,
                 (keys >= schema_keys OR version > schema_version) IS TRUE AS has_its_keys,
                 (keys = schema_keys AND version = schema_version) IS TRUE AS is_schema_noted
             FROM origin, ",
            schema!()
        ))
        .optional(self)
        .await
    }

    /// Takes the database, where it is now, to be complete.
    async fn adopt(&mut self, restored_at: Time) -> Result<()> {
        sql!("DELETE FROM origin").run(self).await?;
        sql!(
            concat!(
                "INSERT INTO origin SELECT this_copy(CAST(txid_current() % 4294967296 AS TEXT)), this_timeline(),
                     keys, version, $1 FROM ",
                schema!()
            ),
            restored_at
        )
        .run(self)
        .await
    }

    /// Adopts a database that went back. The later time tells every worker that what it remembers is void.
    async fn start_over(&mut self, last_restored_at: Time, now: Time) -> Result<()> {
        self.delete_witnesses().await?;
        self.adopt(now.max(Time(last_restored_at.0 + 1))).await
    }
}
