//! Sends what the database says is due.
//!
//! The scheduler here polls for campaigns and keeps a [`run`] going for each. Its [`driver`] takes the list
//! [`chunk`] by chunk, and a [`sender`] takes each provider's share through that provider's [`lane`]:
//! rate permit, claim, write. A [`flight`] then turns answers into outcomes, which the run's
//! [`recorder`] stores. Any number of processes may do this on one database.

mod chunk;
mod driver;
mod feed;
mod flight;
mod lane;
mod limiter;
mod recorder;
mod recovery;
mod remaining;
mod run;
mod sender;
mod stopwatch;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use sqlx::types::Text;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use self::{lane::Lanes, run::Run};
use crate::{
    Fanfare,
    campaign::{Campaign, CampaignId, Change, State},
    jobs::{Until, Worker},
    store::Topic,
};

/// How long the last outcomes may take to store, once the last request has timed out.
const RECORDING_GRACE: Duration = Duration::from_secs(15);

pub struct Scheduler {
    fanfare: Fanfare,
    worker: Arc<Worker>,
    lanes: Lanes,
    /// The latest run of each campaign. An earlier one may still be draining in `tasks`.
    runs: HashMap<CampaignId, Arc<Run>>,
    tasks: JoinSet<()>,
}

impl Scheduler {
    /// Fails if a key file cannot be used. It contacts no provider.
    pub fn new(fanfare: &Fanfare, worker: Arc<Worker>) -> anyhow::Result<Self> {
        let (fanfare, lanes) = (fanfare.clone(), Lanes::open(&fanfare.config)?);
        Ok(Self { fanfare, worker, lanes, runs: HashMap::new(), tasks: JoinSet::new() })
    }

    /// Sends until it is time to stop, then waits for what is in flight and records it.
    pub async fn run(mut self, until: Until, stop: &CancellationToken) -> anyhow::Result<()> {
        let settings = self.fanfare.config.dispatch.clone();
        let mut wakeups = self.fanfare.store.wakeups(Topic::Campaigns);
        while let Some(polled) = stop.run_until_cancelled(self.poll(stop)).await {
            match polled {
                Ok(()) if until == Until::NothingIsDue && self.tasks.is_empty() => break,
                Ok(()) => {}
                Err(error) => warn!("cannot poll for campaigns: {error:#}"),
            }
            stop.run_until_cancelled(wakeups.wait(settings.poll_interval)).await;
        }
        let drained = async { while self.tasks.join_next().await.is_some() {} };
        tokio::time::timeout(settings.request_timeout + RECORDING_GRACE, drained)
            .await
            .context("the database did not take the last outcomes; those sends will be unconfirmed")
    }

    async fn poll(&mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        while let Some(ended) = self.tasks.try_join_next() {
            if let Err(error) = ended {
                error!(%error, "a run failed; its shares will be taken over");
            }
        }
        recovery::take_over_orphans(&self.fanfare, &self.worker).await?;

        let mut running = Vec::new();
        for campaign in self.fanfare.store.due_campaigns(self.fanfare.store.now()).await? {
            running.extend(self.advance(campaign).await?);
        }
        self.runs.retain(|&id, run| {
            let revision = run.campaign.status.revision;
            if !running.iter().any(|campaign| campaign.id == id && campaign.status.revision == revision) {
                run.stop.cancel();
            }
            !run.stop.is_cancelled()
        });
        for campaign in running {
            if !self.runs.contains_key(&campaign.id) {
                self.start(campaign, stop).await?;
            }
        }
        self.divide_rates().await
    }

    /// Starts or expires a campaign whose time has come. Returns it if it is running.
    async fn advance(&self, campaign: Campaign) -> anyhow::Result<Option<Campaign>> {
        let (id, status) = (campaign.id, &campaign.status);
        let patience = self.fanfare.config.dispatch.expire_after;
        if status.state == State::Running && status.expiry(patience, self.fanfare.store.now()).is_none() {
            return Ok(Some(campaign));
        }
        let mut change = Change::begin(&self.fanfare, id).await?;
        if change.status().revision != status.revision {
            return Ok(None);
        }
        // Time under the pause of everything is excused, as any pause is.
        let patience = if change.is_all_paused() { Duration::MAX } else { patience };
        match change.status().expiry(patience, self.fanfare.store.now()) {
            Some(reason) => {
                warn!(campaign = id, reason, "expired");
                change.enter(State::Expired, reason);
                change.commit("expire").await.map(|_| None)
            }
            None if status.state == State::Scheduled => {
                change.run().await?;
                let campaign = change.commit("start").await?.campaign;
                Ok((campaign.status.state == State::Running).then_some(campaign))
            }
            None => Ok((status.state == State::Running).then_some(campaign)),
        }
    }

    async fn start(&mut self, campaign: Campaign, stop: &CancellationToken) -> anyhow::Result<()> {
        let (id, revision) = (campaign.id, campaign.status.revision);
        match Run::new(&self.fanfare, &self.worker, campaign, stop.child_token()) {
            Ok(run) => {
                info!(campaign = id, waiting = run.campaign.counts.waiting, "sending");
                let lanes = self.lanes.of(&run.campaign.app);
                self.tasks.spawn(driver::drive(run.clone(), lanes));
                self.runs.insert(id, run);
                Ok(())
            }
            // Its app or its type has left the settings.
            Err(refusal) => driver::conclude(&self.fanfare, id, revision, Some(refusal.to_string())).await,
        }
    }

    /// Workers that send through one lane, or for one campaign, each take an equal part of its rate.
    async fn divide_rates(&self) -> anyhow::Result<()> {
        if self.runs.is_empty() {
            return Ok(());
        }
        let mut others = self.fanfare.store.senders().await?;
        others.retain(|(worker, ..)| *worker != self.worker.id());
        for lane in self.lanes.iter() {
            let on_lane = others
                .iter()
                .filter(|(_, _, app, Text(provider))| (app, *provider) == (&lane.app, lane.provider));
            lane.share_with(on_lane.map(|(worker, ..)| worker).collect::<HashSet<_>>().len());
        }
        for (id, run) in &self.runs {
            let on_campaign = others.iter().filter(|(_, campaign, ..)| campaign == id);
            run.share_with(on_campaign.map(|(worker, ..)| worker).collect::<HashSet<_>>().len());
        }
        Ok(())
    }
}
