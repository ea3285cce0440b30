//! Which numbers a message must not go to: opt-outs and frequency caps. Also the test phones.

pub mod opt_out;
mod screen;
pub mod test_phone;

use std::time::Duration;

pub(crate) use self::screen::{Candidate, Suppressed, screen, would_suppress};
use crate::{
    Fanfare,
    store::{self, Unwanted},
};

const BETWEEN_SWEEPS: Duration = Duration::from_hours(24);

pub(crate) async fn needs_clean_up(fanfare: &Fanfare) -> store::Result<bool> {
    fanfare.store.has_caps_unswept_since(fanfare.store.now() - BETWEEN_SWEEPS).await
}

/// Forgets what no cap looks back to any more. It walks every use, so it runs once a day.
pub(crate) async fn clean_up(fanfare: &Fanfare) -> anyhow::Result<()> {
    if !needs_clean_up(fanfare).await? {
        return Ok(());
    }
    // This worker's settings may lack a cap that campaigns are made under.
    let stored = fanfare.store.campaign_rules().await?;
    let caps = stored.iter().flat_map(|rules| &rules.caps).chain(&fanfare.config.rules.caps);
    let longest = caps.map(|cap| cap.per).max().unwrap_or_default();
    let now = fanfare.store.now();
    fanfare.store.delete_in_batches(Unwanted::CapUsesBefore(now - longest.max(BETWEEN_SWEEPS))).await?;
    let mut tx = fanfare.store.begin().await?;
    tx.caps_swept(now).await?;
    Ok(tx.commit().await?)
}
