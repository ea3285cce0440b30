//! The record of who changed what. An entry commits with its change or not at all.

use bytes::Bytes;
use futures::Stream;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Fanfare, Time, export, store::Tx};

const ENTRIES_PER_PAGE: usize = 1000;

#[derive(Clone, Debug, Serialize, ToSchema, sqlx::FromRow)]
#[schema(as = AuditEntry)]
pub struct Entry {
    pub id: i64,
    pub at: Time,
    /// A user's name, `key:NAME`, `system:NAME` for the command line, or `fanfare` for the daemon.
    pub actor: String,
    pub action: String,
    pub subject: String,
    #[sqlx(rename = "old_value", try_from = "String")]
    pub old: Recorded,
    #[sqlx(rename = "new_value", try_from = "String")]
    pub new: Recorded,
}

/// A value before or after a change, or null.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Recorded(pub serde_json::Value);

/// Which entries to read. The default is all of them.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    pub actor: Option<String>,
    /// One action, such as `campaign.pause`, or a family, such as `campaign`.
    pub action: Option<String>,
    /// Such as `campaign 7`.
    pub subject: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// Entries, newest first, starting below the id `before`.
pub async fn list(
    fanfare: &Fanfare,
    filter: &Filter,
    before: Option<i64>,
    limit: usize,
) -> anyhow::Result<Vec<Entry>> {
    Ok(fanfare.store.audit_entries(filter, before, limit).await?)
}

/// Entries as CSV, newest first.
pub fn export(fanfare: &Fanfare, filter: Filter) -> impl Stream<Item = anyhow::Result<Bytes>> + use<> {
    let fanfare = fanfare.clone();
    let pages = export::pages(
        |entry: &Entry| entry.id,
        move |before| {
            let (fanfare, filter) = (fanfare.clone(), filter.clone());
            async move { list(&fanfare, &filter, before, ENTRIES_PER_PAGE).await }
        },
    );
    export::csv(&["at", "actor", "action", "subject", "old", "new"], pages, |chunk, entry| {
        let Entry { at, actor, action, subject, old, new, .. } = entry;
        chunk.text_row(&[&at.to_string(), actor, action, subject, &old.to_string(), &new.to_string()])
    })
}

impl TryFrom<String> for Recorded {
    type Error = serde_json::Error;

    fn try_from(json: String) -> serde_json::Result<Self> {
        json.parse().map(Self)
    }
}

/// JSON, or nothing for null.
impl std::fmt::Display for Recorded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.is_null() { Ok(()) } else { self.0.fmt(f) }
    }
}

impl Fanfare {
    /// The same installation, with its changes recorded under another name.
    pub fn acting_as(&self, actor: &str) -> Self {
        Self { actor: actor.into(), ..self.clone() }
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
