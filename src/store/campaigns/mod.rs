//! Campaigns, and their contents.

mod headcounts;
mod holds;

use super::{Result, Store, Tx, query::json, sql};
use crate::{
    Time,
    model::{Campaign, CampaignId, Content, Counts, ListId, RuleSet, Stages, State, Status, Unrenderable},
};

/// Selects campaigns with their present content.
macro_rules! campaigns {
    ($rest:literal) => {
        concat!(
            "SELECT campaigns.*, content FROM campaigns
             JOIN contents ON campaign_id = id AND contents.version = campaigns.version ",
            $rest
        )
    };
}

pub struct NewCampaignRow<'a> {
    pub app: &'a str,
    pub r#type: &'a str,
    pub list: ListId,
    pub total: i64,
    pub rules: &'a RuleSet,
    pub by: &'a str,
    /// The idempotency key, and the request that came with it.
    pub key: Option<(String, String)>,
}

impl Store {
    pub async fn campaign(&self, id: CampaignId) -> Result<Option<Campaign>> {
        sql!(campaigns!("WHERE id = $1"), id).optional(self).await
    }

    pub async fn campaigns(
        &self,
        state: Option<State>,
        before: Option<CampaignId>,
        limit: usize,
    ) -> Result<Vec<Campaign>> {
        let state = state.map(|state| state.to_string());
        let before = before.map_or(i64::MAX, |id| id.0);
        sql!(
            campaigns!("WHERE ($1 IS NULL OR state = $1) AND id < $2 ORDER BY id DESC LIMIT $3"),
            state,
            before,
            limit
        )
        .all(self)
        .await
    }

    /// The campaign that an actor made under an idempotency key, and the request that made it.
    pub async fn campaign_by_key(&self, actor: &str, key: &str) -> Result<Option<(CampaignId, String)>> {
        sql!("SELECT id, request FROM campaigns WHERE created_by = $1 AND idempotency_key = $2", actor, key)
            .optional(self)
            .await
    }

    /// The campaigns that a scheduler has to start, run or expire.
    pub async fn due_campaigns(&self, now: Time) -> Result<Vec<Campaign>> {
        // Uses campaigns_by_state.
        sql!(
            campaigns!(
                "WHERE state IN ('running', 'scheduled', 'paused')
                 AND (state = 'running' OR state = 'scheduled' AND send_at <= $1 OR expires_at <= $1)"
            ),
            now
        )
        .all(self)
        .await
    }

    /// The campaigns that have expired since a time, or are done with a reason or with over a fifth of their
    /// sends failed or unconfirmed.
    pub async fn campaigns_ended_badly(&self, since: Time) -> Result<Vec<Campaign>> {
        // Uses campaigns_by_end.
        sql!(
            campaigns!(
                "WHERE ended_at >= $1 AND state <> 'cancelled'
                 AND (state = 'expired' OR reason IS NOT NULL OR failed + unconfirmed > accepted / 4)
                 ORDER BY ended_at DESC"
            ),
            since
        )
        .all(self)
        .await
    }

    pub async fn content(&self, id: CampaignId, version: i64) -> Result<Option<Content>> {
        let query = sql!("SELECT content FROM contents WHERE campaign_id = $1 AND version = $2", id, version);
        Ok(query.values(self).await?.pop())
    }

    /// `None` until the text has been tried with every row.
    pub async fn unrenderable(&self, id: CampaignId, version: i64) -> Result<Option<Vec<Unrenderable>>> {
        let stored: String =
            sql!("SELECT unfit FROM contents WHERE campaign_id = $1 AND version = $2", id, version)
                .value(self)
                .await?;
        serde_json::from_str(&stored).map_err(sqlx::Error::decode)
    }

    /// Each set of rules that a campaign was made under, for as long as its rows are kept.
    pub async fn campaign_rules(&self) -> Result<Vec<RuleSet>> {
        sql!("SELECT DISTINCT rules FROM campaigns WHERE pruned_at IS NULL").values(self).await
    }

    pub async fn is_all_paused(&self) -> Result<bool> {
        sql!("SELECT all_paused FROM controls").value(self).await
    }
}

