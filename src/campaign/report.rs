//! A campaign as users see it.

use std::collections::BTreeMap;

use crate::{
    Config, Fanfare, Provider, Refusal, Time,
    model::{Campaign, CampaignId, Hold, List, State, Tally, Unrenderable},
};

#[derive(Debug)]
pub struct CampaignReport {
    pub campaign: Campaign,
    /// How many a cancelled or expired campaign left out.
    pub never_sent: Option<i64>,
    /// It needs a second person's approval, and does not have it.
    pub needs_approval: bool,
    /// When it will really start or go on, if quiet hours put that off.
    pub quiet_until: Option<Time>,
    pub unrenderable: Vec<Unrenderable>,
    pub import: List,
    pub outcomes: Vec<Tally>,
    /// The providers whose batch waits for a person, and why.
    pub holds: BTreeMap<Provider, Hold>,
}

pub async fn show(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<CampaignReport> {
    report(fanfare, find(fanfare, id).await?).await
}

/// Campaigns, newest first, starting below the id `before`.
pub async fn list(
    fanfare: &Fanfare,
    state: Option<State>,
    before: Option<CampaignId>,
    limit: usize,
) -> anyhow::Result<Vec<CampaignReport>> {
    let mut reports = Vec::new();
    for campaign in fanfare.store.campaigns(state, before, limit).await? {
        reports.push(report(fanfare, campaign).await?);
    }
    Ok(reports)
}

/// The same without their reports, which take several queries each.
pub async fn list_briefly(
    fanfare: &Fanfare,
    state: Option<State>,
    before: Option<CampaignId>,
    limit: usize,
) -> anyhow::Result<Vec<Campaign>> {
    let campaigns = fanfare.store.campaigns(state, before, limit).await?;
    Ok(campaigns.into_iter().map(|campaign| with_reason(fanfare, campaign)).collect())
}

/// A wait for approval or for the end of quiet hours is worked out, and not stored.
fn with_reason(fanfare: &Fanfare, mut campaign: Campaign) -> Campaign {
    campaign.status.reason =
        campaign.blocked_reason(&fanfare.config, fanfare.store.now()).or(campaign.status.reason);
    campaign
}

pub(super) async fn find(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Campaign> {
    Ok(fanfare.store.campaign(id).await?.ok_or(Refusal::NotFound(format!("campaign {id}")))?)
}

async fn report(fanfare: &Fanfare, campaign: Campaign) -> anyhow::Result<CampaignReport> {
    let config = &fanfare.config;
    let now = fanfare.store.now();
    let campaign = with_reason(fanfare, campaign);
    let cut_short = matches!(campaign.status.state, State::Cancelled | State::Expired);
    Ok(CampaignReport {
        never_sent: cut_short.then_some(campaign.counts.waiting),
        needs_approval: campaign.lacks_approval(config) && !campaign.status.state.has_ended(),
        quiet_until: campaign.quiet_until(config, now),
        unrenderable: fanfare.store.unrenderable(campaign.id, campaign.status.version).await?,
        import: crate::audience::list::find(fanfare, campaign.list_id).await?,
        outcomes: fanfare.store.tallies(campaign.id).await?,
        holds: fanfare.store.holds(campaign.id).await?,
        campaign,
    })
}

impl CampaignReport {
    /// How many it would be sent to, as devices, opt-outs and caps stood when its list was imported.
    pub fn audience(&self, config: &Config) -> u64 {
        if let Some(recipients) = self.campaign.status.retrying {
            return recipients as u64;
        }
        let reach = &self.import.summary.reach;
        let rules = self.campaign.rules(config);
        let left_out =
            u64::from(rules.opt_outs) * reach.opted_out + u64::from(!rules.caps.is_empty()) * reach.capped;
        reach.reachable.saturating_sub(left_out)
    }
}
