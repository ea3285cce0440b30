//! The changes that time and the workers make to a campaign: it starts, expires, finishes or pauses by itself.

use std::{collections::HashMap, time::Duration};

use tracing::{info, warn};

use super::{
    Change, Locked,
    webhook::{self, Event},
};
use crate::{
    Fanfare, Store,
    model::{Campaign, CampaignId, Reason, State::*, Status},
};

/// Two readings of the time that differ by more than this show that the clock has been set.
pub const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// Starts or expires a campaign whose time has come. Returns it if it is to be sent now.
pub async fn start_or_expire(fanfare: &Fanfare, campaign: Campaign) -> anyhow::Result<Option<Campaign>> {
    let now = fanfare.store.now();
    let campaign = campaign.excuse_quiet_hours(fanfare).await?;
    let status = &campaign.status;
    let patience = fanfare.config.dispatch.expire_after;
    let blocked = campaign.blocked_reason(&fanfare.config, now);
    if (blocked.is_some() || status.state == Running) && status.expiry(patience, now).is_none() {
        return Ok(blocked.is_none().then_some(campaign));
    }
    let mut change = Change::begin(fanfare, campaign.id).await?;
    if change.status().revision != status.revision {
        return Ok(None);
    }
    change.status().reason = blocked.clone().or(status.reason.clone());
    // Time under the pause of everything is excused, as any pause is.
    let patience = if change.is_all_paused() { Duration::MAX } else { patience };
    match change.status().expiry(patience, fanfare.store.now()) {
        Some(reason) => {
            warn!(campaign = %campaign.id, %reason, "expired");
            change.end(Expired, reason);
            webhook::announce(fanfare, &mut change, Event::Expired).await?;
            change.commit("expire").await.map(|_| None)
        }
        None if blocked.is_some() => Ok(None),
        None if status.state == Scheduled => {
            change.run().await?;
            let action = if change.is_all_paused() { "pause" } else { "start" };
            let campaign = change.commit(action).await?.campaign;
            Ok((campaign.status.state == Running).then_some(campaign))
        }
        None => Ok((status.state == Running).then_some(campaign)),
    }
}

/// Has a running campaign say what it is waiting for.
pub async fn explain(
    store: &Store,
    id: CampaignId,
    revision: i64,
    reason: Option<Reason>,
) -> anyhow::Result<()> {
    let mut locked = Locked::new(store, id).await?;
    if locked.campaign.status.revision == revision {
        locked.campaign.status.reason = reason;
    }
    locked.commit().await
}

/// Ends a campaign that has nothing left to send, or pauses one that is `held_because` of its set-up.
pub async fn conclude(
    fanfare: &Fanfare,
    id: CampaignId,
    revision: i64,
    held_because: Option<Reason>,
) -> anyhow::Result<()> {
    let mut change = Change::begin(fanfare, id).await?;
    if change.status().revision != revision {
        return Ok(());
    }
    if let Some(reason) = held_because {
        warn!(campaign = %id, %reason, "paused");
        change.enter(Paused, reason);
        webhook::announce(fanfare, &mut change, Event::Paused).await?;
        return change.commit("pause").await.map(drop);
    }
    change.locked.tx.lift_holds(id).await?;
    change.end(Done, None);
    webhook::announce(fanfare, &mut change, Event::Finished).await?;
    let counts = change.commit("finish").await?.campaign.counts;
    info!(campaign = %id, counts.accepted, counts.failed, counts.unconfirmed, counts.no_device, "finished");
    Ok(())
}

impl Campaign {
    /// Takes the quiet hours since it was last active off the time that counts towards its expiry.
    async fn excuse_quiet_hours(self, fanfare: &Fanfare) -> anyhow::Result<Self> {
        let rules = self.rules(&fanfare.config);
        let begun = |since, now| rules.quiet_periods(since).take_while(move |(start, _)| *start <= now);
        if self.status.state == Paused || begun(self.status.active_at, fanfare.store.now()).next().is_none() {
            return Ok(self);
        }
        let mut locked = Locked::new(&fanfare.store, self.id).await?;
        let status = &mut locked.campaign.status;
        if status.revision == self.status.revision {
            for (start, end) in begun(status.active_at, locked.now) {
                status.note_activity(start);
                status.active_at = end;
            }
        }
        let excused = Self { status: Status { revision: self.status.revision, ..status.clone() }, ..self };
        locked.commit().await?;
        Ok(excused)
    }
}

/// Tells a stall from a clock that has jumped forward: a campaign cannot stall faster than time passes.
#[derive(Default)]
pub struct StallWatch {
    /// For how long each running campaign had stalled at the last look, and the uptime then.
    last: HashMap<CampaignId, (Duration, Duration)>,
}

impl StallWatch {
    pub fn keep_only(&mut self, due: &[Campaign]) {
        self.last.retain(|&id, _| due.iter().any(|it| it.id == id && it.status.state == Running));
    }

    pub async fn excuse_jump(&mut self, store: &Store, mut campaign: Campaign) -> anyhow::Result<Campaign> {
        if campaign.status.state != Running {
            return Ok(campaign);
        }
        if let Some(&(stalled, at)) = self.last.get(&campaign.id)
            && campaign.status.stalled(store.now()) > stalled + (uptime() - at) + CLOCK_SLACK
        {
            let mut locked = Locked::new(store, campaign.id).await?;
            locked.campaign.status.excuse_jump(stalled, locked.now);
            campaign = locked.campaign.clone();
            locked.commit().await?;
        }
        self.last.insert(campaign.id, (campaign.status.stalled(store.now()), uptime()));
        Ok(campaign)
    }
}

/// Unlike an `Instant`, this goes on while the machine is suspended. Setting the clock does not move it.
fn uptime() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().unwrap_or_default()
}
