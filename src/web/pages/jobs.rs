//! Background jobs with their progress, and the way from an import to its result.

use std::time::Duration;

use askama::Template;
use axum::extract::Path;
use serde::Deserialize;

use super::{
    answer::{Answer, go_to, go_to_with, render},
    filters,
    flash::Flash,
    form::Form,
    frame::Frame,
    import_form::{self, Choice},
    paging::{self, ROWS},
};
use crate::{
    Fanfare, Refusal,
    audience::{preview::Purpose, upload::Requested},
    jobs::{JobId, JobState, Queue, Record},
    model::{CampaignId, Mapping, RowProblem},
    upkeep::job_facts,
    web::Caller,
};

/// What a job is called on a page.
struct Title {
    kind: String,
    /// The name of its file, or the title of its campaign.
    subject: Option<String>,
    campaign: Option<CampaignId>,
}

impl Title {
    async fn of(fanfare: &Fanfare, job: &Record) -> anyhow::Result<Self> {
        let kind = match job.kind.as_str() {
            "list.export" => "Export of rejected rows".into(),
            "clean up" => "Clean-up".into(),
            kind => filters::capitalised(&kind.replace("opt_out", "opt-out").replace(['_', '.'], " ")),
        };
        let campaign = job_facts::campaign(job);
        let subject = match campaign {
            Some(id) => fanfare.store.campaign(id).await?.map(|campaign| campaign.content.title),
            None => job_facts::file(job).map(String::from),
        };
        Ok(Self { kind, subject, campaign })
    }
}

#[derive(Template)]
#[template(path = "job/all.html")]
struct All {
    frame: Frame,
    jobs: Vec<(Record, Title)>,
    queues: Vec<Queue>,
    older: Option<String>,
}

pub async fn all(frame: Frame, query: Form) -> Answer {
    let mut records = frame.jobs().list(None, paging::before(&query)?, ROWS).await?;
    let queues = frame.jobs().queues().await?;
    let older = paging::older(&frame, &mut records, |job| job.id);
    let mut jobs = Vec::new();
    for job in records {
        let title = Title::of(&frame, &job).await?;
        jobs.push((job, title));
    }
    render(&All { frame, jobs, queues, older })
}

#[derive(Template)]
#[template(path = "job/show.html")]
struct Show {
    frame: Frame,
    job: Record,
    title: Title,
    choices: Vec<Choice>,
    next: Next,
}

/// What can follow a job.
#[derive(Default)]
struct Next {
    /// The address of the list that it made.
    list: Option<String>,
    /// The address of its file, with its options filled in.
    options: Option<String>,
    may_run_again: bool,
    /// Why it can do neither of those two.
    obstacle: Option<String>,
}

/// The address of a job's page that moves on by itself to what the job made.
pub fn following(id: JobId) -> String {
    format!("/jobs/{id}?follow=yes")
}

pub async fn show(frame: Frame, Path(id): Path<JobId>, query: Form) -> Answer {
    let job = frame.jobs().show(id).await?;
    let import = Requested::of(&job);
    let next = Next::after(&frame, &job, import.as_ref()).await?;
    if let Some(list) = next.list.as_ref().filter(|_| query.is_ticked("follow")) {
        return go_to(list);
    }
    let choices = import.as_ref().map(import_form::choices).unwrap_or_default();
    render(&Show { title: Title::of(&frame, &job).await?, frame, job, choices, next })
}

impl Next {
    async fn after(fanfare: &Fanfare, job: &Record, import: Option<&Requested>) -> anyhow::Result<Self> {
        let mut next = Self::default();
        match (job.state, import) {
            (JobState::Done, Some(import)) if import.purpose == Purpose::List => {
                let app = askama::filters::urlencode_strict(import.app.as_deref().unwrap_or_default())?;
                next.list = job.output.as_ref().map(|list| format!("/lists/{}?app={app}", list["id"]));
            }
            (JobState::Failed | JobState::Cancelled, Some(import)) => {
                match import.expect_possible(fanfare).await {
                    Ok(()) => {
                        next.options = Some(import_form::address(import));
                        // One that failed before it stored anything was most likely refused, and would be again.
                        next.may_run_again = job.state == JobState::Cancelled || job.stored.is_some();
                    }
                    Err(error) => next.obstacle = Some(error.downcast::<Refusal>()?.to_string()),
                }
            }
            (JobState::Failed | JobState::Cancelled, None) => {
                next.may_run_again = !job.is_part_of_a_command()
            }
            _ => {}
        }
        Ok(next)
    }
}

pub async fn cancel(caller: Caller, Path(id): Path<JobId>) -> Answer {
    caller.fanfare.cancel_job(id, Duration::ZERO).await?;
    go_to(&format!("/jobs/{id}"))
}

pub async fn retry(caller: Caller, Path(id): Path<JobId>) -> Answer {
    match caller.fanfare.retry_job(id).await {
        Ok(job) => go_to(&following(job.id)),
        // A colleague may have been quicker, and their job is in the list.
        Err(error) if matches!(error.downcast_ref(), Some(Refusal::Conflict(_))) => {
            go_to_with("/jobs", Flash::Notice(filters::sentence(&error.to_string())))
        }
        Err(error) => Err(error.into()),
    }
}

impl Show {
    /// Whatever the job counted and found some of, with the largest count first.
    fn figures(&self) -> Vec<(&str, u64)> {
        let fields = self.job.output.iter().filter_map(|output| output.as_object()).flatten();
        let mut figures: Vec<_> =
            fields.filter_map(|(name, value)| Some((name.as_str(), value.as_u64()?))).collect();
        figures.retain(|&(name, count)| count > 0 && !["id", "job"].contains(&name));
        figures.sort_by_key(|&(name, count)| (name != "rows", std::cmp::Reverse(count)));
        figures
    }

    fn mapping(&self) -> Option<Mapping> {
        Mapping::deserialize(&self.job.output.as_ref()?["mapping"]).ok()
    }

    fn left_behind(&self) -> Option<String> {
        job_facts::left_behind(&self.job)
    }

    fn problems(&self) -> Vec<RowProblem> {
        let problems = self.job.output.as_ref().and_then(|output| Vec::deserialize(&output["problems"]).ok());
        problems.unwrap_or_default()
    }
}
