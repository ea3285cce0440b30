//! One query for two databases.
//!
//! `sql!("… $1", value)` holds a statement and its arguments until it is run, on a [`Store`] or in a
//! [`Tx`]. Only this file knows which driver that takes. To stay portable, integers are `BIGINT` (cast a
//! `SUM`), times are milliseconds and JSON is `TEXT`.
//!
//! Many rows go in as one [`json`] argument. PostgreSQL's schema defines two of SQLite's table
//! functions, so that both read it alike:
//!
//! | Argument | `FROM` | Columns |
//! | --- | --- | --- |
//! | `[1, 2]` | `json_each($1)` | `CAST(value AS BIGINT)` |
//! | `[[1, "a"], [2, "b"]]` | `jsonb_each($1)` | `CAST(value->>0 AS BIGINT)`, `value->>1` |
//!
//! Put the function first and `CROSS JOIN` tables to it, which fixes SQLite's join order. Take every
//! column of the table's key from the function: given a constant first column, PostgreSQL may read all the
//! rows that share it.
//!
//! The drivers' futures are boxed. Otherwise every caller's future would have room for both, and its own
//! code to poll and drop them.

use std::borrow::Cow;

use futures::{FutureExt, future::BoxFuture};
use sqlx::{Arguments, AssertSqlSafe, Database, Encode, FromRow, Type, postgres::PgRow, sqlite::SqliteRow};

use super::{Pools, Result, Store, Tx, disk, postgres::Session};
use crate::{
    Msisdn, Provider, Time,
    model::{CampaignId, DeviceId, ListId, UploadId, UserId, WorkerId},
};

/// A statement and its arguments. The text is a literal, or a `concat!` of them, and so holds no input.
macro_rules! sql {
    ($text:expr $(, $argument:expr)* $(,)?) => {
        $crate::store::query::Query::new($text, vec![$($crate::store::query::Argument::from($argument)),*])
    };
}
pub(super) use sql;

/// Many rows, or one document, as a single argument.
pub(super) fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("what the store keeps has string keys only")
}

/// The name of a table, a column or a role, for the few statements that are put together at run time.
pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) struct Query {
    text: &'static str,
    arguments: Vec<Argument>,
    row_locks: &'static str,
}

/// What a result row can be read into: a tuple, or a struct that derives `FromRow`.
pub(super) trait FromAnyRow:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> FromAnyRow for T {}

/// Where a query runs. On the store it only reads.
pub(super) enum On<'a> {
    Store(&'a Store),
    Tx(&'a mut Tx),
}

impl<'a> From<&'a Store> for On<'a> {
    fn from(store: &'a Store) -> Self {
        Self::Store(store)
    }
}

impl<'a> From<&'a mut Tx> for On<'a> {
    fn from(tx: &'a mut Tx) -> Self {
        Self::Tx(tx)
    }
}

impl Query {
    pub fn new(text: &'static str, arguments: Vec<Argument>) -> Self {
        Self { text, arguments, row_locks: "" }
    }

    /// Locks the selected rows. A transaction on SQLite has locked everything already.
    pub fn for_update(self) -> Self {
        // A plain FOR UPDATE would also stop the checks of foreign keys, which a row's second update makes.
        Self { row_locks: " FOR NO KEY UPDATE", ..self }
    }

    /// Locks the selected rows, and passes over those that another transaction has locked.
    pub fn skip_locked(self) -> Self {
        Self { row_locks: " FOR UPDATE SKIP LOCKED", ..self }
    }

    pub async fn run(self, tx: &mut Tx) -> Result<()> {
        self.count(tx).await.map(drop)
    }

