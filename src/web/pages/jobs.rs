//! Background jobs with their progress, and the way from an import to its result.

use std::time::Duration;

use askama::Template;
use axum::extract::Path;
use serde::Deserialize;

use super::{
    answer::{Answer, go_to, render},
    filters,
    form::Form,
    frame::Frame,
    paging::{self, ROWS},
    uploads::Purpose,
};
use crate::{
    Fanfare,
    audience::upload::{self, ImportDevices, ImportList, ImportOptOuts},
    jobs::{Job, JobId, JobState, Queue, Record},
    model::{RowProblem, UploadId},
    web::Caller,
};

#[derive(Template)]
#[template(path = "job/all.html")]
struct All {
    frame: Frame,
    jobs: Vec<Record>,
    queues: Vec<Queue>,
    older: Option<String>,
}

pub async fn all(frame: Frame, query: Form) -> Answer {
    let mut jobs = frame.jobs().list(None, paging::before(&query)?, ROWS).await?;
    let queues = frame.jobs().queues().await?;
    let older = paging::older(&frame, &mut jobs, |job| job.id);
    render(&All { frame, jobs, queues, older })
}

#[derive(Template)]
#[template(path = "job/show.html")]
struct Show {
    frame: Frame,
    job: Record,
    next: Option<String>,
}

/// The address of a job's page that moves on by itself to what the job made.
pub fn following(id: JobId) -> String {
    format!("/jobs/{id}?follow=yes")
}

pub async fn show(frame: Frame, Path(id): Path<JobId>, query: Form) -> Answer {
    let job = frame.jobs().show(id).await?;
    match next(&frame, &job).await {
        Some(next) if job.state == JobState::Done && query.is_ticked("follow") => go_to(&next),
        next => render(&Show { frame, job, next }),
    }
}

/// Where an upload's import leads: on to its list, or back to the file if that is still there.
async fn next(fanfare: &Fanfare, job: &Record) -> Option<String> {
    let purpose = match job.kind.as_str() {
        ImportList::KIND => Purpose::List,
        ImportDevices::KIND => Purpose::Devices,
        ImportOptOuts::KIND => Purpose::OptOuts,
        _ => return None,
    };
    let app = askama::filters::urlencode_strict(job.input["app"].as_str().unwrap_or_default()).ok()?;
    match job.state {
        JobState::Done if purpose == Purpose::List => {
            Some(format!("/lists/{}?app={app}", job.output.as_ref()?["id"].as_i64()?))
        }
        JobState::Failed | JobState::Cancelled => {
            let upload = upload::find(fanfare, UploadId(job.input["upload"].as_i64()?)).await.ok()?;
            Some(format!("/uploads/{}/{purpose}?app={app}", upload.id))
        }
        _ => None,
    }
}

pub async fn cancel(caller: Caller, Path(id): Path<JobId>) -> Answer {
    caller.fanfare.cancel_job(id, Duration::ZERO).await?;
    go_to(&format!("/jobs/{id}"))
}

pub async fn retry(caller: Caller, Path(id): Path<JobId>) -> Answer {
    go_to(&following(caller.fanfare.retry_job(id).await?.id))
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

    fn problems(&self) -> Vec<RowProblem> {
        let problems = self.job.output.as_ref().and_then(|output| Vec::deserialize(&output["problems"]).ok());
        problems.unwrap_or_default()
    }
}
