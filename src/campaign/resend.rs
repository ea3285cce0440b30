//! Sending again to deliveries that already have an outcome, because somebody asked for a retry.
//!
//! A delivery keeps that outcome until a new one comes. So a retry that is cancelled, expires or is cut
//! short by a crash leaves nothing to undo, and nobody who may have the message is shown as never sent it.

use std::collections::BTreeMap;

use super::{
    CampaignId, Counts, Fate, Locked,
    delivery::{Delivery, Outcome, of_number, recipient_state},
    share::{Entry, Share},
};
use crate::{Msisdn, Store, device::DeviceId};

/// Small enough for one transaction to hold SQLite only briefly.
const PAGE: usize = 1000;

/// Whom a retry sends to again.
#[derive(Clone, Copy, Debug, Default, PartialEq, sqlx::FromRow)]
pub struct Resend {
    #[sqlx(rename = "resends_failed")]
    pub failed: bool,
    #[sqlx(rename = "resends_unconfirmed")]
    pub unconfirmed: bool,
    /// The last number that has been put into shares, until all have.
    #[sqlx(rename = "resends_from")]
    pub from: Option<Msisdn>,
}

/// Some of a campaign's deliveries, in key order.
struct Page {
    /// All those of the page's numbers.
    recorded: Vec<Delivery>,
    to_resend: Vec<Delivery>,
}

impl Resend {
    pub(super) fn of(failed: bool, unconfirmed: bool) -> Self {
        Self { failed, unconfirmed, from: (failed || unconfirmed).then_some(Msisdn(0)) }
    }

    /// The recipients whom it would send to, by their present state.
    pub(super) async fn count(mut self, store: &Store, id: CampaignId) -> anyhow::Result<Counts> {
        let mut counts = Counts::default();
        while let Some(from) = self.from {
            let devices = store.active_devices_in(id, &self.states(), from, PAGE).await?;
            let page = self.choose(store.deliveries_to(id, &numbers(&devices)).await?, &devices);
            for chosen in page.to_resend.chunk_by(|a, b| a.msisdn == b.msisdn) {
                *counts.of(recipient_state(of_number(&page.recorded, chosen[0].msisdn))) += 1;
            }
            self.from = devices.last().map(|&(msisdn, _)| msisdn);
        }
        Ok(counts)
    }

    /// Puts the next page into shares, unless another worker has. Nothing is sent until the last page is in,
    /// or this would meet the retry's own failures and queue them again.
    pub async fn queue_page(self, store: &Store, id: CampaignId, revision: i64) -> anyhow::Result<()> {
        let Some(from) = self.from else { return Ok(()) };
        let devices = store.active_devices_in(id, &self.states(), from, PAGE).await?;
        let mut locked = Locked::new(store, id).await?;
        let status = &mut locked.campaign.status;
        if status.revision != revision || status.resend != self {
            return Ok(());
        }
        status.resend.from = devices.last().map(|&(msisdn, _)| msisdn);
        let page = self.choose(locked.tx.deliveries_to(id, &numbers(&devices)).await?, &devices);
        locked.requeue(&page.recorded, page.to_resend, true).await?;
        locked.commit().await
    }

    fn states(self) -> Vec<Fate> {
        let states = [(Fate::Failed, self.failed), (Fate::Unconfirmed, self.unconfirmed)];
        states.into_iter().filter_map(|(state, is_wanted)| is_wanted.then_some(state)).collect()
    }

    /// `devices` are the active ones whose delivery was in one of the states.
    fn choose(self, recorded: Vec<Delivery>, devices: &[(Msisdn, DeviceId)]) -> Page {
        let states = self.states();
        let to_resend = recorded
            .chunk_by(|a, b| a.msisdn == b.msisdn)
            .filter(|recipient| states.contains(&recipient_state(*recipient)))
            .flatten()
            .filter(|old| states.contains(&old.outcome.state))
            .filter(|old| devices.binary_search(&(old.msisdn, old.device)).is_ok())
            .cloned()
            .collect();
        Page { recorded, to_resend }
    }
}

fn numbers(devices: &[(Msisdn, DeviceId)]) -> Vec<Msisdn> {
    devices.iter().map(|&(msisdn, _)| msisdn).collect()
}

impl Locked {
    /// Puts `ended` deliveries into new shares: as resends, or else as waiting. No leased share may hold them.
    pub(super) async fn requeue(
        &mut self,
        recorded: &[Delivery],
        mut ended: Vec<Delivery>,
        is_resend: bool,
    ) -> anyhow::Result<()> {
        let mut by_provider = BTreeMap::<_, Vec<_>>::new();
        for delivery in &mut ended {
            let outcome = &mut delivery.outcome;
            // Leases are numbered within a share, so the old number could pass for an answer in the new one.
            (outcome.lease, outcome.failed_once) = (0, false);
            outcome.will_resend = is_resend;
            if !is_resend {
                outcome.state = Fate::Waiting;
            }
            if let Some(provider) = outcome.provider {
                by_provider.entry(provider).or_default().push(Entry::resuming(delivery));
            }
        }
        for (provider, entries) in by_provider {
            self.add_share(&Share { is_resend, ..Share::new(self.campaign.id, provider, entries) }).await?;
        }
        self.record(recorded, ended).await
    }
}

impl Outcome {
    /// What to store for a resend that came to this, over the `earlier` outcome.
    pub fn over(self, earlier: &Self) -> Self {
        let will_resend = self.state == Fate::Waiting;
        // A failure now does not show that the earlier request failed.
        let may_have_it = earlier.state == Fate::Unconfirmed && self.state > Fate::Unconfirmed;
        if !will_resend && !may_have_it {
            return self;
        }
        Self {
            attempts: self.attempts,
            failed_once: self.failed_once,
            lease: self.lease,
            will_resend,
            ..earlier.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Time, campaign::Fate::*};

    #[test]
    fn a_resend_never_hides_that_the_message_may_have_arrived() {
        for (earlier, resent, stored) in [
            (Unconfirmed, Accepted, Accepted),
            (Unconfirmed, Waiting, Unconfirmed),
            (Unconfirmed, Failed, Unconfirmed),
            (Unconfirmed, Suppressed, Unconfirmed),
            (Failed, Waiting, Failed),
            (Failed, Unconfirmed, Unconfirmed),
            (Failed, Suppressed, Suppressed),
        ] {
            let [earlier, new] = [earlier, resent].map(|state| Outcome::new(state, None, 1, Time(0)));
            let outcome = new.over(&earlier);
            assert_eq!((outcome.state, outcome.will_resend), (stored, resent == Waiting));
        }
    }
}
