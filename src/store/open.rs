//! Connects to the database and brings its schema up to date.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, chown},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use sqlx::{
    ConnectOptions,
    migrate::MigrateError,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{Inner, Move, Pools, Side, Store, postgres, sql};
use crate::config::Database;

impl Store {
    /// A PostgreSQL database that has gone back in time is made safe first.
    pub async fn open(database: &Database) -> anyhow::Result<Self> {
        let store = Self::open_as_it_is(database).await?;
        store.settle().await.with_context(|| format!("cannot open the database {database}"))?;
        Ok(store)
    }

    /// Leaves that to the first write.
    pub async fn open_as_it_is(database: &Database) -> anyhow::Result<Self> {
        let pools = match database {
            Database::Sqlite(file) => sqlite(file).await,
            Database::Postgres(options) => Box::pin(postgres::open(options)).await.map(Pools::Postgres),
        };
        let pools = pools.with_context(|| format!("cannot open the database {database}"))?;
        let store = Self::on(pools);
        store.sync_clock().await?;
        Ok(store)
    }

    /// Opens a SQLite database of any release, and changes nothing in it.
    pub async fn open_to_read(file: &Path) -> sqlx::Result<Self> {
        let options = SqliteConnectOptions::new().filename(file).read_only(true).disable_statement_logging();
        let readers = SqlitePoolOptions::new().max_connections(1).connect_with(options).await?;
        let store = Self::on(Pools::Sqlite { writer: readers.clone(), readers, file: file.into() });
        if let Err(error) = sql!("SELECT COUNT(*) FROM _sqlx_migrations").value::<i64>(&store).await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    fn on(pools: Pools) -> Self {
        let others = (pools.another(), pools.another());
        let inner = Inner {
            pools: [pools, others.0, others.1],
            turn_to_write: Default::default(),
            guard: Default::default(),
            clock: Default::default(),
            scanning: Default::default(),
            wakeups: Default::default(),
        };
        Self(Arc::new(inner), Side::Jobs)
    }
}

async fn sqlite(file: &Path) -> anyhow::Result<Pools> {
    // SQLite would make the file readable by all. Its log files copy the mode and owner that they find.
    if !file.exists() {
        create_private(file).context("check that its folder exists and may be written to")?;
    }
    // Two names for one database must lead to the same lock files.
    let file = file.canonicalize()?;

    // sqlx takes no lock around SQLite's migrations, and the switch to WAL does not wait for one.
    let _migrating = keep_from_opening(&file).await?;

    let options = SqliteConnectOptions::new()
        .filename(&file)
        .busy_timeout(Duration::from_secs(10))
        // With the default of 50, a chunk's rows cross to the caller in a hundred thread switches.
        .row_buffer_size(8192)
        .disable_statement_logging();
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
    let writing = options
        .clone()
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("journal_size_limit", "67108864")
        // Rows are written in key order, so a page is seldom needed twice.
        .pragma("cache_size", "-512")
        // Blanks what is deleted, such as a one-time code or an erased number.
        .pragma("secure_delete", "on");
    let writer = pool(1).connect_with(writing).await?;
    if let Some(mark) = Move::read(&mut *writer.acquire().await?).await? {
        bail!("{mark}");
    }
    migrated(sqlx::migrate!("migrations/sqlite").run(&writer).await)?;
    // A reader's cache is emptied by every commit, and the system's cache has the same pages.
    let reading = options.pragma("query_only", "true").pragma("cache_size", "-128");
    let readers = pool(3).connect_lazy_with(reading);
    Ok(Pools::Sqlite { readers, writer, file })
}

pub(super) fn migrated(result: Result<(), MigrateError>) -> anyhow::Result<()> {
    if let Err(MigrateError::VersionMissing(version)) = result {
        bail!("a newer Fanfare has used it (schema version {version}); upgrade this one");
    }
    Ok(result?)
}

/// Makes other processes wait to open a SQLite database, until the lock that it returns is dropped.
pub(super) async fn keep_from_opening(database: &Path) -> anyhow::Result<File> {
    let lock = create_private(&lock_folder(database)?.join("migration"))?;
    Ok(tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??)
}

pub(super) fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The folder beside a SQLite database that holds its lock files.
pub(super) fn lock_folder(database: &Path) -> io::Result<PathBuf> {
    let folder = with_suffix(database, "-locks");
    if !folder.exists() {
        std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
            .create(&folder)?;
        // A restore may find no database to take the owner from.
        hand_over(&folder, &if database.exists() { database.into() } else { folder.join("..") })?;
    }
    Ok(folder)
}

/// Opens or creates a file that only the owner of its folder can read.
pub(super) fn create_private(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    hand_over(path, std::path::absolute(path)?.parent().unwrap_or(path))?;
    Ok(file)
}

/// What an admin creates through `sudo` must stay usable by the service.
fn hand_over(path: &Path, to_owner_of: &Path) -> io::Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let model = to_owner_of.metadata()?;
    chown(path, Some(model.uid()), Some(model.gid()))
}
