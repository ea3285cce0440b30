//! The rules for what a registration does to what is already known. There is no I/O here.
//!
//! The latest registration wins. One without a date counts as older than any that has one, and as newer
//! than any that has none. Applying a registration twice changes nothing the second time.

use serde::{Deserialize, Serialize};

use crate::{
    Msisdn, Provider, Time,
    model::{Device, Retirement},
};

const LONGEST_TOKEN: usize = 4096;
const LONGEST_ID: usize = 256;
/// A wrong time zone can put a date this far ahead. One further off would outrank every later truth.
const CLOCK_SLACK: std::time::Duration = std::time::Duration::from_secs(26 * 60 * 60);

/// A statement that a token belongs to a number.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Registration {
    pub token: String,
    pub msisdn: Msisdn,
    pub provider: Provider,
    pub updated_at: Option<Time>,
    pub customer_id: Option<String>,
    pub device_id: Option<String>,
    /// Set in a row that an export gave as retired, so that importing the export keeps it so.
    pub retired_cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RegistrationOutcome)]
pub enum Merged {
    Added,
    /// The token has changed number.
    Moved,
    Updated,
    Revived,
    Unchanged,
    /// The token is retired, and the registration is no news since.
    StillRetired,
    Conflict(Conflict),
}

/// Why a registration that disagrees with what is known was not applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Conflict {
    #[error("the token has a later registration that differs")]
    LaterRegistration,
    #[error("the token was removed, and this row is not dated after that")]
    Removed,
    #[error("the number has a later registration under another customer")]
    LaterCustomer,
    #[error("the phone has a later token")]
    LaterToken,
}

impl Registration {
    /// An undated registration, with nothing optional.
    pub fn new(msisdn: Msisdn, provider: Provider, token: impl Into<String>) -> Self {
        let token = token.into();
        Self {
            token,
            msisdn,
            provider,
            updated_at: None,
            customer_id: None,
            device_id: None,
            retired_cause: None,
        }
    }

    /// The field that makes it unusable, and why.
    pub(super) fn fault(&self, now: Time) -> Option<(&'static str, &'static str)> {
        let too_long = |id: &Option<String>| id.as_ref().is_some_and(|id| id.len() > LONGEST_ID);
        // PostgreSQL cannot store it, and would fail the other calls that share the commit.
        let has_nul = |id: &Option<String>| id.as_ref().is_some_and(|id| id.contains('\0'));
        let faults = [
            (self.token.is_empty(), "token", "no token"),
            (self.token.len() > LONGEST_TOKEN, "token", "the token is longer than 4,096 bytes"),
            (
                !self.token.bytes().all(|b| b.is_ascii_graphic()),
                "token",
                "the token has spaces or is not ASCII",
            ),
            (self.updated_at > Some(now + CLOCK_SLACK), "updated_at", "the date is in the future"),
            (too_long(&self.customer_id), "customer_id", "the customer id is longer than 256 bytes"),
            (too_long(&self.device_id), "device_id", "the device id is longer than 256 bytes"),
            (has_nul(&self.customer_id), "customer_id", "the customer id has a NUL character"),
            (has_nul(&self.device_id), "device_id", "the device id has a NUL character"),
        ];
        faults.into_iter().find(|(found, ..)| *found).map(|(_, field, fault)| (field, fault))
    }

    /// The device as this registration leaves it, if that is a change, and what to call the result.
    pub(super) fn merge(&self, known: Option<&Device>, now: Time) -> (Merged, Option<Device>) {
        let Some(known) = known else { return (Merged::Added, Some(self.device(now))) };
        if known.is_missing()
            && let Some(merged) = self.merge_missing(known, now)
        {
            return merged;
        }
        let moved = self.msisdn != known.msisdn;
        let mut next = Device { id: known.id, ..self.device(now) };
        // A file that lacks these columns does not erase them, but a new owner is not the old customer.
        next.customer_id = next.customer_id.or_else(|| known.customer_id.clone().filter(|_| !moved));
        next.device_id = next.device_id.or_else(|| known.device_id.clone());
        let differs = moved
            || self.provider != known.provider
            || known.customer_id.is_some() && next.customer_id != known.customer_id;
        let older = self.updated_at < known.registered_at;

        let outcome = match &known.retired {
            Some(_) if self.retired_cause.is_some() => Merged::Unchanged,
            Some(retirement) if self.revives(known, retirement) => Merged::Revived,
            Some(retirement) if retirement.cause == Retirement::REMOVED => {
                Merged::Conflict(Conflict::Removed)
            }
            _ if older && differs => Merged::Conflict(Conflict::LaterRegistration),
            Some(_) => Merged::StillRetired,
            None if older => Merged::Unchanged,
            None if moved => Merged::Moved,
            None if differs || self.adds_to(known, &next) => Merged::Updated,
            None => Merged::Unchanged,
        };
        next.registered_at = next.registered_at.max(known.registered_at);
        (outcome, matches!(outcome, Merged::Revived | Merged::Moved | Merged::Updated).then_some(next))
    }

