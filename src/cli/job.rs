//! `fanfare job …`

use std::time::Duration;

use clap::Subcommand;
use fanfare_providers::duration;
use jiff::tz::TimeZone;

use super::Global;
use crate::{
    Fanfare,
    jobs::{JobId, JobState, Queue, Record, Report},
    upkeep::job_facts,
};

#[derive(Subcommand)]
pub enum Command {
    /// List jobs, newest first
    List {
        /// Only those in this state
        #[arg(long)]
        state: Option<JobState>,
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Show a job's input, progress, result and history
    Show { id: JobId },
    /// Keep a job from starting, or ask it to stop
    Cancel {
        id: JobId,
        /// Only if it has not ended by then
        #[arg(long, default_value = "0s", value_parser = duration::parse)]
        after: Duration,
    },
    /// Run a failed or cancelled job again, as a new job
    Retry { id: JobId },
    /// List the queues and their limits
    Queues,
    /// Set how many of a queue's jobs may run at once
    Limit { queue: String, limit: u32 },
}

impl Command {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let jobs = fanfare.jobs();
        let zone = &fanfare.config.time_zone;
        let job = match self {
            Self::List { state, limit } => {
                return global.print(&jobs.list(state, None, limit).await?, |jobs| table(jobs, zone));
            }
            Self::Queues => return global.print(&jobs.queues().await?, |list| queues(list)),
            Self::Limit { queue, limit } => {
                return global.print(&fanfare.limit_queue(&queue, limit).await?, |list| queues(list));
            }
            Self::Show { id } => jobs.show(id).await?,
            Self::Cancel { id, after } => fanfare.cancel_job(id, after).await?,
            Self::Retry { id } => fanfare.retry_job(id).await?,
        };
        global.print(&job, |job| describe(job, zone))
    }
}

fn table(jobs: &[Record], zone: &TimeZone) -> String {
    let row = |job: &Record| {
        let state = job.state.as_ref();
        let asked = job.created_at.in_zone(zone);
        let campaign = job_facts::campaign(job).map(|id| format!("  campaign {id}"));
        let subject = job_facts::file(job).map(|name| format!("  {name:?}")).or(campaign).unwrap_or_default();
        format!("{:>7}  {state:<17}{:<18}{asked}  {}{subject}\n", job.id, job.kind, job.asked_by)
    };
    if jobs.is_empty() { "No jobs.".into() } else { jobs.iter().map(row).collect() }
}

fn queues(queues: &[Queue]) -> String {
    let row = |Queue { name, limit, queued, running }: &Queue| {
        format!("{name}: {running} of {limit} running, {queued} queued\n")
    };
    if queues.is_empty() { "No queue has been used.".into() } else { queues.iter().map(row).collect() }
}

fn describe(job: &Record, zone: &TimeZone) -> String {
    let time = |time: Option<crate::Time>| time.map(|time| time.in_zone(zone));
    let progress = |Report { step, done, total }: &Report| match total {
        Some(total) => format!("{step}: {done} of {total}"),
        None => format!("{step}: {done}"),
    };
    let facts = super::summary::facts([
        ("Kind", Some(format!("{}, in the queue {}", job.kind, job.queue))),
        ("Input", Some(&job.input).filter(|input| !input.is_null()).map(ToString::to_string)),
        ("Progress", job.progress.as_ref().filter(|_| job.state != JobState::Done).map(progress)),
        ("Output", job.output.as_ref().map(ToString::to_string)),
        ("Stored", job_facts::left_behind(job)),
        ("Error", job.error.clone()),
        ("Asked", Some(format!("{} by {}", job.created_at.in_zone(zone), job.asked_by))),
        ("Started", time(job.started_at)),
        ("Cancel", time(job.cancel_requested_at)),
        ("Ended", time(job.ended_at)),
    ]);
    format!("Job {} is {}\n\n{facts}", job.id, job.state)
}
