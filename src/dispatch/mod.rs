//! Sends what the database says is due.
//!
//! The scheduler here polls for campaigns and keeps a [`run`] going for each. Its [`driver`] takes the list
//! [`chunk`] by chunk, and a [`sender`] takes each provider's share through that provider's [`lane`]:
//! rate permit, claim, write. A [`flight`] then turns answers into outcomes, which the run's
//! [`recorder`] stores. A [`courier`] sends single messages through the same lanes. Any number of processes may do this on one database.

mod chunk;
mod claim;
mod courier;
mod driver;
mod feed;
mod flight;
mod lane;
mod limiter;
mod queue;
mod recorder;
mod recovery;
mod remaining;
mod run;
mod sender;
mod stopwatch;
mod text;

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::FutureExt;
use sqlx::types::Text;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

pub(crate) use self::recovery::take_over_orphans;
use self::{courier::Courier, lane::Lanes, run::Run};
use crate::{
    Config, Fanfare, Live, Provider,
    campaign::{Campaign, CampaignId, Change, Locked, State},
    jobs::{Until, Worker},
    store::{MessageClaim, Topic},
    vitals,
    webhook::{self, Event},
};

/// How long the last outcomes may take to store, once the last request has timed out.
const RECORDING_GRACE: Duration = Duration::from_secs(15);
const BETWEEN_MESSAGE_CHECKS: Duration = Duration::from_secs(1);
/// Two readings of the time that differ by more than this show that the clock has been set.
const CLOCK_SLACK: Duration = Duration::from_secs(2);
const SHORTEST_POLL: Duration = Duration::from_millis(10);

pub struct Scheduler {
    fanfare: Fanfare,
    reloads: watch::Receiver<Arc<Config>>,
    worker: Arc<Worker>,
    lanes: Arc<Lanes>,
    /// The latest run of each campaign. An earlier one may still be draining in `tasks`.
    runs: HashMap<CampaignId, Arc<Run>>,
    tasks: JoinSet<()>,
    /// Stops the couriers of the present lanes.
    couriers: CancellationToken,
    until: Until,
    /// The workers that had single messages in flight at the last check, with their lanes.
    message_claims: Vec<MessageClaim>,
    messages_checked_at: Option<Instant>,
    /// When the latest run started.
    started_at: Option<Instant>,
    /// What this worker had a lease for at the last poll.
    sending: HashSet<(CampaignId, Provider)>,
    /// For how long each running campaign had stalled at the last poll, and the uptime then.
    stalls: HashMap<CampaignId, (Duration, Duration)>,
}

/// Fails if a key file cannot be used. It contacts no provider.
pub(crate) fn check_keys(config: &Config) -> anyhow::Result<()> {
    Lanes::open(config).map(drop)
}

impl Scheduler {
    /// Fails if a key file cannot be used. It contacts no provider.
    pub fn new(live: &Live, worker: Arc<Worker>) -> anyhow::Result<Self> {
        let (reloads, fanfare) = (live.subscribe(), live.current());
        Ok(Self {
            lanes: Arc::new(Lanes::open(&fanfare.config)?),
            fanfare,
            reloads,
            worker,
            runs: HashMap::new(),
            tasks: JoinSet::new(),
            couriers: CancellationToken::new(),
            until: Until::Stopped,
            message_claims: Vec::new(),
            messages_checked_at: None,
            started_at: None,
            sending: HashSet::new(),
            stalls: HashMap::new(),
        })
    }

    /// Sends until it is time to stop, then waits for what is in flight and records it.
    pub async fn run(mut self, until: Until, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut wakeups = self.fanfare.store.wakeups(Topic::Campaigns);
        self.until = until;
        self.start_couriers(stop);
        while let Some(polled) = stop.run_until_cancelled(vitals::turn("scheduler", self.poll(stop))).await {
            match polled {
                Ok(()) if until == Until::NothingIsDue && self.tasks.is_empty() => break,
                Ok(()) => {}
                Err(error) => warn!("cannot poll for campaigns: {error:#}"),
            }
            stop.run_until_cancelled(wakeups.wait(self.until_next_poll())).await;
        }
        let request_timeout = self.fanfare.config.dispatch.request_timeout;
        let drained = async { while self.tasks.join_next().await.is_some() {} };
        tokio::time::timeout(request_timeout + RECORDING_GRACE, drained)
            .await
            .context("the database did not take the last outcomes; those sends will be unconfirmed")
    }

    /// A run that has yet to lease a share is watched closely, because the rates change when it does.
    fn until_next_poll(&self) -> Duration {
        let young = self.started_at.map_or(Duration::MAX, |at| at.elapsed().max(SHORTEST_POLL));
        young.min(self.fanfare.config.dispatch.poll_interval)
    }

    /// Ends the runs as a pause would, for the same poll to start them again on lanes with the new settings.
    fn reload(&mut self) -> anyhow::Result<()> {
        let config = self.reloads.borrow_and_update().clone();
        let lanes = Lanes::open(&config).context("keeping the old keys and rates")?;
        lanes.carry_on_from(&self.lanes);
        (self.lanes, self.fanfare.config) = (Arc::new(lanes), config);
        self.runs.drain().for_each(|(_, run)| run.stop.cancel());
        Ok(())
    }

