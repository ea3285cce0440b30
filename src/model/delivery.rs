//! One campaign's message to one device, and what a number's deliveries add up to.

use std::sync::Arc;

use serde::Serialize;

use super::{DeviceId, Msisdn, Provider, Time};

/// The state of a delivery or a recipient. A recipient takes the first that any of its deliveries has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[derive(strum::AsRefStr, strum::Display, strum::EnumString, strum::VariantArray, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeliveryState {
    Accepted,
    Waiting,
    Unconfirmed,
    Failed,
    Suppressed,
    NoDevice,
}

/// Why a delivery has ended without a request.
pub const GONE: &str = "the device was retired or changed number before it was sent to";
/// Why a delivery is unconfirmed after a crash.
pub const UNANSWERED: &str = "the worker stopped before an answer was recorded";

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub msisdn: Msisdn,
    /// A number without a device has one delivery, to none.
    pub device: Option<DeviceId>,
    pub outcome: Outcome,
}

/// Where a delivery stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub at: Time,
    pub state: DeliveryState,
    pub provider: Option<Provider>,
    /// How many deliveries the recipient has, this one included.
    pub siblings: u16,
    pub attempts: u16,
    pub failed_once: bool,
    /// It is a resend, and its batch still holds it.
    pub will_resend: bool,
    /// The attempt of the batch's job under which it came about.
    pub lease: i64,
    pub version: i64,
    pub reason: Option<Arc<str>>,
    pub request_id: Option<Arc<str>>,
}

impl Outcome {
    /// An outcome that no provider had a part in, and that [`PendingDelivery::delivery`] completes.
    pub fn new(state: DeliveryState, reason: Option<&str>, version: i64, at: Time) -> Self {
        Self {
            at,
            state,
            provider: None,
            siblings: 1,
            attempts: 0,
            failed_once: false,
            will_resend: false,
            lease: 0,
            version,
            reason: reason.map(Into::into),
            request_id: None,
        }
    }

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

    /// Whether its batch still holds the delivery.
    pub fn is_queued(&self) -> bool {
        self.state == DeliveryState::Waiting || self.will_resend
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
    pub fn of(Delivery { device, outcome, .. }: &Delivery, since: Option<Time>) -> Option<Self> {
        let since = since.unwrap_or(outcome.at);
        Some(Self { device: (*device)?, provider: outcome.provider, cause: outcome.reason.clone(), since })
    }
}

/// Recipients by state, or a change in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Counts {
    pub waiting: i64,
    pub accepted: i64,
    pub failed: i64,
    pub unconfirmed: i64,
    pub no_device: i64,
    pub suppressed: i64,
}

impl Counts {
    /// Those for whom a request has been made, whatever came of it.
    pub fn sent(&self) -> i64 {
        self.accepted + self.failed + self.unconfirmed
    }

    pub fn of(&mut self, state: DeliveryState) -> &mut i64 {
        match state {
            DeliveryState::Waiting => &mut self.waiting,
            DeliveryState::Accepted => &mut self.accepted,
            DeliveryState::Failed => &mut self.failed,
            DeliveryState::Unconfirmed => &mut self.unconfirmed,
            DeliveryState::NoDevice => &mut self.no_device,
            DeliveryState::Suppressed => &mut self.suppressed,
        }
    }

    pub fn by_state(mut self) -> impl Iterator<Item = (DeliveryState, i64)> {
        <DeliveryState as strum::VariantArray>::VARIANTS.iter().map(move |&state| (state, *self.of(state)))
    }
}

/// The state of the recipient whose recorded deliveries these are. One with no row yet is waiting.
pub fn recipient_state<'a>(deliveries: impl IntoIterator<Item = &'a Delivery>) -> DeliveryState {
    let mut state = DeliveryState::NoDevice;
    let mut recorded = 0;
    let mut siblings = 1;
    for Delivery { outcome, .. } in deliveries {
        state = state.min(outcome.state);
        recorded += 1;
        siblings = outcome.siblings;
    }
    if recorded < siblings { state.min(DeliveryState::Waiting) } else { state }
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
    of_number(deliveries, msisdn).iter().find(|delivery| delivery.device == Some(device))
}
