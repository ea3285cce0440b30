//! Lists, with their recipients and rejected rows. Only a complete list can be fetched.

use super::{
    Result, Store, Tx,
    query::{Query, json},
    sql,
};
use crate::{
    Time,
    model::{ImportSummary, List, ListId, Recipient, Rejected, job::JobId},
};

/// The lists that nothing needs, where `$1` is the age at which an unused one goes. An import that runs
/// outside the queue has no job to show that it is alive, so it too is given until then.
macro_rules! unwanted {
    () => {
        "NOT EXISTS (SELECT 1 FROM campaigns WHERE list_id = lists.id) AND (
             state = 'discarded'
             OR (state = 'complete' OR job_id IS NULL) AND created_at < $1
             OR state = 'importing' AND job_id IS NOT NULL
                 AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = lists.job_id AND worker IS NOT NULL))"
    };
}

fn complete_list(id: ListId) -> Query {
    sql!("SELECT id, name, job_id, created_at, sum FROM lists WHERE id = $1 AND state = 'complete'", id)
}

impl Store {
    pub async fn list(&self, id: ListId) -> Result<Option<List>> {
        complete_list(id).optional(self).await
    }

    pub async fn rejected_rows(
        &self,
        list: ListId,
        after: Option<i64>,
        most: usize,
    ) -> Result<Vec<Rejected>> {
        sql!(
            "SELECT line, cause, cell FROM rejected_rows WHERE list_id = $1 AND line > $2 ORDER BY line LIMIT $3",
            list,
            after.unwrap_or(0),
            most
        )
        .all(self)
        .await
    }

    pub async fn unwanted_lists(&self, stale: Time) -> Result<Vec<ListId>> {
        sql!(concat!("SELECT id FROM lists WHERE ", unwanted!()), stale).values(self).await
    }
}

impl Tx {
    /// A complete list, locked so that it cannot be cleaned up before a campaign that uses it commits.
    pub async fn list(&mut self, id: ListId) -> Result<Option<List>> {
        complete_list(id).for_update().optional(self).await
    }

    pub async fn add_list(&mut self, name: &str, job: Option<JobId>, now: Time) -> Result<ListId> {
        sql!(
            "INSERT INTO lists (name, job_id, created_at, state) VALUES ($1, $2, $3, 'importing') RETURNING id",
            name,
            job,
            now
        )
        .value(self)
        .await
    }

    /// Locks the list, so that the answer holds until the commit.
    pub async fn is_importing(&mut self, list: ListId) -> Result<bool> {
        let importing = sql!("SELECT id FROM lists WHERE id = $1 AND state = 'importing'", list);
        Ok(!importing.for_update().values::<ListId>(self).await?.is_empty())
    }

    pub async fn add_recipients(&mut self, list: ListId, recipients: &[Recipient]) -> Result<()> {
        // Most lists are numbers alone, and a flat array takes half the time to read.
        let insert = if recipients.iter().all(|recipient| recipient.cells.is_none()) {
            sql!(
                "INSERT INTO recipients (list_id, msisdn) SELECT $1, CAST(value AS BIGINT) FROM json_each($2)",
                list,
                json(&recipients.iter().map(|recipient| recipient.msisdn.0).collect::<Vec<_>>())
            )
        } else {
            sql!(
                "INSERT INTO recipients (list_id, msisdn, cells)
                 SELECT $1, CAST(value->>0 AS BIGINT), value->>1 FROM jsonb_each($2)",
                list,
                json(&recipients.iter().map(|row| (row.msisdn.0, &row.cells)).collect::<Vec<_>>())
            )
        };
        insert.run(self).await
    }

    pub async fn add_rejected_rows(&mut self, list: ListId, rows: &[Rejected]) -> Result<()> {
        sql!(
            "INSERT INTO rejected_rows (list_id, line, cause, cell)
             SELECT $1, CAST(value->>0 AS BIGINT), value->>1, value->>2 FROM jsonb_each($2)",
            list,
            json(&rows.iter().map(|row| (row.line, &row.cause, &row.cell)).collect::<Vec<_>>())
        )
        .run(self)
        .await
    }

    pub async fn complete_list(&mut self, list: ListId, summary: &ImportSummary) -> Result<()> {
        sql!("UPDATE lists SET state = 'complete', sum = $2 WHERE id = $1", list, json(summary))
            .run(self)
            .await
    }

    /// Puts a list beyond use, unless it has come to be needed. Returns whether it did.
    pub async fn discard_list(&mut self, list: ListId, stale: Time) -> Result<bool> {
        // Waiting for the lock first lets the update see a campaign that was being created meanwhile.
        self.list(list).await?;
        let discard = sql!(
            concat!("UPDATE lists SET state = 'discarded' WHERE id = $2 AND ", unwanted!()),
            stale,
            list
        );
        Ok(discard.count(self).await? == 1)
    }
}
