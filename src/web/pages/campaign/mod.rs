//! The list of campaigns, and the page that follows one from its draft to its end.

pub mod control;
mod phone;
pub mod schedule;
mod typed;
pub mod write;

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::Path;

use self::phone::Phone;
use super::{
    answer::{Answer, render},
    chart::Chart,
    filters,
    form::Form,
    frame::Frame,
    paging::{self, ROWS},
};
use crate::{
    Provider,
    campaign::{self, CampaignReport, Forecast},
    model::{Campaign, CampaignId, DeliveryState, State, Tally, TestSend},
};

const MOST_REASONS: usize = 20;

#[derive(Template)]
#[template(path = "campaign/all.html")]
struct All {
    frame: Frame,
    query: Form,
    campaigns: Vec<Campaign>,
    older: Option<String>,
}

pub async fn all(frame: Frame, query: Form) -> Answer {
    let mut campaigns = campaign::list_briefly(
        &frame,
        query.parsed("state", "a state")?,
        paging::before(&query)?.map(CampaignId),
        ROWS,
    )
    .await?;
    let older = paging::older(&frame, &mut campaigns, |campaign| campaign.id.0);
    render(&All { frame, query, campaigns, older })
}

#[derive(Template)]
#[template(path = "campaign/show.html")]
struct Show {
    frame: Frame,
    form: Form,
    path: String,
    report: CampaignReport,
    forecast: Option<Forecast>,
    chart: Option<Chart>,
    phone: Phone,
    /// To a test that has just been sent.
    answers: Vec<TestSend>,
}

pub async fn show(frame: Frame, Path(id): Path<CampaignId>) -> Answer {
    let (form, answers) = control::last_test(&frame, id).await?;
    page(frame, id, form, answers).await
}

/// An open page asks for this again and again, so it reads only counts that are already kept.
async fn page(frame: Frame, id: CampaignId, mut form: Form, answers: Vec<TestSend>) -> Answer {
    let (report, points) = tokio::try_join!(campaign::show(&frame, id), campaign::progress(&frame, id))?;
    let status = &report.campaign.status;
    let forecast = (matches!(status.state, State::Scheduled | State::Running) && !report.needs_approval)
        .then(|| {
            campaign::forecast(
                &frame.config,
                &report,
                frame.now.max(status.send_at.unwrap_or_default()),
                status.rate,
            )
        });
    if !form.has("rate") {
        form = form.with_some("rate", status.rate);
    }
    let form = form.with_key();
    let chart = Chart::of(&points);
    let phone = Phone::showing(&frame, &report.campaign).await?;
    let page = Show { frame, form, path: path(id), report, forecast, chart, phone, answers };
    page.form.on(&page)
}

fn path(id: CampaignId) -> String {
    format!("/campaigns/{id}")
}

impl Show {
    fn to(&self, action: &str) -> String {
        format!("{}/{action}", self.path)
    }

    fn may_accept_refusals(&self) -> bool {
        self.report.holds.values().any(|hold| hold.refusals_of.is_some())
    }

    fn providers(&self) -> BTreeSet<Provider> {
        let listed = self.report.import.summary.reach.by_provider.keys().copied();
        self.report.outcomes.iter().filter_map(|tally| tally.provider).chain(listed).collect()
    }

    fn deliveries(&self, provider: &Provider, state: &DeliveryState) -> i64 {
        let matches = |tally: &&Tally| tally.provider == Some(*provider) && tally.state == *state;
        self.report.outcomes.iter().filter(matches).map(|tally| tally.deliveries).sum()
    }

    /// The commonest first.
    fn reasons(&self) -> Vec<&Tally> {
        let mut reasons: Vec<_> = self.report.outcomes.iter().collect();
        reasons.retain(|tally| {
            tally.state != DeliveryState::Accepted && tally.reason.is_some() && tally.deliveries > 0
        });
        reasons.sort_by_key(|tally| -tally.deliveries);
        reasons.truncate(MOST_REASONS);
        reasons
    }

    fn longest_stage(&self) -> f64 {
        self.report.campaign.stages.seconds().map(|(_, seconds)| seconds).fold(0.001, f64::max)
    }
}
