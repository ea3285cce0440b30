//! The audit log's rows.

use super::{Result, Store, Tx, query::json, sql};
use crate::{
    Time,
    model::{AuditEntry, AuditFilter},
};

/// Shorter than this, a filter would match too much as the start of a word.
const SHORTEST_START: usize = 3;

/// Text in lower case, with spaces between its words and around them.
macro_rules! words {
    ($text:literal) => {
        concat!("(' ' || lower(replace(replace(replace(", $text, ", '.', ' '), '_', ' '), ':', ' ')) || ' ')")
    };
}

/// A pattern for `words!` that finds the typed words in a row. The last may be cut short, unless it ends in a
/// digit: `campaign 1` is not `campaign 12`.
fn pattern(typed: Option<&str>) -> Option<String> {
    let typed = typed?.replace(['.', '_', ':'], " ").replace('!', "!!").replace('%', "!%");
    let words = Vec::from_iter(typed.split_whitespace()).join(" ");
    let is_whole = words.chars().last()?.is_ascii_digit() || words.len() < SHORTEST_START;
    Some(format!("% {words}{}%", if is_whole { " " } else { "" }))
}

impl Store {
    /// Walks the primary key backwards from `before`.
    pub async fn audit_entries(
        &self,
        filter: &AuditFilter,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        sql!(
            concat!(
                "SELECT * FROM audit WHERE id < $1 AND at >= $5 AND at < $6
                 AND ($2 IS NULL OR ",
                words!("actor"),
                " LIKE lower($2) ESCAPE '!')
                 AND ($3 IS NULL OR ",
                words!("subject"),
                " LIKE lower($3) ESCAPE '!')
                 AND ($4 IS NULL OR ",
                words!("action"),
                " LIKE lower($4) ESCAPE '!')
                 ORDER BY id DESC LIMIT $7"
            ),
            before.unwrap_or(i64::MAX),
            pattern(filter.actor.as_deref()),
            pattern(filter.subject.as_deref()),
            pattern(filter.action.as_deref()),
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
