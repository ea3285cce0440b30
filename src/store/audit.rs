//! The audit log's rows.

use super::{Result, Store, Tx, query::json, sql};
use crate::{
    Time,
    model::{AuditEntry, AuditFilter},
};

impl Store {
    /// Walks the primary key backwards from `before`.
    pub async fn audit_entries(
        &self,
        filter: &AuditFilter,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        sql!(
            "SELECT * FROM audit
             WHERE id < $1 AND ($2 IS NULL OR actor = $2) AND ($3 IS NULL OR subject = $3)
               AND ($4 IS NULL OR action = $4 OR substr(action, 1, length($4) + 1) = $4 || '.')
               AND at >= $5 AND at < $6
             ORDER BY id DESC LIMIT $7",
            before.unwrap_or(i64::MAX),
            filter.actor.clone(),
            filter.subject.clone(),
            filter.action.clone(),
            filter.since.unwrap_or(Time(i64::MIN)),
            filter.until.unwrap_or(Time(i64::MAX)),
            limit
        )
        .all(self)
        .await
    }

    /// The newest first.
    pub async fn audit_entries_on(&self, subject: &str, limit: usize) -> Result<Vec<AuditEntry>> {
        // Uses audit_by_subject.
        sql!("SELECT * FROM audit WHERE subject = $1 ORDER BY id DESC LIMIT $2", subject, limit)
            .all(self)
            .await
    }

    pub async fn last_audit_entry(&self) -> Result<i64> {
        sql!("SELECT COALESCE(MAX(id), 0) FROM audit").value(self).await
    }

    pub async fn is_any_audited_after(&self, entry: i64, actions: &[&str]) -> Result<bool> {
        sql!(
            "SELECT EXISTS (SELECT 1 FROM audit WHERE id > $1 AND action IN (SELECT value FROM json_each($2)))",
            entry,
            json(&actions)
        )
        .value(self)
        .await
    }
}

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
