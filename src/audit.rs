//! The record of who changed what. An entry commits with its change or not at all.

use serde::Serialize;

use crate::{Fanfare, store::Tx};

impl Fanfare {
    /// Records an action that has no transaction to share.
    pub async fn audit_alone(
        &self,
        action: &str,
        subject: &str,
        old: impl Serialize,
        new: impl Serialize,
    ) -> anyhow::Result<()> {
        let mut tx = self.store.begin().await?;
        self.audit(&mut tx, action, subject, old, new).await?;
        Ok(tx.commit().await?)
    }

    /// Records an `action` such as `campaign.pause` on a `subject` such as `campaign 7`. Pass `()` where
    /// there is no old or no new value. Entries outlive an erased person, so they hold no whole numbers.
    pub async fn audit(
        &self,
        tx: &mut Tx,
        action: &str,
        subject: &str,
        old: impl Serialize,
        new: impl Serialize,
    ) -> anyhow::Result<()> {
        let change = (serde_json::to_string(&old)?, serde_json::to_string(&new)?);
        Ok(tx.add_audit_entry(self.store.now(), &self.actor, action, subject, change).await?)
    }
}
