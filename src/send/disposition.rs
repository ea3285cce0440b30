//! What an answer does to a delivery. No I/O.

use std::time::Duration;

use fanfare_providers::{Answer, Doubt, Verdict};

use crate::model::{
    DeliveryState::{self, *},
    FREE_GATEWAY_ERRORS, PendingDelivery,
};

const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposition {
    Accept,
    Fail,
    Retire,
    /// It fails, and is retired later unless too many others are.
    Suspect,
    Unconfirm,
    /// It is not the device's doing, and costs it nothing.
    Return,
    /// Nor is this, and it will happen to everybody until a person acts.
    Hold,
    /// It is [`Self::beyond`] the doubt if the set-up is right, and `Hold` if not.
    Doubt(Doubt),
    /// One of the request's devices is at fault, so each goes again in a request of its own.
    Isolate,
    /// A delivery survives one of these.
    TransientFailure,
    /// The same, but it may be the provider's, so the first few are free.
    GatewayError,
}

pub enum Ruling {
    Certain(Disposition),
    /// It holds if the provider is answering others. Otherwise the delivery is returned.
    IfProviderIsSound(Disposition),
}

/// `is_on_trial` says that the provider has been failing real sends, so that a probe would prove nothing.
pub fn of(verdict: &Verdict, is_on_trial: bool) -> Ruling {
    use Disposition::*;
    Ruling::Certain(match verdict {
        Verdict::Accepted | Verdict::Partial { .. } => Accept,
        Verdict::Dead => Retire,
        Verdict::Refused => Fail,
        Verdict::Doubtful(doubt) => Doubt(*doubt),
        Verdict::DeviceBusy { .. } => TransientFailure,
        Verdict::Error { .. } | Verdict::Outage { .. } if is_on_trial => GatewayError,
        Verdict::Error { .. } | Verdict::Limited { .. } => {
            return Ruling::IfProviderIsSound(TransientFailure);
        }
        Verdict::Outage { .. } => return Ruling::IfProviderIsSound(GatewayError),
        Verdict::Throttled { .. } | Verdict::Unprocessed => Return,
        Verdict::Misconfigured => Hold,
        Verdict::Unknown => Unconfirm,
    })
}

impl Disposition {
    /// That of the token at `position` in its request.
    pub fn at(self, position: usize, answer: &Answer) -> Self {
        match &answer.verdict {
            Verdict::Partial { dead } if dead.binary_search(&position).is_ok() => Self::Retire,
            _ => self,
        }
    }

    /// What a doubtful refusal of a request for so many devices comes to, if the set-up is right.
    pub fn beyond(doubt: Doubt, devices: usize) -> Self {
        match doubt {
            Doubt::Denied if devices > 1 => Self::Isolate,
            Doubt::Dead | Doubt::Malformed => Self::Suspect,
            Doubt::Refused | Doubt::Denied => Self::Fail,
        }
    }

    pub fn apply(self, delivery: PendingDelivery) -> (PendingDelivery, DeliveryState) {
        let with_errors = |gateway_errors| PendingDelivery { gateway_errors, ..delivery };
        match self {
            Self::Accept => (delivery.attempted(), Accepted),
            Self::Fail | Self::Retire | Self::Suspect => (delivery.attempted(), Failed),
            Self::Unconfirm => (delivery.attempted(), Unconfirmed),
            Self::Return | Self::Hold | Self::Doubt(_) => (delivery, Waiting),
            Self::Isolate => (with_errors(FREE_GATEWAY_ERRORS), Waiting),
            Self::GatewayError if !delivery.goes_alone() => {
                (with_errors(delivery.gateway_errors + 1), Waiting)
            }
            Self::TransientFailure | Self::GatewayError if delivery.failed_once => {
                (delivery.attempted(), Failed)
            }
            Self::TransientFailure | Self::GatewayError => {
                (PendingDelivery { failed_once: true, ..delivery.attempted() }, Waiting)
            }
        }
    }

    /// For how long a delivery that is still waiting must be left alone.
    pub fn delay(self, answer: &Answer, retry_delay: Duration) -> Duration {
        if !matches!(self, Self::TransientFailure | Self::GatewayError) {
            return Duration::ZERO;
        }
        retry_delay.max(answer.verdict.retry_after().unwrap_or_default().min(LONGEST_RETRY_AFTER))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{DeviceId, Msisdn};

    /// How often a delivery draws the verdict before it ends, up to nine times, and its state then.
    fn until_it_ends(verdict: Verdict, is_provider_sound: bool) -> (usize, DeliveryState) {
        let disposition = match of(&verdict, false) {
            Ruling::IfProviderIsSound(_) if !is_provider_sound => Disposition::Return,
            Ruling::IfProviderIsSound(disposition) | Ruling::Certain(disposition) => disposition,
        };
        let first = disposition.apply(PendingDelivery::new(Msisdn(1), DeviceId(1), 1));
        let next = |&(delivery, state): &_| (state == Waiting).then(|| disposition.apply(delivery));
        let states = Vec::from_iter(std::iter::successors(Some(first), next).take(9));
        (states.len(), states[states.len() - 1].1)
    }

    #[test]
    fn only_a_devices_own_failures_use_it_up() {
        let retry_after = None;
        for (verdict, if_sound, if_not) in [
            (Verdict::Accepted, (1, Accepted), (1, Accepted)),
            (Verdict::Dead, (1, Failed), (1, Failed)),
            (Verdict::Unknown, (1, Unconfirmed), (1, Unconfirmed)),
            (Verdict::DeviceBusy { retry_after }, (2, Failed), (2, Failed)),
            (Verdict::Error { retry_after }, (2, Failed), (9, Waiting)),
            (Verdict::Outage { retry_after }, (5, Failed), (9, Waiting)),
            (Verdict::Throttled { retry_after }, (9, Waiting), (9, Waiting)),
            (Verdict::Misconfigured, (9, Waiting), (9, Waiting)),
        ] {
            assert_eq!(
                [true, false].map(|is_sound| until_it_ends(verdict.clone(), is_sound)),
                [if_sound, if_not]
            );
        }
    }
}
