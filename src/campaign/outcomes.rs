//! The only way in which deliveries are written, so that the counts change in the same transaction and
//! always add up to the total.

use std::collections::BTreeMap;

use super::Locked;
use crate::model::{Counts, Delivery, DeliveryState, Tally, merged, of_device, of_number, recipient_state};

impl Locked {
    /// Writes the `new` deliveries, each device at most once.
    ///
    /// `old` holds, in key order, what is recorded for the same numbers. It may leave out a number whose
    /// only delivery is waiting, which spares the usual send a read.
    pub async fn record_outcomes(&mut self, old: &[Delivery], mut new: Vec<Delivery>) -> anyhow::Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        new.sort_unstable_by_key(|delivery| delivery.msisdn);
        let counts = count_changes(old, &new);
        let tallies = tally_changes(old, &new);
        // Stable, so that each statement still inserts in key order.
        new.sort_by(|a, b| a.outcome.likeness().cmp(&b.outcome.likeness()));
        for alike in new.chunk_by(|a, b| a.outcome.likeness() == b.outcome.likeness()) {
            self.tx.save_deliveries(self.campaign.id, alike).await?;
        }
        self.campaign.counts = self.tx.add_counts(self.campaign.id, counts).await?;
        Ok(self.tx.add_tallies(self.campaign.id, &tallies).await?)
    }
}

/// The change in the tallies when these deliveries are deleted.
pub fn tallies_without(deleted: &[Delivery]) -> Vec<Tally> {
    let negate = |tally: Tally| Tally { deliveries: -tally.deliveries, ..tally };
    tally_changes(&[], deleted).into_iter().map(negate).collect()
}

fn count_changes(old: &[Delivery], new: &[Delivery]) -> Counts {
    let mut counts = Counts::default();
    for new in new.chunk_by(|a, b| a.msisdn == b.msisdn) {
        let old = of_number(old, new[0].msisdn);
        *counts.of(recipient_state(old)) -= 1;
        *counts.of(recipient_state(merged(old, new))) += 1;
    }
    counts
}

fn tally_changes(old: &[Delivery], new: &[Delivery]) -> Vec<Tally> {
    let replaced = new.iter().filter_map(|new| of_device(old, new.msisdn, new.device?));
    let mut changes = BTreeMap::<_, i64>::new();
    for (Delivery { outcome, .. }, change) in
        replaced.map(|old| (old, -1)).chain(new.iter().map(|new| (new, 1)))
    {
        if outcome.state != DeliveryState::Waiting {
            *changes.entry((outcome.provider, outcome.state, outcome.reason.as_deref())).or_default() +=
                change;
        }
    }
    changes
        .into_iter()
        .map(|((provider, state, reason), deliveries)| Tally {
            provider,
            state,
            reason: reason.map(Into::into),
            deliveries,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use strum::VariantArray;

    use super::*;
    use crate::{
        Msisdn, Time,
        model::{DeviceId, Outcome},
    };

    /// Number `n` has `n` devices.
    fn delivery() -> impl Strategy<Value = Delivery> {
        (1..=3u16, 0..3u16, prop::sample::select(DeliveryState::VARIANTS)).prop_map(
            |(siblings, device, state)| Delivery {
                msisdn: Msisdn(siblings.into()),
                device: Some(DeviceId((device % siblings).into())),
                outcome: Outcome {
                    at: Time(0),
                    state,
                    provider: None,
                    siblings,
                    attempts: 1,
                    failed_once: false,
                    will_resend: false,
                    lease: 1,
                    version: 1,
                    reason: None,
                    request_id: None,
                },
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn running_counts_equal_a_recount(batches in prop::collection::vec(prop::collection::vec(delivery(), 0..6), 0..8)) {
            let keyed = |batch: Vec<Delivery>| batch.into_iter().map(|d| ((d.msisdn, d.device), d));
            let mut table = BTreeMap::new();
            let mut counts = Counts { waiting: 3, ..Counts::default() };
            for batch in batches {
                let old: Vec<_> = table.values().cloned().collect();
                let new: Vec<_> = BTreeMap::from_iter(keyed(batch)).into_values().collect();
                for (state, change) in count_changes(&old, &new).by_state() {
                    *counts.of(state) += change;
                }
                table.extend(keyed(new));
            }
            let mut recount = Counts::default();
            for number in 1..=3 {
                *recount.of(recipient_state(table.values().filter(|d| d.msisdn == Msisdn(number)))) += 1;
            }
            prop_assert_eq!(counts, recount);
        }
    }
}