    /// A snapshot's gap says nothing against a device, so the row does what it would have done without the
    /// gap. `None` if the row contradicts what is known, or has the device as missing too.
    fn merge_missing(&self, known: &Device, now: Time) -> Option<(Merged, Option<Device>)> {
        let active = Device { retired: None, ..known.clone() };
        match (self.retired_cause.as_deref(), self.merge(Some(&active), now)) {
            (Some(Retirement::MISSING), _) | (_, (Merged::Conflict(_), _)) => None,
            (Some(_), merged) => Some(merged),
            (None, (_, changed)) => {
                Some((Merged::Revived, Some(changed.unwrap_or(Device { stored_at: now, ..active }))))
            }
        }
    }

    fn adds_to(&self, known: &Device, next: &Device) -> bool {
        // An export dates every row, so its date for an undated device is no news.
        self.updated_at.is_some_and(|date| date != known.updated_at())
            || (&next.customer_id, &next.device_id) != (&known.customer_id, &known.device_id)
            || next.retired.is_some()
    }

    fn revives(&self, known: &Device, retirement: &Retirement) -> bool {
        let moved = self.msisdn != known.msisdn;
        let older = self.updated_at < known.registered_at;
        // A file whose clock runs ahead dates a row after its own retirement, so the date must be new too.
        let dated_since = self.updated_at > Some(retirement.at) && self.updated_at > known.registered_at;
        dated_since
            || match retirement.cause.as_str() {
                Retirement::REMOVED => false,
                // These say nothing against the token, only against its place under that number.
                Retirement::RECYCLED | Retirement::REPLACED => moved && !older,
                // Its number may have room by now. If not, it is retired again at once.
                Retirement::SURPLUS => !(moved && older),
                // A provider refuses another provider's token as it does a dead one.
                _ => self.provider != known.provider && !(moved && older),
            }
    }

    fn device(&self, now: Time) -> Device {
        let Self { token, msisdn, provider, updated_at, customer_id, device_id, retired_cause } =
            self.clone();
        let retired = retired_cause.map(|cause| Retirement::new(&cause, now));
        Device {
            id: None,
            msisdn,
            provider,
            token,
            registered_at: updated_at,
            stored_at: now,
            customer_id,
            device_id,
            retired,
        }
    }
}

/// Why two devices of one number cannot both be active.
#[derive(Clone, Copy)]
pub(super) enum Rivalry {
    OtherCustomer,
    SamePhone,
}

impl Rivalry {
    pub fn between(one: &Device, other: &Device) -> Option<Self> {
        if one.msisdn != other.msisdn || one.token == other.token || other.retired.is_some() {
            None
        } else if one.customer_id.as_ref().zip(other.customer_id.as_ref()).is_some_and(|(a, b)| a != b) {
            Some(Self::OtherCustomer)
        } else {
            (one.device_id.is_some() && one.device_id == other.device_id).then_some(Self::SamePhone)
        }
    }

    /// What the known device is retired for, when the newcomer is the later.
    pub fn cause(self) -> &'static str {
        match self {
            Self::OtherCustomer => Retirement::RECYCLED,
            Self::SamePhone => Retirement::REPLACED,
        }
    }

    /// What the newcomer is refused for, when it is the earlier.
    pub fn conflict(self) -> Conflict {
        match self {
            Self::OtherCustomer => Conflict::LaterCustomer,
            Self::SamePhone => Conflict::LaterToken,
        }
    }
}
