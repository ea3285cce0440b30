//! Which phones a number has. A device is a provider and a token, and a token has one number.
//!
//! Registrations arrive by file ([`import`]) or by call ([`register`]), and meet the same rules. Nothing
//! here deletes a device: it is retired, with the cause, so that a stale row cannot bring it back.

mod census;
mod columns;
mod date;
mod export;
mod feed;
mod import;
mod merge;
mod register;
mod retire;
mod roster;
mod snapshot;

use serde::{Deserialize, Serialize};

pub use self::{
    census::{Census, Counted},
    columns::Columns,
    date::{DateOrder, parse_time},
    export::{Filter, export},
    import::{Import, ImportOptions, Problem, import},
    merge::{Conflict, Outcome, Registration},
    register::register,
    retire::{Removal, Restoration, Restored, remove, restore},
};
use crate::{Fanfare, Msisdn, Provider, Time};

pub type DeviceId = i64;

#[derive(Clone, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Device {
    pub id: DeviceId,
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
    pub campaign: Option<i64>,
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

    fn new(cause: &str, at: Time) -> Self {
        Self { at, cause: cause.into(), campaign: None }
    }
}

impl Device {
    pub fn updated_at(&self) -> Time {
        self.registered_at.unwrap_or(self.stored_at)
    }

    /// Retired only because a snapshot lacked it.
    fn is_missing(&self) -> bool {
        self.retired.as_ref().is_some_and(|retirement| retirement.cause == Retirement::MISSING)
    }

    pub fn state(&self) -> &'static str {
        if self.retired.is_some() { "retired" } else { "active" }
    }
}

/// An app's devices at one provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = DeviceCount)]
pub struct Count {
    pub provider: Provider,
    pub active: u64,
    pub retired: u64,
}

/// A number's devices, retired ones too, with the newest first.
pub async fn show(fanfare: &Fanfare, app: &str, msisdn: Msisdn) -> anyhow::Result<Vec<Device>> {
    let mut devices = fanfare.store.devices_by_number(app, &[msisdn]).await?;
    devices.sort_by_key(|device| std::cmp::Reverse((device.updated_at(), device.id)));
    Ok(devices)
}

/// It reads every device, which takes seconds when there are millions.
pub async fn counts(fanfare: &Fanfare, app: &str) -> anyhow::Result<Vec<Count>> {
    Ok(fanfare.store.count_devices(app).await?)
}

/// What a token is indexed by, at a twentieth of its size. It is stored, so it must never change.
pub(crate) fn token_hash(app: &str, token: &str) -> i64 {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    [app, "\0", token].iter().for_each(|part| digest.update(part.as_bytes()));
    i64::from_be_bytes(*digest.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
}
