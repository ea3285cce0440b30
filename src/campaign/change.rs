//! Everything that changes a campaign or its deliveries locks the campaign's row first, and so sees the
//! state that it changes.

use serde_json::{Map, Value};

use super::{CampaignReport, Seen, show, view::Fields};
use crate::{
    Fanfare, Refusal, Store, Time,
    model::{
        Campaign, CampaignId, Reason, Remedy,
        State::{self, *},
        Status,
    },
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
    pub async fn begin(fanfare: &'a Fanfare, seen: impl Into<Seen>) -> anyhow::Result<Self> {
        let seen = seen.into();
        let mut tx = fanfare.store.begin().await?;
        // Locked first, so that no campaign can start behind the back of `pause_all`.
        let all_paused = tx.lock_all_paused().await?;
        let locked = Locked::within(tx, &fanfare.store, seen.id).await?;
        if seen.revision.is_some_and(|revision| revision != locked.campaign.status.revision) {
            drop(locked);
            return Err(seen.refusal(fanfare).await?.into());
        }
        Ok(Self { before: locked.campaign.clone(), locked, fanfare, all_paused })
    }

    pub fn status(&mut self) -> &mut Status {
        &mut self.locked.campaign.status
    }

    pub fn enter(&mut self, state: State, reason: impl Into<Option<Reason>>) {
        let now = self.locked.now;
        self.status().enter(state, reason.into(), now);
    }

    pub fn end(&mut self, state: State, reason: impl Into<Option<Reason>>) {
        let now = self.locked.now;
        self.status().end(state, reason.into(), now);
    }

    /// Lets workers send, or while everything is paused, lets them once that is lifted.
    pub async fn run(&mut self) -> anyhow::Result<()> {
        self.locked.tx.lift_holds(self.before.id).await?;
        if self.all_paused {
            self.enter(Paused, Reason::AllPaused);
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

    pub async fn commit(mut self, action: &str) -> anyhow::Result<CampaignReport> {
        self.status().revision += 1;
        let id = self.before.id;
        let fields = |campaign| serde_json::to_value(Fields::new(campaign, Remedy::plainly));
        let (old, mut new) = difference(fields(&self.before)?, fields(&self.locked.campaign)?);
        if self.status().waits_for_resume_all() {
            new.insert("everything_paused_by".into(), self.locked.tx.all_paused_by().await?.into());
        }
        let action = format!("campaign.{action}");
        let subject = format!("campaign {id}");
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
