//! Deletes what is no longer wanted, however much it is: by key, a short transaction at a time.
//!
//! Each step goes on from the last key. PostgreSQL keeps deleted rows in its indexes for a while, so a step
//! that began at the start would walk over all the earlier ones. Stopping half-way is harmless.

use super::{Bulk, Result, Store, sql};
use crate::{
    Time,
    model::{CampaignId, ListId, UploadId},
};

/// What to delete. Whoever owns the rows must have been put beyond use first.
#[derive(Clone, Copy)]
pub enum Unwanted {
    OfCampaign(CampaignId),
    /// And then the list itself, if it was discarded.
    OfList(ListId),
    /// And then the upload itself.
    OfUpload(UploadId),
    CapUsesBefore(Time),
    MessagesBefore(Time),
    TestSendsBefore(Time),
    JobsEndedBefore(Time),
}

/// The statements for one table. `$1` is the owner or the time, and `$2` the last key so far.
#[derive(Clone, Copy)]
struct Table {
    find_end: &'static str,
    delete: &'static str,
    most_rows: usize,
}

/// Walks the rows that meet `$scope` in the order of `$key`, and deletes those of them that meet `$only`.
macro_rules! table {
    ($table:literal, $key:literal, $scope:literal $(, only $only:literal)?) => {
        Table {
            find_end: concat!(
                "SELECT MAX(", $key, ") FROM (SELECT ", $key, " FROM ", $table,
                " WHERE ", $scope, " AND ", $key, " > $2 ORDER BY 1 LIMIT $3) AS step"
            ),
            delete: concat!(
                "DELETE FROM ", $table, " WHERE ", $scope, " AND ", $key, " > $2 AND ", $key, " <= $3"
                $(, " AND ", $only)?
            ),
            most_rows: usize::MAX,
        }
    };
}

/// Each of these rows is as large as thousands of others.
const FEW: usize = 4;

const BATCHES: Table = Table {
    most_rows: FEW,
    ..table!("jobs", "id", "id IN (SELECT job_id FROM batches WHERE campaign_id = $1)")
};
const SUSPECTS: Table = table!("suspects", "device_id", "campaign_id = $1");
const DELIVERIES: Table = table!("deliveries", "msisdn", "campaign_id = $1");
const RECIPIENTS: Table = table!("recipients", "msisdn", "list_id = $1");
const REJECTED_ROWS: Table = table!("rejected_rows", "line", "list_id = $1");
const DISCARDED_LIST: Table = table!("lists", "id", "id = $1", only "state = 'discarded'");
const UPLOAD_PARTS: Table = Table { most_rows: FEW, ..table!("upload_parts", "start", "upload_id = $1") };
const UPLOAD: Table = table!("uploads", "id", "id = $1");
const CAP_USES: Table = table!("cap_uses", "msisdn", "$1 IS NOT NULL", only "at < $1");
const MESSAGES: Table = table!("messages", "id", "$1 IS NOT NULL", only "created_at < $1");
const TEST_SENDS: Table = table!("test_sends", "id", "$1 IS NOT NULL", only "at < $1");
const JOBS: Table = table!("jobs", "id", "$1 IS NOT NULL AND ended_at IS NOT NULL", only "ended_at < $1");

impl Store {
    pub async fn delete_in_batches(&self, rows: Unwanted) -> Result<()> {
        let (argument, tables): (i64, &[Table]) = match rows {
            Unwanted::OfCampaign(id) => (id.0, &[BATCHES, SUSPECTS, DELIVERIES]),
            Unwanted::OfList(id) => (id.0, &[RECIPIENTS, REJECTED_ROWS, DISCARDED_LIST]),
            Unwanted::OfUpload(id) => (id.0, &[UPLOAD_PARTS, UPLOAD]),
            Unwanted::CapUsesBefore(time) => (time.0, &[CAP_USES]),
            Unwanted::MessagesBefore(time) => (time.0, &[MESSAGES]),
            Unwanted::TestSendsBefore(time) => (time.0, &[TEST_SENDS]),
            Unwanted::JobsEndedBefore(time) => (time.0, &[JOBS]),
        };
        // Their ids follow their times, which spares them an index: a step that finds nothing old is the last.
        let is_in_time_order = matches!(
            rows,
            Unwanted::MessagesBefore(_) | Unwanted::TestSendsBefore(_) | Unwanted::JobsEndedBefore(_)
        );
        let mut bulk = Bulk::new(self);
        for table in tables {
            let mut after = i64::MIN;
            loop {
                let mut tx = bulk.begin().await?;
                if let Unwanted::CapUsesBefore(_) = rows {
                    tx.lock_caps().await?;
                }
                let find_end = sql!(table.find_end, argument, after, bulk.rows().min(table.most_rows));
                let Some(end): Option<i64> = find_end.value(&mut tx).await? else { break };
                let deleted = sql!(table.delete, argument, after, end).count(&mut tx).await?;
                bulk.commit(tx).await?;
                if is_in_time_order && deleted == 0 {
                    break;
                }
                after = end;
            }
        }
        Ok(())
    }
}
