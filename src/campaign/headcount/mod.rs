//! Whom a campaign would go to today. Counting also tries a personal text with every row.
//!
//! A short list is counted whenever somebody asks. A long one takes seconds, so a page has a job count it and
//! shows the progress, while a command or an API call waits.

mod walk;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

pub(super) use self::walk::Subject;
use super::{CampaignReport, preview::SAMPLE, report::find};
use crate::{
    Fanfare,
    installation::on_own_thread,
    jobs::{Job, JobId, JobState, Progress, Record},
    model::{Campaign, CampaignId, Headcount, Unrenderable},
    store::Topic,
};

/// Registrations, opt-outs and other sends never stop coming, so only its age makes a count stale for those.
const OUTDATED_BY: [&str; 3] = ["device.import", "device.restore", "opt_out.import"];
/// So that an open page does not undo a cancellation at once, or repeat a failure every second.
const BEFORE_TRYING_AGAIN: Duration = Duration::from_mins(1);

/// A process goes through one long list at a time, so that counting cannot take the processor from sending.
static TURN: Semaphore = Semaphore::const_new(1);

pub enum Counting {
    Done(Headcount),
    /// The job is queued or running, or has just failed or been cancelled.
    Unfinished(Record),
}

#[derive(Serialize, Deserialize)]
pub struct Count {
    campaign: CampaignId,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct CampaignCount {
    will_be_sent: u64,
}

impl Job for Count {
    const KIND: &str = "campaign.count";
    const QUEUE: &str = "counts";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = CampaignCount;

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<CampaignCount> {
        let headcount = count(&fanfare, &find(&fanfare, self.campaign).await?, &progress).await?;
        Ok(CampaignCount { will_be_sent: headcount.will_be_sent })
    }
}

impl Counting {
    pub fn done(&self) -> Option<&Headcount> {
        match self {
            Self::Done(headcount) => Some(headcount),
            Self::Unfinished(_) => None,
        }
    }
}

/// Answers at once. Asking again shows how far the job has come.
pub async fn count_without_waiting(fanfare: &Fanfare, campaign: &Campaign) -> anyhow::Result<Counting> {
    let store = &fanfare.store;
    if is_short(campaign.total as u64) {
        return count(fanfare, campaign, &Progress::default()).await.map(Counting::Done);
    }
    loop {
        // Read first, since a job stores its count before it ends.
        let last = store.counting_job(campaign.id).await?;
        let job = if let Some(id) = last { store.job(id).await? } else { None };
        let recent = recent(fanfare, campaign).await?;
        let is_due = recent.as_ref().is_none_or(|it| it.renewed_at() <= store.now());
        let is_news =
            |job: &Record| job.ended_at.is_none_or(|at| store.now().since(at) < BEFORE_TRYING_AGAIN);
        let mut unfinished = job.filter(|job| job.state != JobState::Done && is_news(job));
        if is_due && unfinished.is_none() {
            unfinished = replace_job(fanfare, campaign.id, last).await?;
        }
        if let Some(counting) = recent.map(Counting::Done).or(unfinished.map(Counting::Unfinished)) {
            return Ok(counting);
        }
    }
}

/// Deletes the `last` job, so that counts do not bury other jobs. `None` if another page was quicker.
async fn replace_job(
    fanfare: &Fanfare,
    campaign: CampaignId,
    last: Option<JobId>,
) -> anyhow::Result<Option<Record>> {
    let mut tx = fanfare.store.begin().await?;
    let job = fanfare.jobs().enqueue_in(&mut tx, &Count { campaign }, Default::default()).await?.id();
    if !tx.replace_counting_job(campaign, last, job).await? {
        return Ok(None);
    }
    tx.delete_jobs(last.as_slice()).await?;
    tx.commit().await?;
    fanfare.store.wake(Topic::Jobs).await;
    Ok(fanfare.store.job(job).await?)
}

/// The report with its `unrenderable` known, for a caller that can wait for every row to be tried.
pub async fn with_text_tried(
    fanfare: &Fanfare,
    report: CampaignReport,
    progress: &Progress,
) -> anyhow::Result<CampaignReport> {
    if report.unrenderable.is_some() {
        return Ok(report);
    }
    count(fanfare, &report.campaign, progress).await?;
    let Campaign { id, status, .. } = &report.campaign;
    Ok(CampaignReport { unrenderable: fanfare.store.unrenderable(*id, status.version).await?, ..report })
}

/// The last that was made, whatever its age. It serves for a rough time.
pub async fn last_headcount(fanfare: &Fanfare, report: &CampaignReport) -> anyhow::Result<Headcount> {
    let stored = fanfare.store.headcount(report.campaign.id).await?;
    Ok(stored.unwrap_or_else(|| Headcount::at_import(&report.import)))
}

/// The count that a page would show, or else a new one.
pub(super) async fn recent_or_new(
    fanfare: &Fanfare,
    campaign: &Campaign,
    progress: &Progress,
) -> anyhow::Result<Headcount> {
    match recent(fanfare, campaign).await? {
        Some(headcount) => Ok(headcount),
        None => count(fanfare, campaign, progress).await,
    }
}

async fn recent(fanfare: &Fanfare, campaign: &Campaign) -> anyhow::Result<Option<Headcount>> {
    let store = &fanfare.store;
    let Some(stored) = store.headcount(campaign.id).await? else { return Ok(None) };
    let is_recent = !is_short(campaign.total as u64)
        && stored.revision == campaign.status.revision
        && store.now() < stored.good_until()
        && !store.is_any_audited_after(stored.audit_entry, &OUTDATED_BY).await?;
    Ok(is_recent.then_some(stored))
}

pub(super) async fn count(
    fanfare: &Fanfare,
    campaign: &Campaign,
    progress: &Progress,
) -> anyhow::Result<Headcount> {
    let Campaign { id, total, status, .. } = campaign;
    let asked_at = fanfare.store.now();
    let _turn = turn(*total as u64, progress).await?;
    // Those who have waited for the same count share it.
    if let Some(headcount) = recent(fanfare, campaign).await?.filter(|it| it.counted_at > asked_at) {
        return Ok(headcount);
    }
    let subject = Subject {
        app: campaign.app.clone(),
        r#type: campaign.r#type.clone(),
        content: campaign.content.clone(),
        rules: campaign.rules(&fanfare.config),
        list: campaign.list_id,
        started: status.started_at.map(|_| (*id, status.clone())),
    };
    let (headcount, unrenderable) = subject.count(fanfare, progress).await?;
    let headcount = Headcount { revision: status.revision, ..headcount };

    // An open page counts a short list again and again, which must not cost a commit each time.
    let Headcount { counted_at, took, audit_entry, .. } = headcount;
    let is_same = |old: Headcount| headcount == Headcount { counted_at, took, audit_entry, ..old };
    if !is_short(*total as u64) || !fanfare.store.headcount(*id).await?.is_some_and(is_same) {
        let mut tx = fanfare.store.begin().await?;
        tx.save_headcount(*id, &headcount).await?;
        tx.save_unrenderable(*id, status.version, &unrenderable).await?;
        tx.commit().await?;
    }
    Ok(headcount)
}

impl Subject {
    /// The caller must have its [`turn`].
    pub async fn count(
        self,
        fanfare: &Fanfare,
        progress: &Progress,
    ) -> anyhow::Result<(Headcount, Vec<Unrenderable>)> {
        on_own_thread(fanfare, progress, async move |fanfare, progress| {
            walk::walk(fanfare, &self, progress).await
        })
        .await
    }
}

/// Waits for leave to go through a list of so many rows.
pub(super) async fn turn(rows: u64, progress: &Progress) -> anyhow::Result<Option<SemaphorePermit<'static>>> {
    Ok(if is_short(rows) { None } else { Some(progress.until_cancelled(TURN.acquire()).await??) })
}

fn is_short(rows: u64) -> bool {
    rows <= SAMPLE as u64
}
