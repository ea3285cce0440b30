//! What the database says is left of a campaign, and what follows from that.

use std::{collections::BTreeMap, sync::Arc};

use super::{CLOCK_SLACK, feed::Feed, run::Run};
use crate::{
    Msisdn, Provider, Time,
    campaign::{Locked, resend::Resend},
    health,
    store::Backlog,
};

pub struct Remaining {
    pub walk_from: Option<Msisdn>,
    pub resend: Resend,
    backlog: Vec<Backlog>,
    holds: BTreeMap<Provider, String>,
    now: Time,
}

impl Remaining {
    /// Also stops the feeds that another worker has held. `None` if the campaign has changed under the run.
    pub async fn read(run: &Run, feeds: &[Arc<Feed>]) -> anyhow::Result<Option<Self>> {
        let (store, ours) = (&run.fanfare.store, &run.campaign);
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
        for feed in feeds.iter().filter(|feed| holds.contains_key(&feed.lane.provider)) {
            feed.stop.cancel();
        }
        for provider in backlog.iter().map(|backlog| *backlog.provider) {
            if feeds.iter().all(|feed| feed.lane.provider != provider) {
                holds.insert(
                    provider,
                    format!("[apps.{}.{provider}] has left the settings; put it back", ours.app),
                );
            }
        }
        Ok(Some(Self { walk_from, resend: current.status.resend, backlog, holds, now: store.now() }))
    }

    /// Whether nothing is in flight, and nothing more can be sent without a person.
    pub fn is_over(&self, feeds: &[Arc<Feed>]) -> bool {
        self.is_idle() && !feeds.iter().any(|feed| self.will_send(feed.lane.provider))
    }

    /// Retries wait for every first attempt, except those of a lane that cannot send.
    pub fn is_retry_pass(&self, feeds: &[Arc<Feed>]) -> bool {
        let is_open = |provider| feeds.iter().any(|feed| feed.lane.provider == provider && feed.is_open());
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
    pub fn reason(&self, feeds: &[Arc<Feed>]) -> Option<String> {
        let held = self.holds.iter().filter(|(provider, _)| self.has_work_for(**provider));
        let mut reasons: Vec<_> = held.map(|(provider, reason)| health::held(*provider) + reason).collect();

        let lanes = feeds.iter().map(|feed| &feed.lane).filter(|lane| self.will_send(lane.provider));
        reasons.extend(lanes.filter_map(|lane| match lane.breaker.trouble() {
            Some(trouble) => Some(health::waiting_for(lane.provider) + &trouble),
            None => lane.is_slowed().then(|| health::slowed(lane.provider)),
        }));

        let next_due = self.backlog.iter().filter_map(|backlog| backlog.due_at).min();
        if self.is_idle() && self.walk_from.is_none() && next_due > Some(self.now) && !self.is_over(feeds) {
            reasons.push("waiting to retry the failures".into());
        }
        (!reasons.is_empty()).then(|| reasons.join("; "))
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
