//! Finding and deleting what is kept about one number.

use super::{Pools, Result, Store, Tx, query::json, sql};
use crate::{
    Msisdn, Time,
    model::{CampaignId, DeliveryState, ListId, PendingDelivery, job::JobId},
};

/// That a number was erased, by keyed hashes of it. Only SQLite keeps these.
#[derive(sqlx::FromRow)]
pub struct ErasureRecord {
    pub key_id: i64,
    pub secret: Vec<u8>,
    pub digest: Vec<u8>,
    pub ending_digest: Vec<u8>,
    pub at: Time,
}

/// The statement that pages through a table's numbers, by an index.
#[derive(Clone, Copy)]
pub struct NumberTable(&'static str);

macro_rules! number_table {
    ($table:literal) => {
        NumberTable(concat!(
            "SELECT DISTINCT $1, msisdn FROM ",
            $table,
            " WHERE msisdn > $2 ORDER BY msisdn LIMIT $3"
        ))
    };
    ($table:literal, $first:literal) => {
        NumberTable(concat!(
            "SELECT ",
            $first,
            ", msisdn FROM ",
            $table,
            " WHERE (",
            $first,
            ", msisdn) > ($1, $2) ORDER BY 1, 2 LIMIT $3"
        ))
    };
}

/// Whoever has anything to erase is in one of these. Every device is in the index of tokens.
pub const NUMBER_TABLES: [NumberTable; 6] = [
    number_table!("token_index", "hash"),
    number_table!("recipients", "list_id"),
    number_table!("messages"),
    number_table!("cap_uses"),
    number_table!("test_phones"),
    number_table!("test_sends"),
];

impl Store {
    /// The keys that follow `after`, each of which ends in a number.
    pub async fn numbers_in(
        &self,
        table: NumberTable,
        after: (i64, Msisdn),
        most: usize,
    ) -> Result<Vec<(i64, Msisdn)>> {
        sql!(table.0, after.0, after.1, most).all(self).await
    }

    /// Writes SQLite's file anew, without the copies that rows leave behind as they move between pages.
    /// Other writers wait for that.
    pub async fn rewrite_file(&self) -> Result<()> {
        let Pools::Sqlite { writer, .. } = self.pools() else { return Ok(()) };
        sqlx::query("VACUUM").execute(writer).await.map(drop)
    }

    /// Empties SQLite's log into its file. Returns `false` if a long read keeps the old pages in use.
    pub async fn empty_log(&self) -> Result<bool> {
        let Pools::Sqlite { writer, .. } = self.pools() else { return Ok(true) };
        let is_busy: bool = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(writer).await?;
        Ok(!is_busy)
    }

    /// None in a database of the first release, which a restore reads as it is.
    pub async fn erasures(&self) -> Result<Vec<ErasureRecord>> {
        if !sql!("SELECT COUNT(*) > 0 FROM sqlite_schema WHERE name = 'erasures'").value::<bool>(self).await?
        {
            return Ok(Vec::new());
        }
        sql!("SELECT erasures.*, secret FROM erasures JOIN erasure_keys ON id = key_id").all(self).await
    }

    /// The hashes that lead to a number. It reads the whole index, and so is kept out of transactions.
    pub async fn token_hashes_of(&self, number: Msisdn) -> Result<Vec<i64>> {
        let _turn = self.0.scanning.lock().await;
        sql!("SELECT hash FROM token_index WHERE msisdn = $1", number).values(self).await
    }

    pub async fn lists_with(&self, number: Msisdn) -> Result<Vec<ListId>> {
        // Probes the key of recipients once for each list.
        sql!(
            "SELECT id FROM lists WHERE (SELECT TRUE FROM recipients WHERE list_id = id AND msisdn = $1) ORDER BY id",
            number
        )
        .values(self)
        .await
    }

    /// The list, line and cell of the rejected rows after `after`, in every list.
    pub async fn rejected_cells(
        &self,
        after: Option<(ListId, i64)>,
        most: usize,
    ) -> Result<Vec<(ListId, i64, String)>> {
        sql!(
            "SELECT list_id, line, cell FROM rejected_rows WHERE (list_id, line) > ($1, $2)
             ORDER BY list_id, line LIMIT $3",
            after.map_or(0, |(list, _)| list.0),
            after.map_or(0, |(_, line)| line),
            most
        )
        .all(self)
        .await
    }
}

impl Tx {
    pub async fn erasure_key(&mut self) -> Result<Option<(i64, Vec<u8>)>> {
        sql!("SELECT id, secret FROM erasure_keys ORDER BY id LIMIT 1").optional(self).await
    }

    pub async fn add_erasure(&mut self, erasure: ErasureRecord) -> Result<()> {
        let ErasureRecord { key_id, secret, digest, ending_digest, at } = erasure;
        sql!("INSERT INTO erasure_keys (id, secret) VALUES ($1, $2) ON CONFLICT DO NOTHING", key_id, secret)
            .run(self)
            .await?;
        sql!(
            "INSERT INTO erasures (key_id, digest, ending_digest, at) VALUES ($1, $2, $3, $4)
             ON CONFLICT (key_id, digest) DO UPDATE SET at = MAX(at + 1, $4)",
            key_id,
            digest,
            ending_digest,
            at
        )
        .run(self)
        .await
    }

    pub async fn delete_devices_of(&mut self, number: Msisdn) -> Result<u64> {
        sql!("DELETE FROM devices WHERE msisdn = $1", number).count(self).await
    }

    /// Locks the list against new campaigns, and returns whether the number was still in it.
    pub async fn delete_recipient(&mut self, list: ListId, number: Msisdn) -> Result<bool> {
        self.list(list).await?;
        let deleted = sql!("DELETE FROM recipients WHERE list_id = $1 AND msisdn = $2", list, number);
        let deleted = deleted.count(self).await? as usize;
        sql!("UPDATE lists SET erased = erased + $2 WHERE id = $1", list, deleted).run(self).await?;
        Ok(deleted > 0)
    }

    pub async fn count_erased(&mut self, list: ListId) -> Result<i64> {
        sql!("SELECT erased FROM lists WHERE id = $1", list).value(self).await
    }

    pub async fn campaigns_of_list(&mut self, list: ListId) -> Result<Vec<CampaignId>> {
        sql!("SELECT id FROM campaigns WHERE list_id = $1 ORDER BY id", list).values(self).await
    }

    /// Locks the batches whose entries hold the number's bytes, and says of each whether it is leased.
    pub async fn batches_with(&mut self, id: CampaignId, number: Msisdn) -> Result<Vec<(JobId, bool)>> {
        sql!(
            "SELECT id, worker IS NOT NULL FROM jobs WHERE id IN (
                 SELECT job_id FROM batches JOIN batch_entries USING (job_id)
                 WHERE campaign_id = $1 AND instr(entries, $2) > 0)",
            id,
            PendingDelivery::encode_number(number)
        )
        .for_update()
        .all(self)
        .await
    }

    pub async fn delete_deliveries_to(&mut self, id: CampaignId, number: Msisdn) -> Result<()> {
        sql!("DELETE FROM deliveries WHERE campaign_id = $1 AND msisdn = $2", id, number).run(self).await
    }

    /// Takes a recipient who is in `state` out of a campaign's counts and its total.
    pub async fn uncount(&mut self, id: CampaignId, state: DeliveryState) -> Result<()> {
        sql!(
            "UPDATE campaigns SET total = total - 1,
                 waiting = waiting - CAST($2 = 'waiting' AS INTEGER),
                 accepted = accepted - CAST($2 = 'accepted' AS INTEGER),
                 failed = failed - CAST($2 = 'failed' AS INTEGER),
                 unconfirmed = unconfirmed - CAST($2 = 'unconfirmed' AS INTEGER),
                 no_device = no_device - CAST($2 = 'no_device' AS INTEGER),
                 suppressed = suppressed - CAST($2 = 'suppressed' AS INTEGER)
             WHERE id = $1",
            id,
            state.as_ref()
        )
        .run(self)
        .await
    }

    /// Empties the cells of rejected rows, which keep their line and their cause.
    pub async fn blank_rejected_cells(&mut self, rows: &[(ListId, i64)]) -> Result<u64> {
        sql!(
            "UPDATE rejected_rows SET cell = '' WHERE (list_id, line) IN
                 (SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT) FROM jsonb_each($1))",
            json(&rows)
        )
        .count(self)
        .await
    }
}