    /// Replaces any that were running.
    fn start_couriers(&mut self, stop: &CancellationToken) {
        mem::replace(&mut self.couriers, stop.child_token()).cancel();
        for lane in self.lanes.iter() {
            let (fanfare, lanes) = (self.fanfare.clone(), self.lanes.clone());
            let courier = Courier {
                fanfare,
                worker: self.worker.id(),
                lane: lane.clone(),
                stop: self.couriers.clone(),
            };
            self.tasks.spawn(courier.run(self.until).map(|()| drop(lanes)));
        }
    }

    async fn poll(&mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        if self.reloads.has_changed().unwrap_or(false) {
            self.reload()?;
            self.start_couriers(stop);
        }
        while let Some(ended) = self.tasks.try_join_next() {
            if let Err(error) = ended {
                error!(%error, "a run failed; its shares will be taken over");
            }
        }
        take_over_orphans(&self.fanfare, &self.worker).await?;
        if self.messages_checked_at.is_none_or(|at| at.elapsed() >= BETWEEN_MESSAGE_CHECKS) {
            self.messages_checked_at = Some(Instant::now());
            self.message_claims = recovery::end_stranded_messages(&self.fanfare).await?;
        }

        let mut running = Vec::new();
        let due = self.fanfare.store.due_campaigns(self.fanfare.store.now()).await?;
        self.stalls.retain(|&id, _| due.iter().any(|it| it.id == id && it.status.state == State::Running));
        for campaign in due {
            let campaign = self.excuse_clock_jump(campaign).await?;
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
        self.lanes.iter().for_each(|lane| lane.meter.show(lane.rate(), lane.breaker.trouble().is_none()));
        self.divide_rates().await
    }

    /// A campaign cannot stall faster than time passes. If it seems to have, the clock has jumped forward.
    async fn excuse_clock_jump(&mut self, mut campaign: Campaign) -> anyhow::Result<Campaign> {
        if campaign.status.state != State::Running {
            return Ok(campaign);
        }
        let store = &self.fanfare.store;
        if let Some(&(stalled, at)) = self.stalls.get(&campaign.id)
            && campaign.status.stalled(store.now()) > stalled + (uptime() - at) + CLOCK_SLACK
        {
            let mut locked = Locked::new(store, campaign.id).await?;
            locked.campaign.status.excuse_jump(stalled, locked.now);
            campaign = locked.campaign.clone();
            locked.commit().await?;
        }
        self.stalls.insert(campaign.id, (campaign.status.stalled(store.now()), uptime()));
        Ok(campaign)
    }

    /// Starts or expires a campaign whose time has come. Returns it if it is running.
    async fn advance(&self, campaign: Campaign) -> anyhow::Result<Option<Campaign>> {
        let (config, now) = (&self.fanfare.config, self.fanfare.store.now());
        let campaign = campaign.excuse_quiet_hours(&self.fanfare).await?;
        let (id, status, patience) = (campaign.id, &campaign.status, config.dispatch.expire_after);
        let gate = campaign.gate(config, now);
        if (gate.is_some() || status.state == State::Running) && status.expiry(patience, now).is_none() {
            return Ok(gate.is_none().then_some(campaign));
        }
        let mut change = Change::begin(&self.fanfare, id).await?;
        if change.status().revision != status.revision {
            return Ok(None);
        }
        change.status().reason = gate.clone().or(status.reason.clone());
        // Time under the pause of everything is excused, as any pause is.
        let patience = if change.is_all_paused() { Duration::MAX } else { patience };
        match change.status().expiry(patience, self.fanfare.store.now()) {
            Some(reason) => {
                warn!(campaign = id, reason, "expired");
                change.end(State::Expired, reason);
                webhook::announce(&self.fanfare, &mut change, Event::Expired).await?;
                change.commit("expire").await.map(|_| None)
            }
            None if gate.is_some() => Ok(None),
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
                let lanes = self.lanes.clone();
                let drive = driver::drive(run.clone(), lanes.of(&run.campaign.app));
                // The lanes' breakers must outlast a reload for as long as the run does.
                self.tasks.spawn(drive.map(|()| drop(lanes)));
                self.started_at = Some(Instant::now());
                self.runs.insert(id, run);
                Ok(())
            }
            // Its app or its type has left the settings.
            Err(refusal) => driver::conclude(&self.fanfare, id, revision, Some(refusal.to_string())).await,
        }
    }

    /// Workers that send through one lane, or for one campaign, each take an equal part of its rate.
    async fn divide_rates(&mut self) -> anyhow::Result<()> {
        let store = &self.fanfare.store;
        let senders = if self.runs.is_empty() { Vec::new() } else { store.senders().await? };
        let (ours, mut others): (Vec<_>, _) =
            senders.into_iter().partition(|(worker, ..)| *worker == self.worker.id());
        let sending = ours.into_iter().map(|(_, campaign, _, Text(provider))| (campaign, provider)).collect();
        if mem::replace(&mut self.sending, sending) != self.sending && !others.is_empty() {
            // Until they hear of it, the others send at their old part.
            store.wake(Topic::Campaigns).await;
        }
        // A single message belongs to no campaign.
        let claims = self.message_claims.iter().filter(|(worker, ..)| *worker != self.worker.id()).cloned();
        others.extend(claims.map(|(worker, app, provider, _)| (worker, 0, app, provider)));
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

/// Unlike an `Instant`, this goes on while the machine is suspended. Setting the clock does not move it.
fn uptime() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().unwrap_or_default()
}
