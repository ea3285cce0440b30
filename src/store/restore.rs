//! Makes a database safe that has gone back in time, in one transaction.
//!
//! A copy cannot know what was sent after it was made. Any campaign that had not ended in it may have
//! gone out since, whatever its state and its time, so none sends again until a person says so.

use serde::Serialize;
use serde_json::json;

use super::{Result, Store, Tx, query, sql};
use crate::{
    Time,
    model::{Campaign, CampaignId, Reason, State, Status},
};

/// More campaigns than anybody creates between two backups.
const SKIPPED_IDS: i64 = 1000;
/// A worker may still run a revision from after the copy, which the new one must not pass for.
const SKIPPED_REVISIONS: i64 = 1_000_000;

#[derive(Debug, Default, Serialize)]
pub struct MadeSafe {
    /// The campaigns that wait for somebody to resume or cancel them.
    pub paused: Vec<CampaignId>,
    pub drafts: Vec<CampaignId>,
}

impl Store {
    /// The campaigns that nobody has decided about since a restore.
    pub async fn paused_by_restore(&self) -> Result<Vec<CampaignId>> {
        let paused: Vec<(CampaignId, Option<Reason>)> =
            sql!("SELECT id, reason FROM campaigns WHERE state = 'paused' ORDER BY id").all(self).await?;
        let restored =
            paused.into_iter().filter(|(_, reason)| matches!(reason, Some(Reason::Restored { .. })));
        Ok(restored.map(|(id, _)| id).collect())
    }
}

impl Tx {
    /// `cause` says how Fanfare noticed, unless a person asked for it.
    pub(super) async fn make_safe(
        &mut self,
        actor: &str,
        cause: Option<&str>,
        now: Time,
    ) -> Result<MadeSafe> {
        // First, as in every change to a campaign.
        self.lock_all_paused().await?;
        let open = sql!(
            "SELECT id FROM campaigns WHERE state IN ('draft', 'scheduled', 'running', 'paused') ORDER BY id"
        );
        let mut made_safe = MadeSafe::default();
        for id in open.values(&mut *self).await? {
            let Some(campaign) = self.lock_campaign(id).await? else { continue };
            let (state, ids) = match campaign.status.state {
                State::Draft => (State::Draft, &mut made_safe.drafts),
                state if state.has_ended() => continue,
                _ => (State::Paused, &mut made_safe.paused),
            };
            let mut status = campaign.status.clone();
            status.enter(state, Some(reason(&campaign)), now);
            status.revision += SKIPPED_REVISIONS;
            self.save_status(id, &status).await?;
            let shown = |status: &Status| {
                json!({"state": status.state, "reason": status.reason.as_ref().map(Reason::to_string)})
                    .to_string()
            };
            let change = (shown(&campaign.status), shown(&status));
            self.add_audit_entry(now, actor, "campaign.restore", &format!("campaign {id}"), change).await?;
            ids.push(id);
        }
        self.cancel_open_jobs(now).await?;
        self.abandon_messages(
            "it was waiting in a backup that has been restored, and may have been sent since",
        )
        .await?;
        self.skip_campaign_ids().await?;
        // Any of them may have been ended since.
        sql!("DELETE FROM sign_ins").run(self).await?;
        sql!("UPDATE controls SET is_backup = FALSE").run(self).await?;
        let change = (query::json(&cause), query::json(&made_safe));
        self.add_audit_entry(now, actor, "restore", "everything", change).await?;
        Ok(made_safe)
    }

    /// Cancels every job that has not ended, other than batches.
    async fn cancel_open_jobs(&mut self, now: Time) -> Result<()> {
        sql!(
            "UPDATE jobs SET state = 'cancelled', worker = NULL, ended_at = $1, error = 'cancelled by a restore'
             WHERE ended_at IS NULL AND on_death <> 'managed'",
            now
        )
        .run(self)
        .await
    }

    /// Passes over the ids that campaigns may have had since the copy was made. A phone would take a new
    /// campaign under such an id for the one that it already has.
    async fn skip_campaign_ids(&mut self) -> Result<()> {
        if let Self::Postgres(_) = self {
            let skip =
                sql!("SELECT setval('campaigns_id_seq', nextval('campaigns_id_seq') + $1)", SKIPPED_IDS);
            return skip.run(self).await;
        }
        let skip = sql!("UPDATE sqlite_sequence SET seq = seq + $1 WHERE name = 'campaigns'", SKIPPED_IDS);
        if skip.count(self).await? == 0 {
            sql!("INSERT INTO sqlite_sequence VALUES ('campaigns', $1)", SKIPPED_IDS).run(self).await?;
        }
        Ok(())
    }
}

fn reason(Campaign { status, counts, .. }: &Campaign) -> Reason {
    match &status.reason {
        // A second restore knows no more than the first.
        Some(first @ Reason::Restored { .. }) => first.clone(),
        _ => Reason::Restored { was: status.state, waiting: counts.waiting },
    }
}
