//! Retiring devices on request, and undoing retirements that were a mistake.

use std::pin::pin;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::changes::DeviceChanges;
use crate::{
    Fanfare, Msisdn, Refusal, Time,
    installation::export::pages,
    jobs::Progress,
    model::{CampaignId, Device, DeviceFilter, Retirement},
    store::Bulk,
};

const DEVICES_PER_RESTORE: usize = 200;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    Token(String),
    /// Every device of a number.
    Msisdn(Msisdn),
}

/// Retires devices so that only a registration dated later brings them back. Returns them.
pub async fn remove(fanfare: &Fanfare, app: &str, removal: &Removal) -> anyhow::Result<Vec<Device>> {
    let mut tx = fanfare.store.begin().await?;
    let now = fanfare.store.now();
    let mut changes = DeviceChanges::open(&mut tx, app, now).await?;
    let mut devices: Vec<Device> = match removal {
        Removal::Token(token) => {
            changes.load_tokens(&mut tx, [token.as_str()].into_iter()).await?;
            changes.get(token).cloned().into_iter().collect()
        }
        Removal::Msisdn(msisdn) => {
            changes.load_numbers(&mut tx, vec![*msisdn]).await?;
            changes.devices().to_vec()
        }
    };
    if devices.is_empty() {
        return Err(Refusal::NotFound(format!("such device in the app {app}")).into());
    }
    // One that is retired already gets this cause too, or restoring a campaign would bring it back.
    for device in &mut devices {
        device.retired = Some(Retirement::new(Retirement::REMOVED, now));
        changes.put(device.clone());
    }
    changes.save(&mut tx).await?;
    let ids: Vec<_> = devices.iter().map(|device| device.id).collect();
    fanfare
        .audit(&mut tx, "device.remove", &format!("app {app}"), (), serde_json::json!({ "devices": ids }))
        .await?;
    tx.commit().await?;
    Ok(devices)
}

/// Which retirements to undo.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restoration {
    /// Those of the tokens that this campaign found dead.
    Campaign(CampaignId),
    /// Those of the tokens that a snapshot lacked, at or after this time.
    MissingSince(Time),
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Restored {
    pub restored: u64,
    /// Retired, because their number has another customer or too many devices now, or their phone another token.
    pub displaced: u64,
}

pub async fn restore(
    fanfare: &Fanfare,
    app: &str,
    restoration: Restoration,
    progress: &Progress,
) -> anyhow::Result<Restored> {
    let store = &fanfare.store;
    let mut report = Restored::default();
    let (filter, cause) = match restoration {
        Restoration::Campaign(id) => (DeviceFilter { retired: true, since: None, campaign: Some(id) }, None),
        Restoration::MissingSince(time) => {
            (DeviceFilter { retired: true, since: Some(time), campaign: None }, Some(Retirement::MISSING))
        }
    };
    let mut bulk = Bulk::new(store);
    let page = |after: Option<Option<_>>| store.devices(app, filter, after.flatten(), DEVICES_PER_RESTORE);
    let mut pages = pin!(pages(|device: &Device| device.id, page));
    while let Some(mut found) = pages.try_next().await? {
        found.retain(|device| cause.is_none() || device.retired.as_ref().map(|r| r.cause.as_str()) == cause);
        let mut tx = bulk.begin().await?;
        let mut changes = DeviceChanges::open(&mut tx, app, store.now()).await?;
        changes.load_numbers(&mut tx, found.iter().map(|device| device.msisdn).collect()).await?;
        // A device that has changed since the page was read is no longer this retirement's to undo.
        found.retain(|device| changes.get(&device.token) == Some(device));
        for device in found {
            let device = Device { retired: None, ..device };
            if changes.rivals(&device).is_empty() {
                changes.put(device);
                report.restored += 1;
            } else {
                report.displaced += 1;
            }
        }
        report.displaced += changes.save(&mut tx).await?;
        bulk.commit(tx).await?;
        progress.report("restoring", report.restored, None)?;
    }

    let mut tx = store.begin().await?;
    fanfare.audit(&mut tx, "device.restore", &format!("app {app}"), restoration, &report).await?;
    tx.commit().await?;
    Ok(report)
}
