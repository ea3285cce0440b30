//! What the database says is left of a campaign, and what follows from that.

use std::{collections::BTreeMap, sync::Arc};

use super::{Run, lane_run::LaneRun};
use crate::{
    Msisdn, Provider, Time,
    campaign::{Locked, due::CLOCK_SLACK},
    model::{Hold, Reason, Resend, Trouble},
    store::Backlog,
};

pub struct Remaining {
    pub walk_from: Option<Msisdn>,
    pub resend: Resend,
    backlog: Vec<Backlog>,
    holds: BTreeMap<Provider, Hold>,
    now: Time,
}

impl Remaining {
    /// Also stops the providers that another worker has held. `None` if the campaign has changed under the run.
    pub async fn read(run: &Run, lane_runs: &[Arc<LaneRun>]) -> anyhow::Result<Option<Self>> {
        let store = &run.fanfare.store;
        let ours = &run.campaign;
        let current =
            store.campaign(ours.id).await?.filter(|now| now.status.revision == ours.status.revision);
        let Some(current) = current else { return Ok(None) };
        // Read in this order, a finished walk and an empty backlog really mean that nothing is left.
        let walk_from = current.status.walks_from();
        let backlog = store.backlog(ours.id, walk_from.is_none()).await?;
        if backlog.iter().any(|backlog| backlog.waits_since > store.now() + CLOCK_SLACK) {
            let mut locked = Locked::new(store, ours.id).await?;
            locked.tx.restart_waits(ours.id, locked.now).await?;
            locked.commit().await?;
        }

        let mut holds = store.holds(ours.id).await?;
        for lane_run in lane_runs.iter().filter(|lane_run| holds.contains_key(&lane_run.lane.provider)) {
            lane_run.stop.cancel();
        }
        for provider in backlog.iter().map(|backlog| *backlog.provider) {
            if lane_runs.iter().all(|lane_run| lane_run.lane.provider != provider) {
                let cause = format!(
                    "[apps.{}.{provider}] has left the settings; put it back, and run `systemctl reload fanfare`",
                    ours.app
                );
                holds.insert(provider, Hold { cause, refusals_of: None });
            }
        }
        Ok(Some(Self { walk_from, resend: current.status.resend, backlog, holds, now: store.now() }))
    }

    /// Whether nothing is in flight, and nothing more can be sent without a person.
    pub fn is_over(&self, lane_runs: &[Arc<LaneRun>]) -> bool {
        self.is_idle() && !lane_runs.iter().any(|lane_run| self.will_send(lane_run.lane.provider))
    }

    /// Retries wait for every first attempt, except those of a lane that cannot send.
    pub fn is_retry_pass(&self, lane_runs: &[Arc<LaneRun>]) -> bool {
        let is_open = |provider| {
            lane_runs.iter().any(|lane_run| lane_run.lane.provider == provider && lane_run.can_send())
        };
        self.walk_from.is_none()
            && !self.backlog.iter().any(|backlog| !backlog.is_retry && is_open(*backlog.provider))
    }

    pub fn has_due(&self, provider: Provider, is_retry: bool) -> bool {
        self.backlog.iter().any(|backlog| {
            (*backlog.provider, backlog.is_retry) == (provider, is_retry)
                && backlog.due_at.is_some_and(|at| at <= self.now)
        })
    }

    /// What keeps the campaign from sending, if anything does.
    pub fn reason(&self, lane_runs: &[Arc<LaneRun>]) -> Option<Reason> {
        let held = self.holds.iter().filter(|(provider, _)| self.has_work_for(**provider));
        let mut troubles: Vec<_> =
            held.map(|(&provider, hold)| (provider, Trouble::Held(hold.clone()))).collect();
        for lane in lane_runs.iter().map(|it| &it.lane).filter(|lane| self.will_send(lane.provider)) {
            let trouble = lane.breaker.trouble().map(Trouble::Unavailable);
            troubles.extend(
                trouble.or(lane.is_slowed().then_some(Trouble::Slowed)).map(|it| (lane.provider, it)),
            );
        }
        if !troubles.is_empty() {
            return Some(Reason::Providers(troubles));
        }
        let next_due = self.backlog.iter().filter_map(|backlog| backlog.due_at).min();
        let has_to_wait = self.is_idle() && self.walk_from.is_none() && next_due > Some(self.now);
        (has_to_wait && !self.is_over(lane_runs)).then_some(Reason::AwaitsRetries)
    }

    fn is_idle(&self) -> bool {
        self.backlog.iter().all(|backlog| backlog.leased == 0)
    }

    fn has_work_for(&self, provider: Provider) -> bool {
        self.walk_from.is_some() || self.backlog.iter().any(|backlog| *backlog.provider == provider)
    }

    fn will_send(&self, provider: Provider) -> bool {
        self.has_work_for(provider) && !self.holds.contains_key(&provider)
    }
}
