//! Polls the database, and keeps a run going for each campaign that is due and a sender of single messages
//! for each lane.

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
use tracing::{info, warn};

use super::{
    campaign::{self, Run},
    lane::Lanes,
    messages,
    pipeline::survived,
};
use crate::{
    Config, Fanfare, Live, Provider,
    campaign::{
        due::{self, StallWatch},
        take_over_orphans,
    },
    jobs::{Until, Worker},
    message::outbox,
    model::{Campaign, CampaignId, Reason},
    observe::liveness,
    store::{MessageClaim, Topic},
};

/// How long the last outcomes may take to store, once the last request has timed out.
const RECORDING_GRACE: Duration = Duration::from_secs(15);
const BETWEEN_MESSAGE_CHECKS: Duration = Duration::from_secs(1);
const SHORTEST_POLL: Duration = Duration::from_millis(10);

type Runs = HashMap<CampaignId, Arc<Run>>;

pub struct Scheduler {
    fanfare: Fanfare,
    reloads: watch::Receiver<Arc<Config>>,
    worker: Arc<Worker>,
    lanes: Arc<Lanes>,
    /// The latest run of each campaign. An earlier one may still be draining in `tasks`.
    runs: Runs,
    tasks: JoinSet<()>,
    /// Stops the senders of single messages on the present lanes.
    message_senders: CancellationToken,
    until: Until,
    /// The workers that had single messages in flight at the last check, with their lanes.
    message_claims: Vec<MessageClaim>,
    messages_checked_at: Option<Instant>,
    /// When the latest run started.
    started_at: Option<Instant>,
    /// What this worker had a lease for at the last poll.
    sending: HashSet<(CampaignId, Provider)>,
    stalls: StallWatch,
}

impl Scheduler {
    /// Fails if a key file cannot be used. It contacts no provider.
    pub fn new(live: &Live, worker: Arc<Worker>) -> anyhow::Result<Self> {
        let reloads = live.subscribe();
        let fanfare = live.current();
        Ok(Self {
            lanes: Arc::new(Lanes::open(&fanfare.config)?),
            fanfare,
            reloads,
            worker,
            runs: HashMap::new(),
            tasks: JoinSet::new(),
            message_senders: CancellationToken::new(),
            until: Until::Stopped,
            message_claims: Vec::new(),
            messages_checked_at: None,
            started_at: None,
            sending: HashSet::new(),
            stalls: StallWatch::default(),
        })
    }

