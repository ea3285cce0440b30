//! The changes that people make to a campaign. Each is decided with the campaign's row locked, so it
//! sees the state that it changes.

use std::num::NonZeroU32;

use serde_json::{Map, Value};

use super::{
    Campaign, CampaignId, Content, Report,
    State::{self, *},
    Status, Timing,
    preview::find_unfit,
    report::find,
    show,
    status::ALL_PAUSED,
};
use crate::{
    Fanfare, Refusal, Store, Time,
    store::{Topic, Tx},
};

/// A campaign that nobody else can change, or record outcomes for, until this commits or is dropped.
pub(crate) struct Locked {
    pub tx: Tx,
    pub campaign: Campaign,
    pub now: Time,
    saved: Status,
}

/// A [`Locked`] campaign whose change is audited, and restarts the workers that are sending it.
pub(crate) struct Change<'a> {
    pub locked: Locked,
    fanfare: &'a Fanfare,
    before: Campaign,
    all_paused: bool,
}

impl Locked {
    pub async fn new(store: &Store, id: CampaignId) -> anyhow::Result<Self> {
        Self::within(store.begin().await?, store, id).await
    }

    pub async fn within(mut tx: Tx, store: &Store, id: CampaignId) -> anyhow::Result<Self> {
        let campaign = tx.lock_campaign(id).await?.ok_or(Refusal::NotFound(format!("campaign {id}")))?;
        Ok(Self { saved: campaign.status.clone(), tx, campaign, now: store.now() })
    }

    pub async fn commit(mut self) -> anyhow::Result<()> {
        if self.campaign.status != self.saved {
            self.tx.save_status(self.campaign.id, &self.campaign.status).await?;
        }
        Ok(self.tx.commit().await?)
    }
}

impl<'a> Change<'a> {
    pub async fn begin(fanfare: &'a Fanfare, id: CampaignId) -> anyhow::Result<Self> {
        let mut tx = fanfare.store.begin().await?;
        // Locked first, so that no campaign can start behind the back of `pause_all`.
        let all_paused = tx.lock_all_paused().await?;
        let locked = Locked::within(tx, &fanfare.store, id).await?;
        Ok(Self { before: locked.campaign.clone(), locked, fanfare, all_paused })
    }

    pub fn status(&mut self) -> &mut Status {
        &mut self.locked.campaign.status
    }

    pub fn enter(&mut self, state: State, reason: impl Into<Option<String>>) {
        let now = self.locked.now;
        self.status().enter(state, reason.into(), now);
    }

    pub fn end(&mut self, state: State, reason: impl Into<Option<String>>) {
        let now = self.locked.now;
        self.status().end(state, reason.into(), now);
    }

    /// Lets workers send, or while everything is paused, lets them once that is lifted.
    pub async fn run(&mut self) -> anyhow::Result<()> {
        self.locked.tx.lift_holds(self.before.id).await?;
        if self.all_paused {
            self.enter(Paused, ALL_PAUSED.to_owned());
            return Ok(());
        }
        if self.status().started_at.is_none() {
            self.status().started_at = Some(self.locked.now);
            self.status().device_clock = self.locked.tx.device_clock().await?;
        }
        self.enter(Running, None);
        Ok(())
    }

    pub fn is_all_paused(&self) -> bool {
        self.all_paused
    }

    pub async fn commit(mut self, action: &str) -> anyhow::Result<Report> {
        self.status().revision += 1;
        let id = self.before.id;
        let (old, new) =
            difference(serde_json::to_value(&self.before)?, serde_json::to_value(&self.locked.campaign)?);
        let (action, subject) = (format!("campaign.{action}"), format!("campaign {id}"));
        self.fanfare.audit(&mut self.locked.tx, &action, &subject, old, new).await?;
        self.locked.commit().await?;
        self.fanfare.store.wake(Topic::Campaigns).await;
        show(self.fanfare, id).await
    }
}

/// The fields in which two objects differ, as they were and as they are.
fn difference(old: Value, new: Value) -> (Map<String, Value>, Map<String, Value>) {
    let changed = new.as_object().into_iter().flatten().filter(|(field, value)| old[field] != **value);
    changed
        .map(|(field, value)| ((field.clone(), old[field].clone()), (field.clone(), value.clone())))
        .unzip()
}

pub async fn schedule(fanfare: &Fanfare, id: CampaignId, timing: &Timing) -> anyhow::Result<Report> {
    let times = timing.read(&fanfare.config.time_zone, fanfare.store.now())?;
    times.send_at.ok_or(Refusal::invalid("at", "say when to send it, with --now or --at TIME"))?;
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Draft, Scheduled], "scheduled")?;
    times.apply(change.status(), fanfare.store.now())?;
    change.status().authored_by(&fanfare.actor);
    change.commit("schedule").await
}

pub async fn unschedule(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Report> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Scheduled], "unscheduled")?;
    change.status().send_at = None;
    change.status().approved_by = None;
    change.enter(Draft, None);
    change.commit("unschedule").await
}

pub async fn pause(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Report> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Scheduled, Running, Paused], "paused")?;
    change.enter(Paused, format!("paused by {}", fanfare.actor));
    change.commit("pause").await
}

