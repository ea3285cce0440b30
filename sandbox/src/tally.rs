//! The record of what reached the sandbox. A token is kept as a 64-bit hash, so millions fit.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use fanfare_providers::Provider;

#[derive(Clone, Default)]
pub struct Tally {
    totals: BTreeMap<Provider, Totals>,
    /// By the app whose keys were used, then by [`key`].
    devices: BTreeMap<String, HashMap<u64, Counts>>,
    /// Every send in order of arrival, if [`Options::log`](super::Options::log) is set.
    pub log: Vec<Entry>,
}

/// One provider's totals. A `validate_only` request counts in `probes` and `connections` alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub requests: u64,
    /// Acceptances of a token; a Huawei request can hold many.
    pub accepted: u64,
    /// Tokens accepted more than once.
    pub accepted_twice: u64,
    /// Tokens that end in `@APP` and came with another app's keys.
    pub foreign: u64,
    /// Requests turned away by a quota.
    pub throttled: u64,
    pub probes: u64,
    /// These count as neither requests nor probes.
    pub refused_streams: u64,
    /// Requests to the token endpoint, granted or not. For APNs, JWTs that were checked.
    pub token_fetches: u64,
    /// Connections that carried a send.
    pub connections: u64,
    pub first_request_at: Option<Timestamp>,
    pub last_request_at: Option<Timestamp>,
}

/// One token's counts, which stop at their maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Requests that named it, whatever the answer, probes aside.
    pub requests: u16,
    pub accepted: u16,
    pub probes: u16,
    /// Whether a device that fails once has done so.
    pub(crate) has_failed: bool,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Timestamp,
    pub provider: Provider,
    /// Empty if the request fits no app.
    pub app: String,
    pub tokens: Vec<String>,
    pub body: serde_json::Value,
    pub probe: bool,
    /// `None` if it is never answered.
    pub status: Option<u16>,
}

impl Tally {
    pub fn totals(&self, provider: Provider) -> Totals {
        self.totals.get(&provider).copied().unwrap_or_default()
    }

    /// A token's counts over all apps.
    pub fn token(&self, provider: Provider, token: &str) -> Counts {
        let each = self.devices.keys().map(|app| self.app_token(app, provider, token));
        each.fold(Counts::default(), |sum, counts| Counts {
            requests: sum.requests.saturating_add(counts.requests),
            accepted: sum.accepted.saturating_add(counts.accepted),
            probes: sum.probes.saturating_add(counts.probes),
            has_failed: sum.has_failed || counts.has_failed,
        })
    }

    /// A token's counts under one app's keys.
    pub fn app_token(&self, app: &str, provider: Provider, token: &str) -> Counts {
        self.devices
            .get(app)
            .and_then(|devices| devices.get(&key(provider, token)))
            .copied()
            .unwrap_or_default()
    }

    pub(crate) fn totals_mut(&mut self, provider: Provider) -> &mut Totals {
        self.totals.entry(provider).or_default()
    }

    pub(crate) fn counts_mut(&mut self, app: &str, provider: Provider, token: &str) -> &mut Counts {
        if !self.devices.contains_key(app) {
            self.devices.insert(app.into(), HashMap::new());
        }
        self.devices.get_mut(app).expect("inserted above").entry(key(provider, token)).or_default()
    }
}

fn key(provider: Provider, token: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((provider, token))
}
