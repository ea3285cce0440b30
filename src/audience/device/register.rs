//! Registrations that an app's backend makes as they happen.

use super::{DeviceImport, Merged, Registration, changes::DeviceChanges};
use crate::{Fanfare, Refusal};

/// One transaction takes them all, and must stay short.
const MOST_AT_ONCE: usize = 1000;

/// Applies all the registrations in their order or, if one is unusable, none. One without a date is
/// taken to be happening now, unlike a row of a file, whose age is unknown.
pub async fn register(
    fanfare: &Fanfare,
    app: &str,
    mut registrations: Vec<Registration>,
) -> anyhow::Result<Vec<Merged>> {
    if registrations.len() > MOST_AT_ONCE {
        let message =
            format!("at most {MOST_AT_ONCE} devices can be registered at once; import more as a file");
        return Err(Refusal::invalid("devices", message).into());
    }
    let now = fanfare.store.now();
    for (position, registration) in (1..).zip(&mut registrations) {
        if let Some((field, fault)) = registration.fault(now) {
            return Err(Refusal::invalid(field, format!("device {position}: {fault}")).into());
        }
        registration.updated_at.get_or_insert(now);
    }

    let mut tx = fanfare.store.begin().await?;
    let mut changes = DeviceChanges::open(&mut tx, app, now).await?;
    let outcomes = changes.register(&mut tx, &registrations.iter().collect::<Vec<_>>()).await?;
    let mut report =
        DeviceImport { rows: outcomes.len() as u64, displaced: changes.displaced, ..DeviceImport::default() };
    (1..).zip(&outcomes).for_each(|(position, &outcome)| report.count(position, outcome));
    changes.save(&mut tx).await?;
    fanfare.audit(&mut tx, "device.register", &format!("app {app}"), (), report.counts()).await?;
    tx.commit().await?;
    Ok(outcomes)
}
