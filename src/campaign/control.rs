//! The changes that people make to a campaign.

use super::{CampaignReport, Change, Locked, Seen, Speed, languages, report::find};
use crate::{
    Fanfare,
    audience::list,
    model::{CampaignId, Content, Reason, State::*},
    store::Topic,
};

pub async fn pause(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<CampaignReport> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Scheduled, Running, Paused], "paused")?;
    change.enter(Paused, Reason::PausedBy(fanfare.actor.to_string()));
    change.commit("pause").await
}

/// `accept_refusals` says that the refusals which hold a provider are the devices' own. They then fail their
/// devices, and retire those whose token is called bad, while the credentials and the text stay the same.
pub async fn resume(
    fanfare: &Fanfare,
    seen: impl Into<Seen>,
    accept_refusals: bool,
) -> anyhow::Result<CampaignReport> {
    let mut change = Change::begin(fanfare, seen).await?;
    // A running campaign may have a provider that is held.
    change.status().expect(&[Paused, Running], "resumed")?;
    if accept_refusals {
        change.locked.tx.waive_refusals(change.locked.campaign.id).await?;
    }
    carry_on(change).await
}

async fn carry_on(mut change: Change<'_>) -> anyhow::Result<CampaignReport> {
    let now = change.locked.now;
    change.status().drop_stale_approval(now);
    if change.status().started_at.is_none() && change.status().send_at.is_some_and(|send_at| send_at > now) {
        change.enter(Scheduled, None);
    } else {
        change.run().await?;
    }
    change.commit("resume").await
}

pub async fn cancel(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<CampaignReport> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Draft, Scheduled, Running, Paused], "cancelled")?;
    change.end(Cancelled, Reason::CancelledBy(fanfare.actor.to_string()));
    change.commit("cancel").await
}

/// Sets the campaign's own limit, or removes it.
pub async fn set_rate(fanfare: &Fanfare, id: CampaignId, speed: Speed) -> anyhow::Result<CampaignReport> {
    let rate = speed.count_out(fanfare, id, None).await?;
    let mut change = Change::begin(fanfare, id).await?;
    change.status().rate = rate;
    change.commit("rate").await
}

/// Changes what those who are still waiting will get, whole or not at all. Each delivery keeps the version
/// that it was sent. Only a campaign that has not started can be given another type.
pub async fn edit(
    fanfare: &Fanfare,
    seen: impl Into<Seen>,
    r#type: Option<&str>,
    revise: impl FnOnce(&mut Content),
) -> anyhow::Result<CampaignReport> {
    let seen = seen.into();
    let old = find(fanfare, seen.id).await?;
    if seen.revision.is_some_and(|revision| revision != old.status.revision) {
        return Err(seen.refusal(fanfare).await?.into());
    }
    let mut content = old.content.clone();
    revise(&mut content);
    let new_type = r#type.map_or(old.r#type.clone(), str::to_lowercase);
    let kind = fanfare.config.kind(&new_type)?;
    content.check(fanfare.config.app(Some(&old.app))?.1, kind, fanfare.store.now())?;
    let mut is_personal = false;
    if content != old.content {
        // It may read the list, so it comes before the lock.
        let list = list::find(fanfare, old.list_id).await?;
        let compiled = content.check_columns(&list.summary.columns)?;
        languages::expect_chosen(fanfare, &list, &content, &compiled, Some(&old.content)).await?;
        is_personal = compiled.is_personal();
    }

    let mut change = Change::begin(fanfare, seen).await?;
    change.status().expect(&[Draft, Scheduled, Running, Paused], "edited")?;
    if r#type.is_some() {
        change.status().expect(&[Draft, Scheduled], "given another type")?;
    }
    let Locked { tx, campaign, .. } = &mut change.locked;
    if campaign.content != old.content || campaign.r#type != old.r#type {
        drop(change);
        return Err(Seen { revision: Some(old.status.revision), ..seen }.refusal(fanfare).await?.into());
    }
    if content != old.content {
        campaign.status.version += 1;
        campaign.status.authored_by(&fanfare.actor);
        tx.add_content(seen.id, campaign.status.version, &content, is_personal).await?;
        campaign.content = content;
    }
    if new_type != old.r#type {
        campaign.r#type = new_type;
        campaign.made_under = fanfare.config.tighten(kind.part_of(campaign.made_under.clone()), kind);
        campaign.status.authored_by(&fanfare.actor);
        tx.set_type(seen.id, &campaign.r#type, &campaign.made_under).await?;
    }
    change.commit("edit").await
}

/// Pauses what is running, whatever falls due and promotional single messages, until [`resume_all`].
/// Returns the campaigns that were running.
pub async fn pause_all(fanfare: &Fanfare) -> anyhow::Result<Vec<CampaignReport>> {
    set_all_paused(fanfare, true).await?;
    let mut paused = Vec::new();
    for campaign in fanfare.store.campaigns(Some(Running), None, usize::MAX).await? {
        let mut change = Change::begin(fanfare, campaign.id).await?;
        if change.status().state == Running {
            change.enter(Paused, Reason::AllPaused);
            paused.push(change.commit("pause").await?);
        }
    }
    Ok(paused)
}

/// Resumes what [`pause_all`] stopped, and leaves alone what was paused for a reason of its own.
pub async fn resume_all(fanfare: &Fanfare) -> anyhow::Result<Vec<CampaignReport>> {
    set_all_paused(fanfare, false).await?;
    let mut resumed = Vec::new();
    for campaign in fanfare.store.campaigns(Some(Paused), None, usize::MAX).await? {
        let mut change = Change::begin(fanfare, campaign.id).await?;
        if change.status().waits_for_resume_all() {
            resumed.push(carry_on(change).await?);
        }
    }
    Ok(resumed)
}

async fn set_all_paused(fanfare: &Fanfare, paused: bool) -> anyhow::Result<()> {
    let mut tx = fanfare.store.begin().await?;
    let was_paused = tx.lock_all_paused().await?;
    tx.set_all_paused(paused.then_some(&*fanfare.actor)).await?;
    let action = if paused { "campaign.pause_all" } else { "campaign.resume_all" };
    fanfare.audit(&mut tx, action, "everything", was_paused, paused).await?;
    tx.commit().await?;
    fanfare.store.wake(Topic::Messages).await;
    Ok(())
}
