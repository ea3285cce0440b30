//! A device: one phone's token at one provider.

use serde::{Deserialize, Serialize};

use super::{CampaignId, DeviceId, Msisdn, Provider, Time};

/// Of one number in one app. A message goes to all of them, while other people's codes wait.
pub const MOST_ACTIVE_DEVICES: usize = 30;

#[derive(Clone, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Device {
    /// Absent only until it is stored.
    #[schema(value_type = DeviceId)]
    pub id: Option<DeviceId>,
    pub msisdn: Msisdn,
    pub provider: Provider,
    pub token: String,
    /// The date that its registration came with, if any.
    pub registered_at: Option<Time>,
    /// When its registration last changed here.
    pub stored_at: Time,
    pub customer_id: Option<String>,
    /// The company's name for the phone itself, which may hold a token for each provider.
    pub device_id: Option<String>,
    pub retired: Option<Retirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Retirement {
    pub at: Time,
    /// One of the constants here, or what the provider said of the token.
    pub cause: String,
    /// The campaign that found the token dead.
    pub campaign: Option<CampaignId>,
}

/// An app's devices at one provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DeviceCount {
    pub provider: Provider,
    pub active: u64,
    pub retired: u64,
}

impl Retirement {
    /// Someone asked for it.
    pub const REMOVED: &str = "removed";
    /// A complete snapshot did not have it.
    pub const MISSING: &str = "missing";
    /// Its number went to another customer.
    pub const RECYCLED: &str = "recycled";
    /// Its phone has a newer token.
    pub const REPLACED: &str = "replaced";
    /// Its number has [`MOST_ACTIVE_DEVICES`] newer ones.
    pub const SURPLUS: &str = "surplus";

    pub fn new(cause: &str, at: Time) -> Self {
        Self { at, cause: cause.into(), campaign: None }
    }
}

impl Device {
    pub fn updated_at(&self) -> Time {
        self.registered_at.unwrap_or(self.stored_at)
    }

    /// Retired only because a snapshot lacked it.
    pub fn is_missing(&self) -> bool {
        self.retired.as_ref().is_some_and(|retirement| retirement.cause == Retirement::MISSING)
    }

    pub fn state(&self) -> &'static str {
        if self.retired.is_some() { "retired" } else { "active" }
    }
}

/// What a token is indexed by, at a twentieth of its size. It is stored, so it must never change.
pub fn token_hash(app: &str, token: &str) -> i64 {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    [app, "\0", token].iter().for_each(|part| digest.update(part.as_bytes()));
    i64::from_be_bytes(*digest.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
}

/// Which devices to read. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceFilter {
    pub retired: bool,
    pub since: Option<Time>,
    pub campaign: Option<CampaignId>,
}
