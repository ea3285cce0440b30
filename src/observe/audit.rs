//! The record of who changed what. An entry commits with its change or not at all.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::{
    Config, Fanfare, Refusal,
    installation::{Export, export},
    jobs::Cancelled,
    model::{AuditEntry, AuditFilter},
    store::Tx,
};

const ENTRIES_PER_PAGE: usize = 1000;

/// Which entries to read, as somebody typed it.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Such as `amna`. Like the next two, it matches in any letter case, from the start of any word.
    pub actor: Option<String>,
    /// One action, such as `campaign.pause`, or a part of it, such as `campaign` or `pause`.
    pub action: Option<String>,
    /// Such as `campaign 7`.
    pub subject: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
}

impl AuditQuery {
    pub fn read(self, config: &Config) -> Result<AuditFilter, Refusal> {
        let time = |field, text: Option<String>| text.map(|text| config.time(field, &text)).transpose();
        let Self { actor, action, subject, since, until } = self;
        Ok(AuditFilter { actor, action, subject, since: time("since", since)?, until: time("until", until)? })
    }
}

/// Entries, newest first, starting below the id `before`.
pub async fn list(
    fanfare: &Fanfare,
    filter: &AuditFilter,
    before: Option<i64>,
    limit: usize,
) -> anyhow::Result<Vec<AuditEntry>> {
    Ok(fanfare.store.audit_entries(filter, before, limit).await?)
}

/// Entries as CSV, newest first.
pub fn export(fanfare: &Fanfare, filter: AuditFilter) -> Export {
    let fanfare = fanfare.clone();
    let pages = export::pages(
        |entry: &AuditEntry| entry.id,
        move |before| {
            let fanfare = fanfare.clone();
            let filter = filter.clone();
            async move { list(&fanfare, &filter, before, ENTRIES_PER_PAGE).await }
        },
    );
    Export::csv(
        "audit.export",
        "audit",
        &["at", "actor", "action", "subject", "old", "new"],
        pages,
        |page, entry| {
            let AuditEntry { at, actor, action, subject, old, new, .. } = entry;
            page.text_row(&[&at.to_string(), actor, action, subject, &old.to_string(), &new.to_string()])
        },
    )
}

impl Fanfare {
    /// Records an import's `counts`. What one has `stored` stays even if it stops partway, so the entry of such
    /// an import says that too.
    pub async fn audit_import(
        &self,
        action: &str,
        subject: &str,
        counts: impl Serialize,
        stored: u64,
        result: &anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut new = serde_json::to_value(counts)?;
        if let Err(error) = result {
            new["stopped"] = if error.is::<Cancelled>() { "cancelled" } else { "failed" }.into();
            new["stored"] = stored.into();
        }
        self.audit_alone(action, subject, (), new).await
    }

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
