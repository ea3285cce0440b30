//! The numbers that may get a test of a campaign which has not been approved yet.

use crate::{Fanfare, Msisdn};

pub async fn list(fanfare: &Fanfare) -> anyhow::Result<Vec<Msisdn>> {
    Ok(fanfare.store.test_phones().await?)
}

/// Lists or unlists a number, and returns the list. It is for admins.
pub async fn set(fanfare: &Fanfare, msisdn: Msisdn, is_listed: bool) -> anyhow::Result<Vec<Msisdn>> {
    let mut tx = fanfare.store.begin().await?;
    let has_changed = tx.set_test_phone(msisdn, is_listed).await?;
    let action = if is_listed { "test_phone.add" } else { "test_phone.remove" };
    fanfare.audit(&mut tx, action, &format!("{msisdn:?}"), is_listed != has_changed, is_listed).await?;
    tx.commit().await?;
    list(fanfare).await
}
