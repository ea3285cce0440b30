//! What keeps a campaign that is due from being sent: a missing approval, or quiet hours.
//!
//! The scheduler asks here before it starts or runs anything, whatever made the campaign due. So no route
//! gets around an approval.

use super::{CampaignReport, Change, Seen};
use crate::{
    Config, Fanfare, Refusal, Time,
    model::{AfterQuiet, Campaign, CampaignId, Reason, RuleSet, State::*, User},
};

impl Campaign {
    /// The stricter of the rules that it was made under and those of `config`.
    pub fn rules(&self, config: &Config) -> RuleSet {
        match config.kind(&self.r#type) {
            Ok(kind) => config.tighten(self.made_under.clone(), kind),
            // Nothing is sent while its type is missing from the settings.
            Err(_) => self.made_under.clone(),
        }
    }

    /// Refuses if its app or its type has left the settings.
    pub fn expect_configured(&self, config: &Config) -> Result<(), Refusal> {
        config.app(Some(&self.app))?;
        config.kind(&self.r#type).map(drop)
    }

    pub fn lacks_approval(&self, config: &Config) -> bool {
        self.rules(config).needs_approval(self.total) && self.status.approved_by.is_none()
    }

    /// When it will really start or go on, if quiet hours put that off.
    pub fn quiet_until(&self, config: &Config, now: Time) -> Option<Time> {
        let due = match self.status.state {
            Scheduled => self.status.send_at?.max(now),
            Running => now,
            _ => return None,
        };
        self.rules(config).quiet_until(due)
    }

    /// Why a campaign that is scheduled or running is not to be sent when it is due.
    pub(crate) fn blocked_reason(&self, config: &Config, now: Time) -> Option<Reason> {
        if !matches!(self.status.state, Scheduled | Running) {
            return None;
        } else if self.lacks_approval(config) {
            return Some(Reason::AwaitsApproval);
        } else if self.rules(config).lacks_zone() {
            return Some(Reason::NoZone);
        }
        let until = self.quiet_until(config, now)?;
        let then = match self.status.state {
            _ if self.status.expires_at.is_some_and(|expires_at| expires_at <= until) => {
                AfterQuiet::HasExpired
            }
            Scheduled => AfterQuiet::Starts,
            _ => AfterQuiet::GoesOn,
        };
        Some(Reason::QuietHours { until: until.in_zone(&config.time_zone), then })
    }
}

/// Approves the text, list and time as they stood at `revision`, which is what the approver was shown.
pub async fn approve(
    fanfare: &Fanfare,
    id: CampaignId,
    approver: &User,
    revision: i64,
) -> anyhow::Result<CampaignReport> {
    let mut change = Change::begin(fanfare, Seen { id, revision: Some(revision) }).await?;
    // A draft has no time to approve.
    change.status().expect(&[Scheduled, Running, Paused], "approved")?;
    if change.status().has_author(&approver.name) {
        return Err(Refusal::Conflict(
            "you wrote, changed or scheduled this campaign, so somebody else must approve it".into(),
        )
        .into());
    }
    change.status().approved_by = Some(approver.name.clone());
    change.status().approved_at = Some(change.locked.now);
    change.commit("approve").await
}