    /// Runs a write, and returns how many rows it changed.
    pub fn count(self, tx: &mut Tx) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move {
            let changed = match tx {
                Tx::Sqlite(tx, _) => self.prepare("")?.execute(&mut **tx).await.map(|it| it.rows_affected()),
                Tx::Postgres(tx) => {
                    let query = self.prepare("")?;
                    tx.inner.run(|server| query.execute(server)).await.map(|it| it.rows_affected())
                }
            };
            changed.inspect_err(disk::note)
        })
    }

    pub async fn all<T: FromAnyRow>(self, on: impl Into<On<'_>>) -> Result<Vec<T>> {
        match self.fetch(on.into()).boxed().await.inspect_err(disk::note)? {
            Rows::Sqlite(rows) => rows.into_iter().map(|row| T::from_row(&row)).collect(),
            Rows::Postgres(rows) => rows.into_iter().map(|row| T::from_row(&row)).collect(),
        }
    }

    pub async fn optional<T: FromAnyRow>(self, on: impl Into<On<'_>>) -> Result<Option<T>> {
        Ok(self.all(on).await?.pop())
    }

    pub async fn one<T: FromAnyRow>(self, on: impl Into<On<'_>>) -> Result<T> {
        self.optional(on).await?.ok_or(sqlx::Error::RowNotFound)
    }

    /// The only column of every row.
    pub async fn values<T>(self, on: impl Into<On<'_>>) -> Result<Vec<T>>
    where
        (T,): FromAnyRow,
    {
        Ok(self.all(on).await?.into_iter().map(|(value,)| value).collect())
    }

    /// The only column of the only row.
    pub async fn value<T>(self, on: impl Into<On<'_>>) -> Result<T>
    where
        (T,): FromAnyRow,
    {
        self.one(on).await.map(|(value,)| value)
    }

    async fn fetch(self, on: On<'_>) -> Result<Rows> {
        let locks = self.row_locks;
        Ok(match on {
            On::Tx(Tx::Sqlite(tx, _)) => Rows::Sqlite(self.prepare("")?.fetch_all(&mut **tx).await?),
            On::Tx(Tx::Postgres(tx)) => self.fetch_from(&mut tx.inner, locks).await?,
            On::Store(store) => match store.pools() {
                Pools::Sqlite { readers, .. } => Rows::Sqlite(self.prepare("")?.fetch_all(readers).await?),
                Pools::Postgres(pool) => self.fetch_from(&mut pool.acquire().await?, "").await?,
            },
        })
    }

    async fn fetch_from(self, session: &mut Session, suffix: &str) -> Result<Rows> {
        let query = self.prepare(suffix)?;
        session.run(|server| query.fetch_all(server)).await.map(Rows::Postgres)
    }

    fn prepare<DB: Database>(self, suffix: &str) -> Result<sqlx::query::Query<'static, DB, DB::Arguments>>
    where
        DB::Arguments: sqlx::IntoArguments<DB>,
        Option<i64>: Type<DB> + for<'q> Encode<'q, DB>,
        Option<bool>: Type<DB> + for<'q> Encode<'q, DB>,
        Option<String>: Type<DB> + for<'q> Encode<'q, DB>,
        Option<Vec<u8>>: Type<DB> + for<'q> Encode<'q, DB>,
    {
        let mut arguments = DB::Arguments::default();
        for argument in self.arguments {
            match argument {
                Argument::Integer(value) => arguments.add(value),
                Argument::Boolean(value) => arguments.add(value),
                Argument::Text(value) => arguments.add(value),
                Argument::Bytes(value) => arguments.add(value),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        let text = if suffix.is_empty() { Cow::from(self.text) } else { [self.text, suffix].concat().into() };
        Ok(sqlx::query_with(AssertSqlSafe(text), arguments))
    }
}

enum Rows {
    Sqlite(Vec<SqliteRow>),
    Postgres(Vec<PgRow>),
}

/// A value for a placeholder. PostgreSQL wants even a null to have a type.
pub(super) enum Argument {
    Integer(Option<i64>),
    Boolean(Option<bool>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! arguments {
    ($($variant:ident: $source:ty => $convert:expr;)*) => {$(
        impl From<$source> for Argument {
            fn from(value: $source) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$source>> for Argument {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

arguments! {
    Integer: i64 => i64::from;
    Integer: usize => |count| count.try_into().unwrap_or(i64::MAX);
    Integer: Time => |time| time.0;
    Integer: Msisdn => |number| number.0;
    Integer: CampaignId => |id| id.0;
    Integer: DeviceId => |id| id.0;
    Integer: ListId => |id| id.0;
    Integer: UploadId => |id| id.0;
    Integer: UserId => |id| id.0;
    Integer: WorkerId => |id| id.0;
    Boolean: bool => bool::from;
    Text: String => String::from;
    Text: &str => String::from;
    Text: &String => String::from;
    Text: Provider => |provider| provider.to_string();
    Bytes: Vec<u8> => Vec::from;
}
