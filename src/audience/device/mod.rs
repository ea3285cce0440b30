//! Which phones a number has. A device is a provider and a token, and a token has one number.
//!
//! Registrations arrive by file ([`import`]) or by call ([`Registrar`]), and meet the same rules. Nothing
//! here deletes a device: it is retired, with the cause, so that a stale row cannot bring it back.

mod changes;
mod columns;
mod count_cache;
mod export;
mod file;
mod import;
mod merge;
mod providers;
mod register;
mod retire;
mod row;
mod snapshot;
mod survey;

pub use self::{
    columns::Columns,
    count_cache::{CountCache, Counted},
    export::{DeviceQuery, export},
    import::{DeviceImport, ImportOptions, import},
    merge::{Conflict, Merged, Registration},
    providers::{NO_PROVIDER, parse_map_entry},
    register::Registrar,
    retire::{Removal, Restoration, Restored, remove, restore},
};
pub(super) use self::{row::RowReader, survey::DeviceSurvey};
use crate::{
    Fanfare, Msisdn,
    model::{Device, DeviceCount},
};

/// A number's devices, retired ones too, with the newest first.
pub async fn show(fanfare: &Fanfare, app: &str, msisdn: Msisdn) -> anyhow::Result<Vec<Device>> {
    let mut devices = fanfare.store.devices_by_number(app, &[msisdn]).await?;
    devices.sort_by_key(|device| std::cmp::Reverse((device.updated_at(), device.id)));
    Ok(devices)
}

/// It reads every device, which takes seconds when there are millions.
pub async fn counts(fanfare: &Fanfare, app: &str) -> anyhow::Result<Vec<DeviceCount>> {
    Ok(fanfare.store.count_devices(app).await?)
}
