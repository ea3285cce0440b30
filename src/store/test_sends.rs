//! The tests that were sent to numbers.

use sqlx::types::Text;

use super::{Result, Store, Tx, query::Query, sql};
use crate::{
    Msisdn, Time,
    model::{CampaignId, DeliveryState, TestSend},
};

macro_rules! test_sends {
    ($rest:literal) => {
        concat!(
            "SELECT campaign_id, version, language, msisdn, provider, state, reason, sent_by, at FROM test_sends ",
            $rest
        )
    };
}

async fn fetch(query: Query, store: &Store) -> Result<Vec<TestSend>> {
    let test_send = |(campaign, version, language, to, Text(provider), state, reason, sent_by, at)| {
        TestSend { campaign, version, language, to, provider, state, reason, sent_by, at }
    };
    Ok(query.all(store).await?.into_iter().map(test_send).collect())
}

impl Store {
    pub async fn test_sends_to(&self, msisdn: Msisdn, limit: usize) -> Result<Vec<TestSend>> {
        // Uses test_sends_by_number.
        fetch(sql!(test_sends!("WHERE msisdn = $1 ORDER BY id + 0 DESC LIMIT $2"), msisdn, limit), self).await
    }

    pub async fn test_sends_tagged(&self, id: CampaignId, tag: &str) -> Result<Vec<TestSend>> {
        fetch(sql!(test_sends!("WHERE campaign_id = $1 AND tag = $2 ORDER BY id"), id, tag), self).await
    }

    pub async fn has_test_sends_before(&self, time: Time) -> Result<bool> {
        let oldest: Option<(Time,)> =
            sql!("SELECT at FROM test_sends ORDER BY id LIMIT 1").optional(self).await?;
        Ok(oldest.is_some_and(|(oldest,)| oldest < time))
    }
}

impl Tx {
    /// Returns its row.
    pub async fn add_test_send(&mut self, tag: &str, sent: &TestSend) -> Result<i64> {
        sql!(
            "INSERT INTO test_sends (tag, campaign_id, version, language, msisdn, provider, state, sent_by, at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING id",
            tag,
            sent.campaign,
            sent.version,
            sent.language.as_ref(),
            sent.to,
            sent.provider,
            sent.state.as_ref(),
            &sent.sent_by,
            sent.at
        )
        .value(self)
        .await
    }

    pub async fn record_test_answer(
        &mut self,
        row: i64,
        state: DeliveryState,
        reason: Option<&str>,
    ) -> Result<()> {
        sql!("UPDATE test_sends SET state = $2, reason = $3 WHERE id = $1", row, state.as_ref(), reason)
            .run(self)
            .await
    }

    pub async fn delete_test_sends_to(&mut self, msisdn: Msisdn) -> Result<()> {
        sql!("DELETE FROM test_sends WHERE msisdn = $1", msisdn).run(self).await
    }
}
