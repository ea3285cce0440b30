//! An entry of the audit log.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CampaignId, Time};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Time,
    /// A user's name, `key:NAME`, `system:NAME` for the command line, or `fanfare` for the daemon.
    pub actor: String,
    pub action: String,
    pub subject: String,
    pub old: Recorded,
    pub new: Recorded,
}

impl AuditEntry {
    /// Its subject, if that is a campaign.
    pub fn campaign(&self) -> Option<CampaignId> {
        self.subject.strip_prefix("campaign ")?.parse().ok().map(CampaignId)
    }
}

/// A value before or after a change, or null.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Recorded(pub serde_json::Value);

/// JSON, or nothing for null.
impl std::fmt::Display for Recorded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.is_null() { Ok(()) } else { self.0.fmt(f) }
    }
}

/// Which entries to read. The default is all of them. A text matches in any letter case, from the start of
/// any word.
#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub actor: Option<String>,
    pub action: Option<String>,
    pub subject: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}
