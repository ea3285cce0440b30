//! Reopens a campaign that has ended, for some of those whom it did not reach.

use std::{collections::BTreeMap, time::Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tracing::warn;

use super::{
    CampaignId, Change, Fate, Locked, Report,
    State::*,
    delivery::{Delivery, Outcome, recipient_state},
    share::{Entry, Share},
};
use crate::{Fanfare, Msisdn, Refusal};

/// Small enough for one transaction to hold SQLite only briefly.
const PAGE: usize = 1000;

/// Whom to send to again. With neither choice, it is those who failed.
#[derive(Clone, Copy, Debug, Default, Deserialize, clap::Args, utoipa::ToSchema)]
#[serde(default)]
#[group(skip)]
pub struct Retry {
    /// Add the unconfirmed, who may then get it twice
    #[arg(long)]
    pub unconfirmed: bool,
    /// Send a cancelled or expired campaign to those who were never sent it, instead of to the failed
    #[arg(long)]
    pub unsent: bool,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Retried {
    #[serde(flatten)]
    pub report: Report,
    /// How many recipients it will be sent to.
    pub retried: i64,
    pub may_get_it_twice: i64,
}

/// On millions it takes a while, and it goes on if the caller hangs up meanwhile.
pub async fn retry(fanfare: &Fanfare, id: CampaignId, whom: Retry) -> anyhow::Result<Retried> {
    let (fanfare, (reply, prepared)) = (fanfare.clone(), oneshot::channel());
    tokio::spawn(async move {
        if let Err(Err(error)) = reply.send(prepare(&fanfare, id, whom).await) {
            warn!(campaign = id, "a retry could not be prepared: {error:#}");
        }
    });
    prepared.await?
}

async fn prepare(fanfare: &Fanfare, id: CampaignId, whom: Retry) -> anyhow::Result<Retried> {
    let mut change = Change::begin(fanfare, id).await?;
    let allowed: &[_] = if whom.unsent { &[Cancelled, Expired] } else { &[Done, Cancelled, Expired] };
    change.status().expect(allowed, "retried in that way")?;
    change.locked.campaign.expect_rows()?;
    if change.locked.tx.has_leased_shares(id).await? {
        let message =
            "the campaign's last sends are not accounted for yet; try again once a worker has done that";
        return Err(Refusal::Conflict(message.into()).into());
    }
    change.locked.tx.shelve_shares(id, !whom.unsent).await?;
    let (status, before) = (change.locked.campaign.status.clone(), change.locked.campaign.counts);
    change.status().returns_to = (status.state != Done && !whom.unsent).then_some(status.state);
    // Asking for a retry overrides an expiry that has passed.
    change.status().expires_at = status.expires_at.filter(|&expires_at| expires_at > fanfare.store.now());
    change.status().stalled_ms = 0;
    // It is sent at another time than the one that was approved.
    change.status().authored_by(&fanfare.actor);
    // If this process dies, the campaign is left in a state that `resume` can finish.
    change.enter(Paused, "a retry is being prepared".to_owned());
    let revision = change.commit("retry").await?.campaign.status.revision;

    let states = [(Fate::Failed, !whom.unsent), (Fate::Unconfirmed, whom.unconfirmed)];
    let states: Vec<_> = states.into_iter().filter_map(|(state, wanted)| wanted.then_some(state)).collect();
    if !states.is_empty() {
        reopen(fanfare, id, &states, revision).await?;
    }

    let mut change = Change::begin(fanfare, id).await?;
    let after = change.locked.campaign.counts;
    if change.status().revision == revision {
        change.run().await?;
    }
    Ok(Retried {
        report: change.commit("resume").await?,
        retried: after.waiting - if whom.unsent { 0 } else { before.waiting },
        may_get_it_twice: before.unconfirmed - after.unconfirmed,
    })
}

/// Puts the recipients who are in one of `states` back into shares.
async fn reopen(fanfare: &Fanfare, id: CampaignId, states: &[Fate], revision: i64) -> anyhow::Result<()> {
    let mut after = Msisdn(0);
    loop {
        let devices = fanfare.store.active_devices_in(id, states, after, PAGE).await?;
        let Some(&(last, _)) = devices.last() else { return Ok(()) };
        let numbers: Vec<_> = devices.iter().map(|&(msisdn, _)| msisdn).collect();
        after = last;

        let began = Instant::now();
        let mut locked = Locked::new(&fanfare.store, id).await?;
        if locked.campaign.status.revision != revision {
            return Err(Refusal::Conflict(
                "somebody changed the campaign while the retry was being prepared".into(),
            )
            .into());
        }
        let old = locked.tx.deliveries_to(id, &numbers).await?;
        let reopened: Vec<_> = old
            .chunk_by(|a, b| a.msisdn == b.msisdn)
            .filter(|recipient| states.contains(&recipient_state(*recipient)))
            .flatten()
            .filter(|old| {
                states.contains(&old.outcome.state)
                    && devices.binary_search(&(old.msisdn, old.device)).is_ok()
            })
            .map(|old| Delivery {
                outcome: Outcome {
                    state: Fate::Waiting,
                    failed_once: false,
                    lease: 0,
                    ..old.outcome.clone()
                },
                ..*old
            })
            .collect();

        let mut by_provider = BTreeMap::<_, Vec<_>>::new();
        for delivery in &reopened {
            if let Some(provider) = delivery.outcome.provider {
                by_provider.entry(provider).or_default().push(Entry::resuming(delivery));
            }
        }
        for (provider, entries) in by_provider {
            locked.add_share(&Share::new(id, provider, entries, locked.now)).await?;
        }
        locked.record(&old, reopened).await?;
        locked.commit().await?;
        fanfare.store.bulk_pause(began.elapsed()).await?;
    }
}
