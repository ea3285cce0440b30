//! One campaign's message to one device, and what a number's deliveries add up to.

use std::sync::Arc;

use serde::Serialize;

use crate::{Msisdn, Provider, Time, device::DeviceId, store::text_column};

/// The state of a delivery or a recipient. A recipient takes the first that any of its deliveries has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[derive(strum::AsRefStr, strum::Display, strum::EnumString, strum::VariantArray, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fate {
    Accepted,
    Waiting,
    Unconfirmed,
    Failed,
    Suppressed,
    NoDevice,
}
text_column!(Fate);

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub msisdn: Msisdn,
    pub device: DeviceId,
    pub outcome: Outcome,
}

/// Where a delivery stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub at: Time,
    pub state: Fate,
    pub provider: Option<Provider>,
    /// How many deliveries the recipient has, this one included.
    pub siblings: u16,
    pub attempts: u16,
    pub failed_once: bool,
    /// It is a resend, and its share still holds it.
    pub will_resend: bool,
    /// The attempt of the share's job under which it came about.
    pub lease: i64,
    pub version: i64,
    pub reason: Option<Arc<str>>,
    pub request_id: Option<Arc<str>>,
}

impl Outcome {
    /// All but the request's id. Deliveries that were sent together are mostly alike, and one statement
    /// stores them.
    pub fn likeness(&self) -> impl Ord {
        let Self {
            at,
            state,
            provider,
            siblings,
            attempts,
            failed_once,
            will_resend,
            lease,
            version,
            reason,
            request_id: _,
        } = self;
        (at, state, provider, siblings, attempts, failed_once, will_resend, lease, version, reason)
    }

    /// Whether its share still holds the delivery.
    pub fn is_queued(&self) -> bool {
        self.state == Fate::Waiting || self.will_resend
    }
}

/// A provider's word that a device's token is dead.
pub struct DeadToken {
    pub device: DeviceId,
    pub provider: Option<Provider>,
    pub cause: Option<Arc<str>>,
    /// A registration after this time outranks it.
    pub since: Time,
}

impl DeadToken {
    /// Without the provider's own `since`, the token was dead when the request was written.
    pub fn of(Delivery { device, outcome, .. }: &Delivery, since: Option<Time>) -> Self {
        let since = since.unwrap_or(outcome.at);
        Self { device: *device, provider: outcome.provider, cause: outcome.reason.clone(), since }
    }
}

/// Recipients by state, or a change in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Counts {
    pub waiting: i64,
    pub accepted: i64,
    pub failed: i64,
    pub unconfirmed: i64,
    pub no_device: i64,
    pub suppressed: i64,
}

impl Counts {
    pub fn of(&mut self, state: Fate) -> &mut i64 {
        match state {
            Fate::Waiting => &mut self.waiting,
            Fate::Accepted => &mut self.accepted,
            Fate::Failed => &mut self.failed,
            Fate::Unconfirmed => &mut self.unconfirmed,
            Fate::NoDevice => &mut self.no_device,
            Fate::Suppressed => &mut self.suppressed,
        }
    }

    pub fn by_state(mut self) -> impl Iterator<Item = (Fate, i64)> {
        <Fate as strum::VariantArray>::VARIANTS.iter().map(move |&state| (state, *self.of(state)))
    }
}

/// The state of the recipient whose recorded deliveries these are. One with no row yet is waiting.
pub fn recipient_state<'a>(deliveries: impl IntoIterator<Item = &'a Delivery>) -> Fate {
    let (mut state, mut recorded, mut siblings) = (Fate::NoDevice, 0, 1);
    for Delivery { outcome, .. } in deliveries {
        (state, recorded, siblings) = (state.min(outcome.state), recorded + 1, outcome.siblings);
    }
    if recorded < siblings { state.min(Fate::Waiting) } else { state }
}

/// One number's deliveries, once the `new` ones are stored over the `old`.
pub fn merged<'a>(old: &'a [Delivery], new: &'a [Delivery]) -> impl Iterator<Item = &'a Delivery> {
    old.iter().filter(|old| new.iter().all(|new| new.device != old.device)).chain(new)
}

/// One number's part of deliveries that are in key order.
pub fn of_number(deliveries: &[Delivery], msisdn: Msisdn) -> &[Delivery] {
    let from = &deliveries[deliveries.partition_point(|delivery| delivery.msisdn < msisdn)..];
    &from[..from.iter().take_while(|delivery| delivery.msisdn == msisdn).count()]
}

/// One device's delivery among deliveries that are in key order.
pub fn of_device(deliveries: &[Delivery], msisdn: Msisdn, device: DeviceId) -> Option<&Delivery> {
    of_number(deliveries, msisdn).iter().find(|delivery| delivery.device == device)
}
