//! A campaign as users see it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Campaign, CampaignId, Fate, State, Unfit, preview::find_list};
use crate::{Fanfare, Provider, Refusal, Time, import::List};

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[schema(as = CampaignReport)]
pub struct Report {
    #[serde(flatten)]
    pub campaign: Campaign,
    /// How many a cancelled or expired campaign left out.
    pub never_sent: Option<i64>,
    /// It needs a second person's approval, and does not have it.
    pub needs_approval: bool,
    /// When it will really start or go on, if quiet hours put that off.
    pub quiet_until: Option<Time>,
    pub unfit: Vec<Unfit>,
    pub import: List,
    pub outcomes: Vec<Tally>,
    /// The providers whose share waits for a person, and why.
    pub holds: BTreeMap<Provider, String>,
}

/// How many deliveries ended in one way. A recipient with several devices counts several times.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Tally {
    pub provider: Option<Provider>,
    pub state: Fate,
    pub reason: Option<String>,
    pub deliveries: i64,
}

pub async fn show(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Report> {
    report(fanfare, find(fanfare, id).await?).await
}

/// Campaigns, newest first, starting below the id `before`.
pub async fn list(
    fanfare: &Fanfare,
    state: Option<State>,
    before: Option<CampaignId>,
    limit: usize,
) -> anyhow::Result<Vec<Report>> {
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
    campaign.status.reason = campaign.gate(&fanfare.config, fanfare.store.now()).or(campaign.status.reason);
    campaign
}

pub(super) async fn find(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Campaign> {
    Ok(fanfare.store.campaign(id).await?.ok_or(Refusal::NotFound(format!("campaign {id}")))?)
}

async fn report(fanfare: &Fanfare, campaign: Campaign) -> anyhow::Result<Report> {
    let (config, now) = (&fanfare.config, fanfare.store.now());
    let campaign = with_reason(fanfare, campaign);
    let cut_short = matches!(campaign.status.state, State::Cancelled | State::Expired);
    Ok(Report {
        never_sent: cut_short.then_some(campaign.counts.waiting),
        needs_approval: campaign.lacks_approval(config) && !campaign.status.state.has_ended(),
        quiet_until: campaign.quiet_until(config, now),
        unfit: fanfare.store.unfit(campaign.id, campaign.status.version).await?,
        import: find_list(fanfare, campaign.list_id).await?,
        outcomes: fanfare.store.tallies(campaign.id).await?,
        holds: fanfare.store.holds(campaign.id).await?,
        campaign,
    })
}