    /// Sends until it is time to stop, then waits for what is in flight and records it.
    pub async fn run(mut self, until: Until, stop: &CancellationToken) -> anyhow::Result<()> {
        let mut wakeups = self.fanfare.store.wakeups(Topic::Campaigns);
        self.until = until;
        self.start_message_senders(stop);
        while let Some(polled) = stop.run_until_cancelled(liveness::turn("scheduler", self.poll(stop))).await
        {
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

    /// A run that has yet to lease a batch is watched closely, because the rates change when it does.
    fn until_next_poll(&self) -> Duration {
        let young = self.started_at.map_or(Duration::MAX, |at| at.elapsed().max(SHORTEST_POLL));
        young.min(self.fanfare.config.dispatch.poll_interval)
    }

    /// Ends the runs as a pause would, for the same poll to start them again on lanes with the new settings.
    fn reload(&mut self) -> anyhow::Result<()> {
        let config = self.reloads.borrow_and_update().clone();
        let lanes = Lanes::open(&config).context("keeping the old keys and rates")?;
        lanes.carry_on_from(&self.lanes);
        self.lanes = Arc::new(lanes);
        self.fanfare.config = config;
        self.runs.drain().for_each(|(_, run)| run.stop.cancel());
        Ok(())
    }

    /// Replaces any that were running.
    fn start_message_senders(&mut self, stop: &CancellationToken) {
        mem::replace(&mut self.message_senders, stop.child_token()).cancel();
        for lane in self.lanes.iter() {
            let stop = self.message_senders.clone();
            let send = messages::send(self.fanfare.clone(), self.worker.id(), lane.clone(), self.until, stop);
            let lanes = self.lanes.clone();
            self.tasks.spawn(send.map(|()| drop(lanes)));
        }
    }

    /// Returns the last error, but goes on past each, so that one campaign's trouble stops no other.
    async fn poll(&mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        if self.reloads.has_changed().unwrap_or(false) {
            self.reload()?;
            self.start_message_senders(stop);
        }
        while let Some(ended) = self.tasks.try_join_next() {
            if !survived(ended) {
                self.start_message_senders(stop);
            }
        }
        let mut result = take_over_orphans(&self.fanfare, &self.worker).await;
        if self.messages_checked_at.is_none_or(|at| at.elapsed() >= BETWEEN_MESSAGE_CHECKS) {
            self.messages_checked_at = Some(Instant::now());
            let claims = outbox::end_stranded_messages(&self.fanfare).await;
            result = claims.map(|claims| self.message_claims = claims).and(result);
        }

        let due = self.fanfare.store.due_campaigns(self.fanfare.store.now()).await?;
        self.stalls.keep_only(&due);
        let mut earlier = mem::take(&mut self.runs);
        for campaign in due {
            let id = campaign.id;
            let tended = self.tend(campaign, &mut earlier, stop).await;
            result = tended.with_context(|| format!("campaign {id}")).and(result);
        }
        earlier.values().for_each(|run| run.stop.cancel());
        self.lanes.iter().for_each(|lane| lane.meter.show(lane.rate(), lane.breaker.trouble().is_none()));
        self.divide_rates().await.and(result)
    }

    /// Sees that a campaign has a run if it is to be sent. One that is still right is taken from the `earlier`.
    async fn tend(
        &mut self,
        campaign: Campaign,
        earlier: &mut Runs,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let campaign = self.stalls.excuse_jump(&self.fanfare.store, campaign).await?;
        let Some(campaign) = due::start_or_expire(&self.fanfare, campaign).await? else { return Ok(()) };
        if let Some(run) = earlier.remove(&campaign.id) {
            if run.campaign.status.revision == campaign.status.revision && !run.stop.is_cancelled() {
                self.runs.insert(campaign.id, run);
                return Ok(());
            }
            run.stop.cancel();
        }
        self.start(campaign, stop).await
    }

    async fn start(&mut self, campaign: Campaign, stop: &CancellationToken) -> anyhow::Result<()> {
        let id = campaign.id;
        let revision = campaign.status.revision;
        match Run::new(&self.fanfare, &self.worker, campaign, stop.child_token()) {
            Ok(run) => {
                info!(campaign = %id, waiting = run.campaign.counts.waiting, "sending");
                let lanes = self.lanes.clone();
                let drive = campaign::drive(run.clone(), lanes.of(&run.campaign.app));
                // The lanes' breakers must outlast a reload for as long as the run does.
                self.tasks.spawn(drive.map(|()| drop(lanes)));
                self.started_at = Some(Instant::now());
                self.runs.insert(id, run);
                Ok(())
            }
            // Its app or its type has left the settings.
            Err(refusal) => {
                due::conclude(&self.fanfare, id, revision, Some(Reason::Other(refusal.to_string()))).await
            }
        }
    }

    /// Workers that send through one lane, or for one campaign, each take an equal part of its rate.
    async fn divide_rates(&mut self) -> anyhow::Result<()> {
        let store = &self.fanfare.store;
        let senders = if self.runs.is_empty() { Vec::new() } else { store.senders().await? };
        let (ours, others): (Vec<_>, Vec<_>) =
            senders.into_iter().partition(|(worker, ..)| *worker == self.worker.id());
        let sending = ours.into_iter().map(|(_, campaign, _, Text(provider))| (campaign, provider)).collect();
        if mem::replace(&mut self.sending, sending) != self.sending && !others.is_empty() {
            // Until they hear of it, the others send at their old part.
            store.wake(Topic::Campaigns).await;
        }
        let claims = self.message_claims.iter().filter(|(worker, ..)| *worker != self.worker.id());
        let by_lane = others.iter().map(|(worker, _, app, provider)| (worker, app, **provider));
        let by_lane = by_lane.chain(claims.map(|(worker, app, provider, _)| (worker, app, **provider)));
        for lane in self.lanes.iter() {
            let on_lane =
                by_lane.clone().filter(|(_, app, provider)| **app == lane.app && *provider == lane.provider);
            lane.share_with(on_lane.map(|(worker, ..)| worker).collect::<HashSet<_>>().len());
        }
        for (id, run) in &self.runs {
            let on_campaign = others.iter().filter(|(_, campaign, ..)| campaign == id);
            run.share_with(on_campaign.map(|(worker, ..)| worker).collect::<HashSet<_>>().len());
        }
        Ok(())
    }
}
