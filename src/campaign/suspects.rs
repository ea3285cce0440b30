//! Devices whose token a provider called bad, in words that a wrong set-up or payload draws too.
//!
//! Their deliveries fail at once, but the devices are retired only when the campaign has been through its
//! list. If there are too many before that, the provider is held. Any hold spares its suspects: none is
//! retired, and their deliveries wait again.

use std::collections::BTreeMap;

use super::Locked;
use crate::{
    Provider, Store,
    model::{
        CampaignId, DeadToken, Delivery,
        DeliveryState::{Failed, Unconfirmed},
        DeviceId, Hold, of_device,
    },
};

/// A real list has a few bad tokens, and a small list may have a large part of them.
const ALWAYS_ALLOWED: i64 = 100;
const PAGE: usize = 1000;

fn is_over_ceiling(suspects: i64, devices: i64) -> bool {
    suspects > ALWAYS_ALLOWED.max(devices / 10)
}

impl Locked {
    /// Takes note of one provider's deliveries that have just been refused. If that makes too many,
    /// it holds the provider and returns why.
    pub async fn add_suspects(
        &mut self,
        provider: Provider,
        fingerprint: &str,
        failed: &[Delivery],
    ) -> anyhow::Result<Option<String>> {
        let id = self.campaign.id;
        let mut by_reason = BTreeMap::<_, Vec<DeviceId>>::new();
        for Delivery { device, outcome, .. } in failed {
            by_reason.entry(outcome.reason.as_deref().unwrap_or_default()).or_default().extend(*device);
        }
        for (reason, devices) in &by_reason {
            self.tx.add_suspects(id, provider, reason, devices).await?;
        }
        let (suspects, devices) = self.tx.count_suspects(id, provider).await?;
        let devices = devices.min(self.campaign.status.resending().unwrap_or(devices));
        let Some(last) = failed.last().filter(|_| is_over_ceiling(suspects, devices)) else {
            return Ok(None);
        };
        let reason = format!(
            "it refused {suspects} devices, which is over a tenth so far. They count as waiting, and none of them is \
             retired. The last refusal was {}",
            last.outcome.reason.as_deref().unwrap_or_default()
        );
        let reason = Hold::of_set_up(&reason);
        self.tx.add_hold(id, provider, &reason, Some((fingerprint, last.outcome.version))).await?;
        Ok(Some(reason))
    }
}

/// Retires some suspects, or queues them again if they were spared. Call it only when nothing is in flight and
/// nothing more can be sent. Returns whether there were any.
pub async fn settle(store: &Store, id: CampaignId, revision: i64) -> anyhow::Result<bool> {
    let mut locked = Locked::new(store, id).await?;
    if locked.campaign.status.revision != revision {
        return Ok(false);
    }
    let suspects = locked.tx.take_suspects(id, PAGE).await?;
    let numbers: Vec<_> = suspects.iter().filter_map(|suspect| suspect.msisdn).collect();
    let recorded = locked.tx.deliveries_to(id, &numbers).await?;
    let mut spared = Vec::new();
    let mut dead = Vec::new();
    for suspect in &suspects {
        let delivery = suspect.msisdn.and_then(|msisdn| of_device(&recorded, msisdn, suspect.device));
        match delivery.map(|delivery| (delivery, delivery.outcome.state)) {
            // A resend that is refused leaves an unconfirmed delivery so.
            Some((delivery, Failed | Unconfirmed)) if suspect.is_spared => spared.push(delivery.clone()),
            Some((delivery, Failed)) => dead.extend(DeadToken::of(delivery, None)),
            _ => {}
        }
    }
    locked.tx.retire_dead(&dead, Some(id), locked.now).await?;
    if !spared.is_empty() {
        // Another worker may have just read that nothing is left. This makes it read again.
        locked.campaign.status.revision += 1;
    }
    let is_retry = locked.campaign.status.returns_to.is_some();
    let (resends, first_sends) =
        spared.into_iter().partition(|it| is_retry || it.outcome.state == Unconfirmed);
    locked.requeue(&recorded, resends, true).await?;
    // The first may have changed a sibling's row, and the counts go by what is recorded.
    let recorded = locked.tx.deliveries_to(id, &numbers).await?;
    locked.requeue(&recorded, first_sends, false).await?;
    if suspects.len() < PAGE {
        locked.tx.clear_suspects(id).await?;
    }
    locked.commit().await?;
    Ok(!suspects.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceiling_is_a_tenth_and_at_least_a_hundred() {
        assert!(!is_over_ceiling(100, 100) && is_over_ceiling(101, 101));
        assert!(!is_over_ceiling(500, 5000) && is_over_ceiling(501, 5000));
    }
}
