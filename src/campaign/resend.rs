//! Sending again to deliveries that already have an outcome, because somebody asked for a retry.
//!
//! A delivery keeps that outcome until a new one comes. So a retry that is cancelled, expires or is cut
//! short by a crash leaves nothing to undo, and nobody who may have the message is shown as never sent it.

use std::collections::{BTreeMap, HashSet};

use super::Locked;
use crate::{
    Msisdn, Store,
    model::{
        Batch, CampaignId, Counts, Delivery, DeliveryState, DeviceId, Outcome, PendingDelivery, Resend,
        of_number, recipient_state,
    },
};

/// Small enough for one transaction to hold SQLite only briefly.
const PAGE: usize = 1000;

/// Some of a campaign's deliveries, in key order.
struct Page {
    /// All those of the page's numbers.
    recorded: Vec<Delivery>,
    to_resend: Vec<Delivery>,
}

impl Resend {
    pub(super) fn of(failed: bool, unconfirmed: bool) -> Self {
        Self { failed, unconfirmed, from: (failed || unconfirmed).then_some(Msisdn::BEFORE_ALL) }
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

    /// Puts the next page into batches, unless another worker has. Nothing is sent until the last page is in,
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

    /// Those of the `recorded` numbers that it would send to, where `devices` are their active ones.
    pub(super) fn numbers_among(
        self,
        recorded: Vec<Delivery>,
        devices: &[(Msisdn, DeviceId)],
    ) -> HashSet<Msisdn> {
        self.choose(recorded, devices).to_resend.iter().map(|delivery| delivery.msisdn).collect()
    }

    fn states(self) -> Vec<DeliveryState> {
        let states = [(DeliveryState::Failed, self.failed), (DeliveryState::Unconfirmed, self.unconfirmed)];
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
            .filter(|old| {
                old.device.is_some_and(|device| devices.binary_search(&(old.msisdn, device)).is_ok())
            })
            .cloned()
            .collect();
        Page { recorded, to_resend }
    }
}

fn numbers(devices: &[(Msisdn, DeviceId)]) -> Vec<Msisdn> {
    devices.iter().map(|&(msisdn, _)| msisdn).collect()
}

impl Locked {
    /// Puts `ended` deliveries into new batches: as resends, or else as waiting. No leased batch may hold them.
    pub(super) async fn requeue(
        &mut self,
        recorded: &[Delivery],
        mut ended: Vec<Delivery>,
        is_resend: bool,
    ) -> anyhow::Result<()> {
        let mut by_provider = BTreeMap::<_, Vec<PendingDelivery>>::new();
        for delivery in &mut ended {
            let outcome = &mut delivery.outcome;
            // Leases are numbered within a batch, so the old number could pass for an answer in the new one.
            outcome.lease = 0;
            outcome.failed_once = false;
            outcome.will_resend = is_resend;
            if !is_resend {
                outcome.state = DeliveryState::Waiting;
            }
            if let Some(provider) = outcome.provider {
                by_provider.entry(provider).or_default().extend(PendingDelivery::resuming(delivery));
            }
        }
        for (provider, entries) in by_provider {
            self.add_batch(&Batch { is_resend, ..Batch::new(self.campaign.id, provider, entries) }).await?;
        }
        self.record_outcomes(recorded, ended).await
    }
}

impl Outcome {
    /// What to store for a resend that came to this, over the `earlier` outcome.
    pub fn over(self, earlier: &Self) -> Self {
        let will_resend = self.state == DeliveryState::Waiting;
        // A failure now does not show that the earlier request failed.
        let may_have_it =
            earlier.state == DeliveryState::Unconfirmed && self.state > DeliveryState::Unconfirmed;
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
    use crate::{Time, model::DeliveryState::*};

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
