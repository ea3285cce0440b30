//! Filling PostgreSQL, in one transaction. It keeps its own `origin`, so the copy is not taken for a restore.

use anyhow::{Context, ensure};
use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, Executor, PgConnection, SqliteConnection};

use super::{MoveSource, Table, text_format};
use crate::store::{
    Result, Tx,
    postgres::Session,
    query::{json, quoted},
    sql,
};

const BYTES_PER_WRITE: usize = 256 << 10;

impl Tx {
    /// Keeps everybody else from the tables, and waits out the commit of an earlier attempt.
    pub async fn prepare_for_move(&mut self, tables: &[Table]) -> Result<()> {
        let names = Vec::from_iter(tables.iter().map(|table| quoted(&table.name))).join(", ");
        self.execute(format!(
            "SET LOCAL idle_in_transaction_session_timeout = '2min'; SET LOCAL statement_timeout = 0;
             SET LOCAL enable_seqscan = on; LOCK TABLE {names}"
        ))
        .await
    }

    pub async fn has_audit_entry(&mut self, action: &str, new_value: &str) -> Result<bool> {
        sql!("SELECT EXISTS (SELECT 1 FROM audit WHERE action = $1 AND new_value = $2)", action, new_value)
            .value(self)
            .await
    }

    /// A table that has more than the migrations put there.
    pub async fn used_table<'t>(&mut self, tables: &'t [Table]) -> Result<Option<&'t str>> {
        for Table { name, initial_rows, .. } in tables {
            let more =
                format!("SELECT COUNT(*) FROM (SELECT FROM {} LIMIT {initial_rows} + 1) AS it", quoted(name));
            if self.number(more).await? > *initial_rows {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Copies the tables and checks their counts. `copied` hears of rows as they go.
    pub async fn copy_tables(
        &mut self,
        source: &mut MoveSource,
        tables: &[Table],
        mut copied: impl FnMut(u64),
    ) -> anyhow::Result<()> {
        // Without them no order of tables is needed, and the server checks each key in one pass.
        let foreign_keys: Vec<(String, String)> = sql!(
            "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', CAST(conrelid AS REGCLASS), conname),
                 format('ALTER TABLE %s ADD CONSTRAINT %I %s', CAST(conrelid AS REGCLASS), conname,
                     pg_get_constraintdef(oid))
             FROM pg_constraint WHERE contype = 'f'
             AND conrelid IN (SELECT to_regclass(quote_ident(value)) FROM json_each($1))",
            json(&Vec::from_iter(tables.iter().map(|table| &table.name)))
        )
        .all(&mut *self)
        .await?;
        let (drops, additions): (Vec<_>, Vec<_>) = foreign_keys.into_iter().unzip();
        self.execute(drops.join(";")).await?;
        for table in tables {
            let copy = self.copy_table(&mut source.connection, table, &mut copied);
            copy.await.with_context(|| format!("cannot copy the table {}", table.name))?;
        }
        Ok(self.execute(additions.join(";")).await?)
    }

    async fn copy_table(
        &mut self,
        file: &mut SqliteConnection,
        table: &Table,
        copied: &mut impl FnMut(u64),
    ) -> anyhow::Result<()> {
        let name = quoted(&table.name);
        self.execute(format!("DELETE FROM {name}")).await?;
        self.session().run(|server| stream_rows(file, server, table, copied)).await?;
        let arrived = self.number(format!("SELECT COUNT(*) FROM {name}")).await?;
        ensure!(arrived == table.rows, "it has {} rows, and {arrived} arrived", table.rows);
        self.continue_ids(table).await?;
        Ok(self.execute(format!("ANALYZE {name}")).await?)
    }

    /// No id may be used again: a phone would take a new campaign for one that it already has.
    async fn continue_ids(&mut self, table: &Table) -> Result<()> {
        let name = quoted(&table.name);
        let statements = sql!(
            "SELECT format('SELECT setval(%L, GREATEST(MAX(%I), %s) + 1, FALSE) FROM %s', sequence, attname, $2, $1)
             FROM pg_attribute, pg_get_serial_sequence($1, attname) AS sequence
             WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND sequence IS NOT NULL",
            &name,
            table.last_id
        );
        for statement in statements.values(&mut *self).await? {
            self.execute(statement).await?;
        }
        Ok(())
    }

    async fn execute(&mut self, statements: String) -> Result<()> {
        self.session().run(|server| server.execute(AssertSqlSafe(statements))).await.map(drop)
    }

    async fn number(&mut self, query: String) -> Result<i64> {
        self.session().run(|server| sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(server)).await
    }

    fn session(&mut self) -> &mut Session {
        match self {
            Self::Postgres(tx) => &mut tx.inner,
            Self::Sqlite(..) => unreachable!("a move's target is checked to be PostgreSQL"),
        }
    }
}

async fn stream_rows(
    file: &mut SqliteConnection,
    server: &mut PgConnection,
    Table { name, columns, .. }: &Table,
    copied: &mut impl FnMut(u64),
) -> Result<()> {
    let name = quoted(name);
    let mut copy = server.copy_in_raw(&format!("COPY {name} ({columns}) FROM STDIN")).await?;
    let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT {columns} FROM {name}"))).fetch(file);
    let mut lines = Vec::new();
    let mut count = 0;
    while let Some(row) = rows.try_next().await? {
        text_format::write_row(&mut lines, &row)?;
        count += 1;
        if lines.len() >= BYTES_PER_WRITE {
            copy.send(&lines[..]).await?;
            lines.clear();
            copied(std::mem::take(&mut count));
        }
    }
    copy.send(lines).await?;
    copied(count);
    copy.finish().await.map(drop)
}
