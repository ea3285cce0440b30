//! Whom a campaign would go to, as devices, opt-outs and caps stand at one time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{List, Provider, Time};

/// `recipients = no_device + unrenderable + opted_out + capped + will_be_sent`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Headcount {
    pub counted_at: Time,
    /// The campaign's, as it was counted.
    pub revision: i64,
    /// The newest entry of the audit log when counting began.
    pub audit_entry: i64,
    /// Those who have not been sent it yet, or whom a retry is for.
    pub recipients: u64,
    pub no_device: u64,
    pub unrenderable: u64,
    pub opted_out: u64,
    pub capped: u64,
    pub will_be_sent: u64,
    /// Of those who will be sent it.
    pub devices: BTreeMap<Provider, u64>,
    pub capped_devices: u64,
    /// How many rows of the list choose each translation.
    pub languages: BTreeMap<String, u64>,
}

impl Headcount {
    /// The devices as they were at the import, which is good enough for a rough time.
    pub fn at_import(list: &List) -> Self {
        let devices = list.summary.reach.by_provider.clone();
        Self { counted_at: list.created_at, recipients: list.summary.total, devices, ..Self::default() }
    }

    /// How many devices a rate must allow for. By a later start, a cap may have room again.
    pub fn devices_to_spread(&self, starts_later: bool) -> u64 {
        match self.devices.values().sum::<u64>() + u64::from(starts_later) * self.capped_devices {
            // The devices have yet to be imported.
            0 => self.recipients,
            devices => devices,
        }
    }
}
