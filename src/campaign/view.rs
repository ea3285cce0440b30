//! A campaign as JSON, in the API, the command line's `--json` and the audit log.
//!
//! Programs depend on these fields, so they are listed here and do not follow the stored record.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{CampaignReport, Forecast, Retried};
use crate::{
    Provider, Time,
    model::{
        Campaign, CampaignId, Content, Counts, Explain, Headcount, List, ListId, Stages, State, Tally,
        Unrenderable, Wording,
    },
};

#[derive(Serialize, ToSchema)]
#[schema(as = Campaign)]
pub struct Fields {
    id: CampaignId,
    app: String,
    list_id: ListId,
    r#type: String,
    state: State,
    /// Why it is paused, waiting or ended early.
    reason: Option<String>,
    /// The version of the content that is sent from now on.
    version: i64,
    /// Its own limit in devices a second, rounded up.
    rate: Option<u32>,
    /// The same limit exactly, in devices an hour.
    rate_per_hour: Option<u64>,
    send_at: Option<Time>,
    expires_at: Option<Time>,
    started_at: Option<Time>,
    ended_at: Option<Time>,
    /// Who approved its text, list and time as they now stand.
    approved_by: Option<String>,
    /// Grows with every change that workers must act on.
    revision: i64,
    /// How many recipients the retry that is under way is for. Each keeps its outcome until a new one comes.
    retrying: Option<i64>,
    #[serde(flatten)]
    content: Content,
    total: i64,
    counts: Counts,
    /// The seconds for which each stage of sending was busy.
    #[schema(value_type = BTreeMap<String, f64>)]
    stages: Stages,
    created_at: Time,
    created_by: String,
    /// When retention removed its rows. The totals stay.
    pruned_at: Option<Time>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = CampaignReport)]
pub struct CampaignView {
    #[serde(flatten)]
    campaign: Fields,
    /// How many a cancelled or expired campaign left out.
    never_sent: Option<i64>,
    /// It has ended, but the answers to its last requests are still coming, so its counts will change.
    settling: bool,
    /// It needs a second person's approval, and does not have it.
    needs_approval: bool,
    /// When it will really start or go on, if quiet hours put that off.
    quiet_until: Option<Time>,
    /// Recipients whose personal text cannot be sent.
    unfit: Vec<Unrenderable>,
    /// Whether `unfit` is known. It is not while a page's job is still trying the text with every row.
    text_tried: bool,
    import: List,
    outcomes: Vec<Tally>,
    /// The providers that wait for a person, and why.
    holds: BTreeMap<Provider, String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Retried)]
pub struct RetriedView {
    #[serde(flatten)]
    campaign: CampaignView,
    /// How many recipients it will be sent to.
    retried: i64,
    may_get_it_twice: i64,
}

/// `recipients = no_device + unfit + opted_out + capped + will_be_sent`, in people.
#[derive(Serialize, ToSchema)]
#[schema(as = Forecast)]
pub struct ForecastView {
    starts_at: Time,
    /// If the providers keep up with the configured rates.
    ends_at: Time,
    counted_at: Time,
    /// Those who have not been sent it yet, or whom a retry is for.
    recipients: u64,
    no_device: u64,
    /// Their personal text cannot be sent.
    unfit: u64,
    opted_out: u64,
    capped: u64,
    will_be_sent: u64,
    /// Of those who will be sent it.
    devices: BTreeMap<Provider, u64>,
    /// How many rows of the list choose each translation.
    languages: BTreeMap<String, u64>,
}

impl ForecastView {
    pub fn new(headcount: &Headcount, Forecast { starts_at, ends_at }: Forecast) -> Self {
        Self {
            starts_at,
            ends_at,
            counted_at: headcount.counted_at,
            recipients: headcount.recipients,
            no_device: headcount.no_device,
            unfit: headcount.unrenderable,
            opted_out: headcount.opted_out,
            capped: headcount.capped,
            will_be_sent: headcount.will_be_sent,
            devices: headcount.devices.clone(),
            languages: headcount.languages.clone(),
        }
    }
}

impl Fields {
    pub fn new(campaign: &Campaign, wording: Wording) -> Self {
        let Campaign { id, app, list_id, r#type, status, content, total, counts, stages, .. } =
            campaign.clone();
        Self {
            id,
            app,
            list_id,
            r#type,
            state: status.state,
            reason: status.reason.map(|reason| reason.explain(wording)),
            version: status.version,
            rate: status.rate.map(|rate| rate.rounded_up().get()),
            rate_per_hour: status.rate.map(|rate| rate.per_hour),
            send_at: status.send_at,
            expires_at: status.expires_at,
            started_at: status.started_at,
            ended_at: status.ended_at,
            approved_by: status.approved_by,
            revision: status.revision,
            retrying: status.retrying,
            content,
            total,
            counts,
            stages,
            created_at: campaign.created_at,
            created_by: campaign.created_by.clone(),
            pruned_at: campaign.pruned_at,
        }
    }
}

impl CampaignView {
    pub fn new(report: &CampaignReport, wording: Wording) -> Self {
        Self {
            campaign: Fields::new(&report.campaign, wording),
            never_sent: report.never_sent,
            settling: report.is_settling,
            needs_approval: report.needs_approval,
            quiet_until: report.quiet_until,
            unfit: report.unrenderable.clone().unwrap_or_default(),
            text_tried: report.unrenderable.is_some(),
            import: report.import.clone(),
            outcomes: report.outcomes.clone(),
            holds: report.holds.iter().map(|(&provider, hold)| (provider, hold.explain(wording))).collect(),
        }
    }

    pub fn id(&self) -> CampaignId {
        self.campaign.id
    }
}

impl RetriedView {
    pub fn new(&Retried { ref report, retried, may_get_it_twice }: &Retried, wording: Wording) -> Self {
        Self { campaign: CampaignView::new(report, wording), retried, may_get_it_twice }
    }
}
