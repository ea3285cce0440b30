//! An action applies to the revision that its author saw, or is refused with what has changed since.

use std::{collections::BTreeSet, fmt};

use jiff::tz::TimeZone;
use serde_json::Value;

use crate::{
    Fanfare, Refusal, Time,
    model::{AuditEntry, CampaignId, Rate},
};

const MOST_CHANGES: usize = 20;

/// The fields that a person chooses, as the audit log has them and in words.
const CHOICES: [(&str, &str); 11] = [
    ("title", "title"),
    ("body", "body"),
    ("image", "image"),
    ("link", "link"),
    ("data", "data"),
    ("language_column", "column of languages"),
    ("translations", "translation"),
    ("type", "type"),
    ("send_at", "start"),
    ("expires_at", "expiry"),
    ("rate_per_hour", "rate"),
];

/// A campaign to act on. Without a revision, it is taken as it is.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    pub id: CampaignId,
    pub revision: Option<i64>,
}

/// Something that has been done to a campaign.
pub struct PastChange {
    pub by: String,
    pub at: Time,
    action: String,
    pub differences: Vec<Difference>,
}

/// An absent value is empty.
pub struct Difference {
    pub what: String,
    pub old: String,
    pub new: String,
}

impl From<CampaignId> for Seen {
    fn from(id: CampaignId) -> Self {
        Self { id, revision: None }
    }
}

impl Seen {
    /// The oldest first.
    pub async fn changes_since(self, fanfare: &Fanfare) -> anyhow::Result<Vec<PastChange>> {
        let Some(revision) = self.revision else { return Ok(Vec::new()) };
        let entries = fanfare.store.audit_entries_on(&format!("campaign {}", self.id), MOST_CHANGES).await?;
        let later =
            entries.into_iter().rev().filter(|entry| entry.new.0["revision"].as_i64() > Some(revision));
        Ok(later.map(|entry| PastChange::of(entry, &fanfare.config.time_zone)).collect())
    }

    pub(super) async fn refusal(self, fanfare: &Fanfare) -> anyhow::Result<Refusal> {
        let changes = self.changes_since(fanfare).await?;
        let said = String::from_iter(changes.iter().map(|change| format!("; {change}")));
        Ok(Refusal::Conflict(format!(
            "nothing was done, because the campaign has changed since you saw it{said}"
        )))
    }
}

impl PastChange {
    fn of(AuditEntry { at, actor, action, old, new, .. }: AuditEntry, zone: &TimeZone) -> Self {
        let mut differences = Vec::new();
        for (field, what) in CHOICES {
            let word = |value: &Value| match (field, value) {
                (_, Value::Null) => String::new(),
                ("rate_per_hour", _) => Rate { per_hour: value.as_u64().unwrap_or(1) }.to_string(),
                ("send_at" | "expires_at", _) => serde_json::from_value(value.clone())
                    .map(|time: Time| time.in_zone(zone))
                    .unwrap_or_default(),
                _ => value.as_str().unwrap_or_default().into(),
            };
            compare(what, &old.0[field], &new.0[field], &word, &mut differences);
        }
        Self { by: actor, at, action: action.trim_start_matches("campaign.").into(), differences }
    }

    /// Whether it changed what is sent, when or to whom, and not only how far the campaign has come.
    pub fn changes_the_plan(&self) -> bool {
        matches!(self.action.as_str(), "edit" | "schedule" | "retry")
    }
}

impl fmt::Display for PastChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = Vec::from_iter(self.differences.iter().take(5).map(|it| format!("the {}", it.what)));
        match self.action.as_str() {
            "edit" | "rate" if !parts.is_empty() => write!(f, "{} changed {}", self.by, parts.join(", ")),
            "edit" | "rate" => write!(f, "{} saved it", self.by),
            "cancel" => write!(f, "{} cancelled it", self.by),
            "retry" => write!(f, "{} retried it", self.by),
            "finish" | "expire" => write!(f, "it ended"),
            verb => write!(f, "{} {}ed it", self.by, verb.trim_end_matches('e')),
        }
    }
}

/// Goes into the data and the translations, so that only the parts that differ are named.
fn compare(
    what: &str,
    old: &Value,
    new: &Value,
    word: &impl Fn(&Value) -> String,
    into: &mut Vec<Difference>,
) {
    if old.is_object() || new.is_object() {
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
        for key in BTreeSet::from_iter(keys) {
            compare(&format!("{what} {key}"), &old[key], &new[key], word, into);
        }
    } else if old != new {
        into.push(Difference { what: what.into(), old: word(old), new: word(new) });
    }
}
