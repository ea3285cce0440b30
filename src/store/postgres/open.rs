//! The first connection. It refuses a set-up that cannot work, with the remedy, and migrates the schema.

use anyhow::{Context, ensure};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, Row, migrate::MigrateError,
    postgres::PgConnectOptions,
};

use super::{
    Pool,
    pool::{connect, promptly},
};
use crate::store::{open::migrated, query::quoted};

const OLDEST_VERSION: u32 = 12;
const CONNECTIONS_PER_SIDE: u32 = 10;
/// PgBouncer's default is 20 sessions, and whoever comes later waits. A daemon and a command must fit.
const CONNECTIONS_PER_SIDE_THROUGH_A_POOLER: u32 = 4;
const SHARING_PROBES: usize = 8;

const INSUFFICIENT_PRIVILEGE: &str = "42501";
const NO_SUCH_DATABASE: &str = "3D000";
const NO_SUCH_SCHEMA: &str = "3F000";
const READ_ONLY: &str = "25006";

pub async fn open(options: &PgConnectOptions) -> anyhow::Result<Pool> {
    // PgBouncer refuses this start-up parameter, and no version that we accept needs it.
    let options = options.clone().extra_float_digits(None).disable_statement_logging();

    // A pool would keep trying, and then report a timeout in place of the cause.
    let mut first = connect_or_create(&options).await?;
    let version = first.server_version_num().map_or(OLDEST_VERSION, |number| number / 10_000);
    ensure!(
        version >= OLDEST_VERSION,
        "the server is PostgreSQL {version}, and Fanfare needs {OLDEST_VERSION} or later; upgrade the server"
    );
    let mut second = connect(&options).await?;
    ensure!(
        !shares_sessions(&mut first, &mut second).await?,
        "a pooler in transaction or statement mode is in the way, and Fanfare needs a session of its own for \
         its locks, its settings and LISTEN; set `pool_mode = session` for this database, or connect directly"
    );
    let is_direct = is_direct(&mut first).await?;
    first.close().await?;
    second.close().await?;

    let size = if is_direct { CONNECTIONS_PER_SIDE } else { CONNECTIONS_PER_SIDE_THROUGH_A_POOLER };
    let pool = Pool::new(options.clone(), size);
    migrate(&pool, options.get_username()).await?;
    Ok(pool)
}

async fn connect_or_create(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    match connect(options).await {
        Err(error) if code(&error).as_deref() == Some(NO_SUCH_DATABASE) => {
            let created = create_database(options).await;
            // Whoever lost a race to create it can connect all the same.
            connect(options).await.map_err(|error| created.err().unwrap_or(error.into()))
        }
        connected => Ok(connected?),
    }
}

async fn create_database(options: &PgConnectOptions) -> anyhow::Result<()> {
    let role = quoted(options.get_username());
    let name = quoted(options.get_database().unwrap_or(options.get_username()));
    let create = async {
        let mut connection = connect(&options.clone().database("postgres")).await?;
        connection.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await
    };
    create.await.map(drop).with_context(|| {
        format!(
            "it does not exist, and cannot be created; as an admin, run `CREATE DATABASE {name} OWNER {role}`"
        )
    })
}

/// Whether the server's sessions pass between clients. No pooler says so, so two clients take turns to ask
/// which session they have. A pooler that hands out the session freed last gives the second client the
/// first one's. One that rotates them gives the first client two. The repeats allow for other clients, who
/// would have to take exactly the same sessions between our turns every time.
async fn shares_sessions(first: &mut PgConnection, second: &mut PgConnection) -> sqlx::Result<bool> {
    let firsts = session_of(first).await?;
    let seconds = session_of(second).await?;
    for _ in 0..SHARING_PROBES {
        let seen = [session_of(first).await?, session_of(first).await?, session_of(second).await?];
        if firsts == seconds || seen != [firsts, firsts, seconds] {
            return Ok(true);
        }
    }
    Ok(false)
}

/// It prepares no statement, which a shared session would keep.
async fn session_of(connection: &mut PgConnection) -> sqlx::Result<i32> {
    promptly(connection.fetch_one("SELECT pg_backend_pid()")).await?.try_get(0)
}

/// The driver sends these settings as it connects. A pooler keeps them, and sets them later.
async fn is_direct(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sources =
        "SELECT bool_and(source = 'client') FROM pg_settings WHERE name IN ('DateStyle', 'TimeZone')";
    promptly(connection.fetch_one(sources)).await?.try_get(0)
}

async fn migrate(pool: &Pool, role: &str) -> anyhow::Result<()> {
    let mut session = pool.acquire().await?;
    // A failed migration leaves its lock with the session.
    session.close_on_drop();
    let migrator = sqlx::migrate!("migrations/postgres");
    let result = session.run(|connection| async { Ok(migrator.run(connection).await) }).await?;
    let refusal = match &result {
        Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)) => code(error),
        _ => None,
    };
    let remedy = match refusal.as_deref() {
        Some(READ_ONLY) => "it is read-only; name the primary server, and a role that may write".into(),
        Some(INSUFFICIENT_PRIVILEGE | NO_SUCH_SCHEMA) => {
            let may_create = "SELECT has_schema_privilege(current_schema(), 'CREATE') IS TRUE,
                                  quote_ident(COALESCE(current_schema(), 'public'))";
            match session.run(|connection| sqlx::query_as(may_create).fetch_one(connection)).await? {
                (false, schema) => grant_advice(role, schema),
                (true, _) => format!(
                    "the role {role} may not change the schema; connect as the role that owns Fanfare's tables, \
                     or have an admin grant the right that is missing"
                ),
            }
        }
        _ => return migrated(result),
    };
    result.context(remedy)
}

fn grant_advice(role: &str, schema: String) -> String {
    format!(
        "the role {role} cannot create tables; as an admin, run `GRANT USAGE, CREATE ON SCHEMA {schema} TO {}` \
         in this database",
        quoted(role)
    )
}

fn code(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into())
}
