//! Deletes a campaign's or a list's rows, a batch at a time.

use super::{Result, Tx, sql};
use crate::{campaign::CampaignId, import::ListId};

/// A share holds a whole chunk's entries.
const SHARES_PER_BATCH: usize = 4;

/// The last keys that were deleted. PostgreSQL keeps deleted rows in its indexes for a while, so a batch
/// that began at the start would walk over all the earlier ones.
#[derive(Default)]
pub struct Shrunk {
    msisdn: i64,
    line: i64,
}

/// The statements that find the end of an owner's next batch, and that delete it.
macro_rules! batch_of {
    ($table:literal, $owner:literal, $key:literal) => {
        batch_of!(@ $key, concat!(" FROM ", $table, " WHERE ", $owner, " = $1 AND ", $key, " > $2 "))
    };
    (@ $key:literal, $ahead:expr) => {[
        concat!("SELECT MAX(", $key, ") FROM (SELECT ", $key, $ahead, "ORDER BY 1 LIMIT $3) AS batch"),
        concat!("DELETE", $ahead, "AND ", $key, " <= $3"),
    ]};
}

const DELIVERIES: [&str; 2] = batch_of!("deliveries", "campaign_id", "msisdn");
const RECIPIENTS: [&str; 2] = batch_of!("recipients", "list_id", "msisdn");
const REJECTED_ROWS: [&str; 2] = batch_of!("rejected_rows", "list_id", "line");

impl Tx {
    /// Deletes some rows of a pruned campaign. Returns whether there were any.
    pub async fn shrink_campaign(
        &mut self,
        id: CampaignId,
        shrunk: &mut Shrunk,
        rows: usize,
    ) -> Result<bool> {
        let shares = sql!(
            "DELETE FROM jobs WHERE id IN (SELECT job_id FROM shares WHERE campaign_id = $1 LIMIT $2)",
            id,
            SHARES_PER_BATCH
        );
        Ok(shares.count(self).await? > 0
            || !self.take_suspects(id, rows).await?.is_empty()
            || self.shrink(DELIVERIES, id, &mut shrunk.msisdn, rows).await?)
    }

    /// Deletes some rows of a list, and a discarded list itself after its last. Returns whether any remains.
    pub async fn shrink_list(&mut self, list: ListId, shrunk: &mut Shrunk, rows: usize) -> Result<bool> {
        let remains = self.shrink(RECIPIENTS, list, &mut shrunk.msisdn, rows).await?
            || self.shrink(REJECTED_ROWS, list, &mut shrunk.line, rows).await?;
        if !remains {
            sql!("DELETE FROM lists WHERE id = $1 AND state = 'discarded'", list).run(self).await?;
        }
        Ok(remains)
    }

    async fn shrink(
        &mut self,
        [find_end, delete]: [&'static str; 2],
        owner: i64,
        after: &mut i64,
        rows: usize,
    ) -> Result<bool> {
        let Some(end): Option<i64> = sql!(find_end, owner, *after, rows).value(&mut *self).await? else {
            return Ok(false);
        };
        sql!(delete, owner, *after, end).run(self).await?;
        *after = end;
        Ok(true)
    }
}
