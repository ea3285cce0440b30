//! The audit log's rows.

use super::{Result, Tx, sql};
use crate::Time;

impl Tx {
    pub async fn add_audit_entry(
        &mut self,
        now: Time,
        actor: &str,
        action: &str,
        subject: &str,
        (old, new): (String, String),
    ) -> Result<()> {
        sql!(
            "INSERT INTO audit (at, actor, action, subject, old_value, new_value)
             VALUES ($1, $2, $3, $4, $5, $6)",
            now,
            actor,
            action,
            subject,
            old,
            new
        )
        .run(self)
        .await
    }
}
