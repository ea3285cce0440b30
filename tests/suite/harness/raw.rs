//! SQL of the tests' own, for making the faults that no command makes.

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

use super::Site;

pub enum Raw {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Site {
    pub async fn raw(&self) -> Raw {
        match self.database.strip_prefix("sqlite://") {
            Some(file) => {
                Raw::Sqlite(SqliteConnection::connect(self.path(file).to_str().unwrap()).await.unwrap())
            }
            None => Raw::Postgres(PgConnection::connect(&self.database).await.unwrap()),
        }
    }
}

impl Raw {
    pub async fn run(&mut self, sql: &str) {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Sqlite(connection) => drop(statements.execute(connection).await.unwrap()),
            Self::Postgres(connection) => drop(statements.execute(connection).await.unwrap()),
        }
    }

    pub async fn number(&mut self, sql: &str) -> i64 {
        let sql = AssertSqlSafe(sql);
        match self {
            Self::Sqlite(connection) => sqlx::query_scalar(sql).fetch_one(connection).await.unwrap(),
            Self::Postgres(connection) => sqlx::query_scalar(sql).fetch_one(connection).await.unwrap(),
        }
    }
}
