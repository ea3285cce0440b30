//! The list of campaigns, and the page that follows one from its draft to its end.

pub mod control;
mod phone;
mod preview;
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
    Provider, Refusal, Time,
    campaign::{self, CampaignReport, Counting, Forecast, PastChange, Seen},
    model::{Campaign, CampaignId, DeliveryState, Headcount, Rate, State, Tally, TestSend},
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
    /// The revision that its buttons act on.
    revision: i64,
    /// What others have changed while the page was open.
    news: Vec<PastChange>,
    /// What a refused action had not seen.
    missed: Vec<PastChange>,
    counting: Option<Counting>,
    forecast: Option<Forecast>,
    chart: Option<Chart>,
    phone: Phone,
    /// To a test that has just been sent.
    answers: Vec<TestSend>,
}

pub async fn show(frame: Frame, Path(id): Path<CampaignId>, query: Form) -> Answer {
    let (form, answers) = control::last_test(&frame, id).await?;
    page(frame, id, form.with("opened_at", query.text("opened_at")), answers).await
}

/// An open page asks for this again and again, and gives the revision that it was `opened_at`.
async fn page(frame: Frame, id: CampaignId, mut form: Form, answers: Vec<TestSend>) -> Answer {
    let (mut report, points) = tokio::try_join!(campaign::show(&frame, id), campaign::progress(&frame, id))?;
    let counting = count(&frame, &mut report).await?;
    let status = &report.campaign.status;

    // The refresh must not move the buttons on to a plan that their user may not have read.
    let opened = Seen { id, revision: form.parsed("opened_at", "a revision")? };
    let mut news = opened.changes_since(&frame).await?;
    let is_all_known = news.len() as i64 >= status.revision - opened.revision.unwrap_or(status.revision);
    news.retain(PastChange::changes_the_plan);
    let revision = opened.revision.filter(|_| !news.is_empty() || !is_all_known).unwrap_or(status.revision);
    let missed = seen(id, &form)?.changes_since(&frame).await?;

    let forecast = if matches!(status.state, State::Scheduled | State::Running) && !report.needs_approval {
        let headcount = campaign::last_headcount(&frame, &report).await?;
        Some(Forecast::of(&frame.config, &report.campaign, &headcount, frame.now))
    } else {
        None
    };
    if !form.has("rate") {
        form = form.with_some("rate", status.rate.map(Rate::typed));
    }
    let form = form.with_key();
    let chart = Chart::of(&points);
    let phone = Phone::showing(&frame, &report.campaign).await?;
    let page = Show {
        frame,
        form,
        path: path(id),
        report,
        revision,
        news,
        missed,
        counting,
        forecast,
        chart,
        phone,
        answers,
    };
    page.form.on(&page)
}

/// Today's count, while somebody may still decide by it, or while the text has not been tried.
async fn count(frame: &Frame, report: &mut CampaignReport) -> anyhow::Result<Option<Counting>> {
    let status = &report.campaign.status;
    let has_rest = report.never_sent > Some(0) && !report.is_settling && report.campaign.pruned_at.is_none();
    let is_undecided =
        !status.state.has_ended() && status.started_at.is_none() || report.needs_approval || has_rest;
    let is_configured = report.campaign.expect_configured(&frame.config).is_ok();
    if !is_configured || !is_undecided && report.unrenderable.is_some() {
        return Ok(None);
    }
    let counting = campaign::count_without_waiting(frame, &report.campaign).await?;
    report.unrenderable = frame.store.unrenderable(report.campaign.id, status.version).await?;
    Ok(Some(counting))
}

/// The campaign as the page that sent a form showed it.
fn seen(id: CampaignId, form: &Form) -> Result<Seen, Refusal> {
    Ok(Seen { id, revision: form.parsed("revision", "a revision")? })
}

/// What the campaign's type lets it do, that the rules keep a promotion from doing.
fn skipped_rules(frame: &Frame, campaign: &Campaign) -> Vec<&'static str> {
    let obeyed = campaign.rules(&frame.config);
    let all = &frame.config.rules;
    let rules = [
        (!obeyed.opt_outs, "goes to people who have opted out"),
        (obeyed.caps.is_empty() && !all.caps.is_empty(), "passes the frequency caps"),
        (obeyed.quiet_hours.is_empty() && all.quiet_hours.is_some(), "is sent in quiet hours too"),
    ];
    rules.into_iter().filter(|(is_skipped, _)| *is_skipped).map(|(_, words)| words).collect()
}

fn path(id: CampaignId) -> String {
    format!("/campaigns/{id}")
}

impl Show {
    fn to(&self, action: &str) -> String {
        format!("{}/{action}", self.path)
    }

    fn is_changing(&self) -> bool {
        let is_counting = self.counting.as_ref().is_some_and(|counting| counting.done().is_none());
        !self.report.campaign.status.state.has_ended() || self.report.is_settling || is_counting
    }

    fn later_start(&self) -> Option<Time> {
        self.report.quiet_until.or(self.report.campaign.status.send_at).filter(|at| *at > self.frame.now)
    }

    fn headcount(&self) -> Option<&Headcount> {
        self.counting.as_ref()?.done()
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
