//! Shows that a worker's process is alive, by a lock that dies with it: a file lock on SQLite, and a
//! session's advisory lock on PostgreSQL. So a crash is noticed at once, without a lease running out.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use sqlx::{Connection, PgConnection};

use super::{
    Pools, Result, Store,
    open::{create_private, lock_folder},
    postgres::promptly,
    sql,
};
use crate::model::WorkerId;

pub enum Presence {
    File { _lock: File, path: PathBuf },
    Session(PgConnection),
}

impl Store {
    pub async fn announce(&self, worker: WorkerId) -> Result<Presence> {
        match self.pools() {
            Pools::Sqlite { file, .. } => Ok(lock_file(&lock_folder(file)?, worker)?),
            Pools::Postgres(pool) => {
                let mut session = pool.acquire().await?.detach();
                promptly(lock_session(&mut session, worker)).await?;
                Ok(Presence::Session(session))
            }
        }
    }

    pub async fn is_present(&self, worker: WorkerId) -> Result<bool> {
        match self.pools() {
            Pools::Sqlite { file, .. } => Ok(is_locked(&lock_folder(file)?.join(worker.to_string()))?),
            // Shared, so that two workers who look at once do not take each other for the third.
            Pools::Postgres(_) => {
                sql!("SELECT NOT pg_try_advisory_xact_lock_shared($1)", worker).value(self).await
            }
        }
    }

    /// Whether a daemon is running. On SQLite, a command in the middle of a job also counts as one.
    pub async fn has_workers(&self) -> Result<bool> {
        if let Pools::Sqlite { file, .. } = self.pools() {
            return Ok(is_any_present(file)?);
        }
        for worker in sql!("SELECT worker FROM witnesses").values(self).await? {
            if self.is_present(worker).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Presence {
    /// A restart or a failover of the database ends a session, and the worker must then announce itself again.
    pub async fn is_intact(&mut self) -> bool {
        match self {
            Self::File { path, .. } => path.exists(),
            Self::Session(session) => promptly(session.ping()).await.is_ok(),
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        if let Self::File { path, .. } = self {
            // A file that stays is unlocked, which says the same, and the next worker removes it.
            let _ = fs::remove_file(path);
        }
    }
}

async fn lock_session(session: &mut PgConnection, worker: WorkerId) -> Result<()> {
    if sqlx::query_scalar("SELECT pg_try_advisory_lock($1)").bind(worker.0).fetch_one(&mut *session).await? {
        return Ok(());
    }
    // The server has not noticed that this worker's last session was cut off.
    let end_last_session = "SELECT pg_terminate_backend(pid) FROM pg_locks
        WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 1
        AND (CAST(classid AS BIGINT) << 32 | CAST(objid AS BIGINT)) = $1";
    for statement in [end_last_session, "SELECT pg_advisory_lock($1)"] {
        sqlx::query(statement).bind(worker.0).execute(&mut *session).await?;
    }
    Ok(())
}

pub fn is_any_present(database: &Path) -> io::Result<bool> {
    Ok(count_living(&lock_folder(database)?)? > 0)
}

/// Counts the workers that are alive, and removes the files of those that are not.
fn count_living(folder: &Path) -> io::Result<usize> {
    let mut living = 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().parse::<i64>().is_err() {
            continue;
        }
        if is_locked(&entry.path())? {
            living += 1;
        } else {
            // Another worker may have removed it first.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(living)
}

fn lock_file(folder: &Path, worker: WorkerId) -> io::Result<Presence> {
    count_living(folder)?;
    // It takes its real name only once locked, or that count could remove it in between.
    let unlocked = folder.join(format!("{worker}.new"));
    let path = folder.join(worker.to_string());
    let lock = create_private(&unlocked)?;
    lock.lock()?;
    fs::rename(unlocked, &path)?;
    Ok(Presence::File { _lock: lock, path })
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
    }
}
