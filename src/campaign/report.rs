//! A campaign as users see it.

use std::collections::BTreeMap;

use crate::{
    Fanfare, Provider, Refusal, Time,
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
    /// It has ended, but the answers to its last requests are still coming, so its counts will change.
    pub is_settling: bool,
    /// `None` until the text has been tried with every row.
    pub unrenderable: Option<Vec<Unrenderable>>,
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
    let is_settling =
        campaign.status.state.has_ended() && fanfare.store.has_leased_batches(campaign.id).await?;
    // Counts that were read before the last lease ended would pass for final.
    let cut_short = matches!(campaign.status.state, State::Cancelled | State::Expired);
    let campaign = with_reason(fanfare, if cut_short { find(fanfare, campaign.id).await? } else { campaign });
    Ok(CampaignReport {
        never_sent: (cut_short && campaign.status.state.has_ended()).then_some(campaign.counts.waiting),
        is_settling,
        needs_approval: campaign.lacks_approval(config) && !campaign.status.state.has_ended(),
        quiet_until: campaign.quiet_until(config, now),
        unrenderable: fanfare.store.unrenderable(campaign.id, campaign.status.version).await?,
        import: crate::audience::list::find(fanfare, campaign.list_id).await?,
        outcomes: fanfare.store.tallies(campaign.id).await?,
        holds: fanfare.store.holds(campaign.id).await?,
        campaign,
    })
}