impl Tx {
    pub async fn add_campaign(&mut self, new: NewCampaignRow<'_>, now: Time) -> Result<CampaignId> {
        let (key, request) = new.key.unzip();
        sql!(
            "INSERT INTO campaigns (app, type, list_id, total, waiting, created_by, created_at,
                 idempotency_key, request, rules)
             VALUES ($1, $2, $3, $4, $4, $5, $6, $7, $8, $9) RETURNING id",
            new.app,
            new.r#type,
            new.list,
            new.total,
            new.by,
            now,
            key,
            request,
            json(new.rules)
        )
        .value(self)
        .await
    }

    pub async fn set_type(&mut self, id: CampaignId, name: &str, rules: &RuleSet) -> Result<()> {
        sql!("UPDATE campaigns SET type = $2, rules = $3 WHERE id = $1", id, name, json(rules))
            .run(self)
            .await
    }

    /// A text that is not personal needs no trying.
    pub async fn add_content(
        &mut self,
        id: CampaignId,
        version: i64,
        content: &Content,
        is_personal: bool,
    ) -> Result<()> {
        sql!(
            "INSERT INTO contents (campaign_id, version, content, unfit) VALUES ($1, $2, $3, $4)",
            id,
            version,
            json(content),
            if is_personal { "null" } else { "[]" }
        )
        .run(self)
        .await
    }

    pub async fn save_unrenderable(
        &mut self,
        id: CampaignId,
        version: i64,
        rows: &[Unrenderable],
    ) -> Result<()> {
        sql!(
            "UPDATE contents SET unfit = $3 WHERE campaign_id = $1 AND version = $2",
            id,
            version,
            json(&rows)
        )
        .run(self)
        .await
    }

    pub async fn lock_campaign(&mut self, id: CampaignId) -> Result<Option<Campaign>> {
        if let Self::Postgres(_) = self {
            // Locked on its own: a join that had waited for an edit would miss the new version's row.
            sql!("SELECT id FROM campaigns WHERE id = $1", id).for_update().values::<i64>(&mut *self).await?;
        }
        sql!(campaigns!("WHERE id = $1"), id).optional(self).await
    }

    pub async fn save_status(&mut self, id: CampaignId, status: &Status) -> Result<()> {
        sql!(
            "UPDATE campaigns SET state = $2, reason = $3, version = $4, hourly_rate = $5, send_at = $6,
                 expires_at = $7, started_at = $8, ended_at = $9, revision = $10, device_clock = $11,
                 walked_to = $12, returns_to = $13, active_at = $14, stalled_ms = $15, approved_at = $16,
                 sampled_at = $17, approved_by = $18, authors = $19, retrying = $20, resends_failed = $21,
                 resends_unconfirmed = $22, resends_from = $23
             WHERE id = $1",
            id,
            status.state.to_string(),
            status.reason.as_ref().map(json),
            status.version,
            status.rate.map(|rate| rate.per_hour as i64),
            status.send_at,
            status.expires_at,
            status.started_at,
            status.ended_at,
            status.revision,
            status.device_clock,
            status.walked_to,
            status.returns_to.map(|state| state.to_string()),
            status.active_at,
            status.stalled_ms,
            status.approved_at,
            status.sampled_at,
            status.approved_by.as_ref(),
            &status.authors,
            status.retrying,
            status.resend.failed,
            status.resend.unconfirmed,
            status.resend.from
        )
        .run(self)
        .await
    }

    /// Returns the new counts.
    pub async fn add_counts(&mut self, id: CampaignId, change: Counts) -> Result<Counts> {
        sql!(
            "UPDATE campaigns SET waiting = waiting + $2, accepted = accepted + $3, failed = failed + $4,
                 unconfirmed = unconfirmed + $5, no_device = no_device + $6, suppressed = suppressed + $7
             WHERE id = $1 RETURNING waiting, accepted, failed, unconfirmed, no_device, suppressed",
            id,
            change.waiting,
            change.accepted,
            change.failed,
            change.unconfirmed,
            change.no_device,
            change.suppressed
        )
        .one(self)
        .await
    }

    pub async fn add_stages(&mut self, id: CampaignId, spent: Stages) -> Result<()> {
        sql!(
            "UPDATE campaigns SET read_us = read_us + $2, look_up_us = look_up_us + $3,
                 wait_for_rate_us = wait_for_rate_us + $4, provider_us = provider_us + $5,
                 record_us = record_us + $6
             WHERE id = $1",
            id,
            spent.read_us,
            spent.look_up_us,
            spent.wait_for_rate_us,
            spent.provider_us,
            spent.record_us
        )
        .run(self)
        .await
    }

    pub async fn lock_all_paused(&mut self) -> Result<bool> {
        sql!("SELECT all_paused FROM controls").for_update().value(self).await
    }

    pub async fn all_paused_by(&mut self) -> Result<Option<String>> {
        sql!("SELECT all_paused_by FROM controls").value(self).await
    }

    pub async fn set_all_paused(&mut self, by: Option<&str>) -> Result<()> {
        sql!("UPDATE controls SET all_paused = $1, all_paused_by = $2", by.is_some(), by).run(self).await
    }
}