/// `accept_refusals` says that the refusals which hold a provider are the devices' own. They then fail their
/// devices, and retire those whose token is called bad, while the credentials and the text stay the same.
pub async fn resume(fanfare: &Fanfare, id: CampaignId, accept_refusals: bool) -> anyhow::Result<Report> {
    let mut change = Change::begin(fanfare, id).await?;
    // A running campaign may have one provider's share on hold.
    change.status().expect(&[Paused, Running], "resumed")?;
    if accept_refusals {
        change.locked.tx.waive_refusals(id).await?;
    }
    carry_on(change).await
}

async fn carry_on(mut change: Change<'_>) -> anyhow::Result<Report> {
    let now = change.locked.now;
    change.status().drop_stale_approval(now);
    if change.status().started_at.is_none() && change.status().send_at.is_some_and(|send_at| send_at > now) {
        change.enter(Scheduled, None);
    } else {
        change.run().await?;
    }
    change.commit("resume").await
}

pub async fn cancel(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Report> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Draft, Scheduled, Running, Paused], "cancelled")?;
    change.end(Cancelled, format!("cancelled by {}", fanfare.actor));
    change.commit("cancel").await
}

/// Sets the campaign's own limit in devices a second, or removes it.
pub async fn set_rate(fanfare: &Fanfare, id: CampaignId, rate: Option<NonZeroU32>) -> anyhow::Result<Report> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().rate = rate.map(|rate| rate.get().into());
    change.commit("rate").await
}

/// Changes the type of a campaign that has not started.
pub async fn set_type(fanfare: &Fanfare, id: CampaignId, name: &str) -> anyhow::Result<Report> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Draft, Scheduled], "given another type")?;
    let Locked { tx, campaign, now, .. } = &mut change.locked;
    let kind = fanfare.config.kind(name)?;
    campaign.content.check(fanfare.config.app(Some(&campaign.app))?.1, kind, *now)?;
    if campaign.r#type != name.to_lowercase() {
        campaign.r#type = name.to_lowercase();
        campaign.made_under = campaign.made_under.clone().for_type(kind).tightened(&fanfare.config, kind);
        campaign.status.authored_by(&fanfare.actor);
    }
    tx.set_type(id, &campaign.r#type, &campaign.made_under).await?;
    change.commit("edit").await
}

/// Changes what those who are still waiting will get. Each delivery keeps the version that it was sent.
pub async fn edit(
    fanfare: &Fanfare,
    id: CampaignId,
    revise: impl FnOnce(&mut Content),
) -> anyhow::Result<Report> {
    let Campaign { app, r#type, list_id, content: old, .. } = find(fanfare, id).await?;
    let mut content = old.clone();
    revise(&mut content);
    content.check(fanfare.config.app(Some(&app))?.1, fanfare.config.kind(&r#type)?, fanfare.store.now())?;
    // It may read the whole list, so it comes before the lock.
    let unfit = find_unfit(fanfare, &app, &r#type, list_id, &content).await?;

    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Draft, Scheduled, Running, Paused], "edited")?;
    let Locked { tx, campaign, .. } = &mut change.locked;
    if campaign.content != old {
        return Err(
            Refusal::Conflict("somebody else has just edited the campaign; look at it again".into()).into()
        );
    }
    if content != old {
        campaign.status.version += 1;
        campaign.status.authored_by(&fanfare.actor);
        tx.add_content(id, campaign.status.version, &content, &unfit).await?;
        campaign.content = content;
    }
    change.commit("edit").await
}

/// Pauses what is running, and whatever falls due, until [`resume_all`]. Returns what was running.
pub async fn pause_all(fanfare: &Fanfare) -> anyhow::Result<Vec<Report>> {
    set_all_paused(fanfare, true).await?;
    let mut paused = Vec::new();
    for campaign in fanfare.store.campaigns(Some(Running), None, usize::MAX).await? {
        let mut change = Change::begin(fanfare, campaign.id).await?;
        if change.status().state == Running {
            change.enter(Paused, ALL_PAUSED.to_owned());
            paused.push(change.commit("pause").await?);
        }
    }
    Ok(paused)
}

/// Resumes what [`pause_all`] stopped, and leaves alone what was paused for a reason of its own.
pub async fn resume_all(fanfare: &Fanfare) -> anyhow::Result<Vec<Report>> {
    set_all_paused(fanfare, false).await?;
    let mut resumed = Vec::new();
    for campaign in fanfare.store.campaigns(Some(Paused), None, usize::MAX).await? {
        let mut change = Change::begin(fanfare, campaign.id).await?;
        if change.status().reason.as_deref() == Some(ALL_PAUSED) {
            resumed.push(carry_on(change).await?);
        }
    }
    Ok(resumed)
}

async fn set_all_paused(fanfare: &Fanfare, paused: bool) -> anyhow::Result<()> {
    let mut tx = fanfare.store.begin().await?;
    let was_paused = tx.lock_all_paused().await?;
    tx.set_all_paused(paused).await?;
    let action = if paused { "campaign.pause_all" } else { "campaign.resume_all" };
    fanfare.audit(&mut tx, action, "everything", was_paused, paused).await?;
    Ok(tx.commit().await?)
}
