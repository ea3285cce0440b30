//! Reopens a campaign that has ended, for some of those whom it did not reach.
//!
//! Asking is one commit, which changes no recipient's outcome. The workers then [`resend`](super::resend).

use serde::Deserialize;

use super::{CampaignReport, Change, Seen, report::find};
use crate::{
    Fanfare, Refusal,
    model::{Campaign, Resend, State::*},
};

/// Whom to send to again. With neither choice, it is those who failed.
#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Retry {
    /// Add the unconfirmed, who may then get it twice
    pub unconfirmed: bool,
    /// Send a cancelled or expired campaign to those who were never sent it, instead of to the failed
    pub unsent: bool,
}

#[derive(Debug)]
pub struct Retried {
    pub report: CampaignReport,
    /// How many recipients it will be sent to.
    pub retried: i64,
    pub may_get_it_twice: i64,
}

pub async fn retry(fanfare: &Fanfare, seen: impl Into<Seen>, whom: Retry) -> anyhow::Result<Retried> {
    let Seen { id, revision } = seen.into();
    let old = find(fanfare, id).await?;
    let allowed: &[_] = if whom.unsent { &[Cancelled, Expired] } else { &[Done, Cancelled, Expired] };
    old.status.expect(allowed, "retried in that way")?;
    old.expect_rows()?;
    if fanfare.store.has_leased_batches(id).await? {
        let message =
            "the campaign's last sends are not accounted for yet; try again once a worker has done that";
        return Err(Refusal::Conflict(message.into()).into());
    }
    // It may read every delivery, so it comes before the lock.
    let resend = Resend::of(!whom.unsent, whom.unconfirmed);
    let resent = resend.count(&fanfare.store, id).await?;

    let mut change =
        Change::begin(fanfare, Seen { id, revision: revision.or(Some(old.status.revision)) }).await?;
    let campaign = &change.locked.campaign;
    campaign.expect_rows()?;
    let retried = resent.failed + resent.unconfirmed + if whom.unsent { campaign.counts.waiting } else { 0 };
    if retried == 0 {
        return Err(Refusal::Conflict(why_nobody(campaign, whom)).into());
    }
    change.locked.tx.delete_resends(id).await?;
    change.locked.tx.shelve_batches(id, !whom.unsent).await?;
    if !whom.unsent {
        // They are among the failed, and their next answers will tell.
        change.locked.tx.clear_suspects(id).await?;
    }
    let now = change.locked.now;
    let status = change.status();
    status.returns_to = (!whom.unsent).then_some(status.state);
    status.retrying = Some(retried);
    status.resend = resend;
    // Asking for a retry overrides an expiry that has passed.
    status.expires_at = status.expires_at.filter(|&expires_at| expires_at > now);
    status.send_at = status.send_at.map(|send_at| send_at.min(now));
    status.stalled_ms = 0;
    // It is sent at another time than the one that was approved.
    status.authored_by(&fanfare.actor);
    change.run().await?;
    Ok(Retried { report: change.commit("retry").await?, retried, may_get_it_twice: resent.unconfirmed })
}

fn why_nobody(Campaign { counts, .. }: &Campaign, whom: Retry) -> String {
    let asked_for =
        if whom.unsent { 0 } else { counts.failed } + i64::from(whom.unconfirmed) * counts.unconfirmed;
    let cause = match asked_for {
        0 if whom.unsent => "nobody was left unsent".into(),
        0 if whom.unconfirmed => "nobody failed or is unconfirmed".into(),
        0 => "nobody failed".into(),
        count => {
            format!("the devices of the {count} whom it did not reach have been retired or changed number")
        }
    };
    format!("there is nobody to retry: {cause}")
}
