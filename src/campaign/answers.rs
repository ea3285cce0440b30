//! Stores what providers' answers came to, with all that follows from them: the counts, the caps, and the
//! devices that are dead or suspected.

use std::{collections::BTreeMap, sync::Arc};

use super::Locked;
use crate::{
    Msisdn, Provider, Time,
    jobs::LeaseId,
    model::{
        DeadToken, Delivery, DeliveryState::*, RuleSet, Sending, merged, of_device, of_number,
        recipient_state,
    },
};

/// An outcome to store.
pub struct PendingOutcome {
    pub lease: LeaseId,
    pub is_resend: bool,
    pub delivery: Delivery,
    pub token: Token,
}

/// What an outcome says of its device's token.
pub enum Token {
    Good,
    Dead {
        since: Option<Time>,
    },
    /// It was called bad under the credentials that have this fingerprint.
    Suspect(Arc<str>),
}

impl Locked {
    /// `leases` are those that the worker still holds, and `is_repeat` says that the same outcomes may have
    /// been stored already. Returns the providers that this has held, and why.
    pub async fn record_answers(
        &mut self,
        answers: &[PendingOutcome],
        leases: &[LeaseId],
        rules: &RuleSet,
        is_repeat: bool,
    ) -> anyhow::Result<Vec<(Provider, String)>> {
        let id = self.campaign.id;
        // Under its lease, the first send to a number's only device is known to be waiting. The rest must be read.
        let is_unsure = |it: &&PendingOutcome| {
            is_repeat || it.is_resend || it.delivery.outcome.siblings > 1 || !leases.contains(&it.lease)
        };
        let unsure: Vec<_> = answers.iter().filter(is_unsure).map(|it| it.delivery.msisdn).collect();
        let old = self.tx.deliveries_to(id, &unsure).await?;

        let mut new = Vec::with_capacity(answers.len());
        let mut dead = Vec::new();
        let mut suspects = BTreeMap::<_, Vec<_>>::new();
        for answer in answers {
            let Some(delivery) = answer.to_store(&old, leases.contains(&answer.lease)) else { continue };
            match (&answer.token, answer.delivery.outcome.provider) {
                (Token::Dead { since }, _) => dead.extend(DeadToken::of(&answer.delivery, *since)),
                (Token::Suspect(fingerprint), Some(provider)) => {
                    suspects.entry((provider, fingerprint)).or_default().push(answer.delivery.clone());
                }
                _ => {}
            }
            new.push(delivery);
        }
        if answers.iter().any(|it| matches!(it.delivery.outcome.state, Accepted | Failed)) {
            self.note_sending().await?;
        }
        if !rules.caps.is_empty() {
            let in_vain = came_to_nothing(&old, &mut new).into_iter().map(|it| (it, Sending::Campaign(id)));
            self.tx.release_caps(&Vec::from_iter(in_vain)).await?;
        }
        self.record_outcomes(&old, new).await?;
        self.tx.retire_dead(&dead, Some(id), self.now).await?;

        let mut held = Vec::new();
        for ((provider, fingerprint), failed) in suspects {
            held.extend(
                self.add_suspects(provider, fingerprint, &failed).await?.map(|cause| (provider, cause)),
            );
        }
        Ok(held)
    }
}

impl PendingOutcome {
    /// The delivery as it is to be stored over the `old` ones, if at all.
    fn to_store(&self, old: &[Delivery], has_lease: bool) -> Option<Delivery> {
        let mut delivery = self.delivery.clone();
        if has_lease && !self.is_resend {
            return Some(delivery);
        }
        let recorded = &of_device(old, delivery.msisdn, delivery.device?)?.outcome;
        if !has_lease {
            // A late answer replaces only the `unconfirmed` that the takeover of its lease wrote.
            if recorded.state != Unconfirmed || recorded.lease != self.lease.attempt {
                return None;
            }
            // No batch holds it any more, so it cannot wait; as failed, it can be retried without risk.
            if delivery.outcome.state == Waiting {
                delivery.outcome.state = Failed;
            }
        }
        if self.is_resend {
            delivery.outcome = delivery.outcome.over(recorded);
        }
        Some(delivery)
    }
}

/// The numbers that have been given nothing and have nothing in flight, once `new` is stored over `old`.
fn came_to_nothing(old: &[Delivery], new: &mut [Delivery]) -> Vec<Msisdn> {
    new.sort_unstable_by_key(|delivery| delivery.msisdn);
    let has_nothing = |new: &&[Delivery]| {
        let all = || merged(of_number(old, new[0].msisdn), new);
        // Of several devices, one that is queued may be in flight.
        let is_alone = new[0].outcome.siblings == 1;
        match recipient_state(all()) {
            Accepted | Unconfirmed => false,
            Waiting => is_alone,
            Failed | Suppressed | NoDevice => is_alone || !all().any(|it| it.outcome.will_resend),
        }
    };
    new.chunk_by(|a, b| a.msisdn == b.msisdn).filter(has_nothing).map(|new| new[0].msisdn).collect()
}
