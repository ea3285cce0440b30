//! Whom a campaign would go to, as devices, opt-outs and caps stand at one time.

use std::{collections::BTreeMap, mem, time::Duration};

use serde::{Deserialize, Serialize};

use super::{List, Provider, Time};

/// `recipients = no_device + unrenderable + opted_out + capped + will_be_sent`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Headcount {
    pub counted_at: Time,
    pub took: Duration,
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
    pub capped_devices: BTreeMap<Provider, u64>,
    /// How many rows of the list choose each translation.
    pub languages: BTreeMap<String, u64>,
}

impl Headcount {
    /// The devices as they were at the import, which is good enough for a rough time.
    pub fn at_import(list: &List) -> Self {
        let devices = list.summary.reach.by_provider.clone();
        Self { counted_at: list.created_at, recipients: list.summary.total, devices, ..Self::default() }
    }

    /// When an open page has it made again. So counting takes a tenth of the time at most.
    pub fn renewed_at(&self) -> Time {
        self.counted_at + (self.took * 10).max(Duration::from_secs(3))
    }

    /// It is shown while the next is being made, and no longer.
    pub fn good_until(&self) -> Time {
        self.renewed_at() + self.took * 2 + Duration::from_secs(5)
    }

    /// The most that it may come to. By a later start, the caps may have room again.
    pub fn at_most(&self, starts_later: bool) -> Self {
        let mut most = self.clone();
        if starts_later {
            most.will_be_sent += mem::take(&mut most.capped);
            for (provider, devices) in mem::take(&mut most.capped_devices) {
                *most.devices.entry(provider).or_default() += devices;
            }
        }
        most
    }

    /// How many devices a rate must allow for.
    pub fn devices_to_spread(&self) -> u64 {
        match self.devices.values().sum() {
            // The devices have yet to be imported.
            0 => self.recipients,
            devices => devices,
        }
    }
}
