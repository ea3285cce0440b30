//! The `[types.NAME]` tables: what kind of message something is, and which rules it obeys.

use std::time::Duration;

use fanfare_providers::duration;
use serde::Deserialize;

pub const DEFAULT_TYPE: &str = "promotion";
/// The type that no rule can be made to hold back.
pub const URGENT: &str = "urgent";

/// Lies under the user's settings, so that a table there changes only the keys that it names.
pub(super) const SHIPPED_TYPES: &str = r#"
[types.promotion]
category = "MARKETING"

[types.service]
priority = 10
category = "ACCOUNT"
opt_outs = false
caps = false
quiet_hours = false

[types.urgent]
priority = 20
category = "ACCOUNT"
opt_outs = false
caps = false
quiet_hours = false
"#;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Type {
    /// On a lane that campaigns share, the highest goes first.
    pub priority: i16,
    /// For how long the provider keeps a campaign's message for a phone that is offline.
    #[serde(with = "duration")]
    pub lifetime: Duration,
    /// The same for a single message, which is also not sent later than this.
    #[serde(with = "duration")]
    pub single_lifetime: Duration,
    /// The Android notification channel.
    pub channel: Option<String>,
    /// Huawei's category and importance.
    pub category: Option<String>,
    pub importance: Option<String>,
    pub opt_outs: bool,
    pub caps: bool,
    pub quiet_hours: bool,
    pub approval: bool,
}

/// A new type obeys the rules until it says otherwise.
impl Default for Type {
    fn default() -> Self {
        Self {
            priority: 0,
            lifetime: Duration::from_hours(24),
            single_lifetime: Duration::from_mins(5),
            channel: None,
            category: None,
            importance: None,
            opt_outs: true,
            caps: true,
            quiet_hours: true,
            approval: false,
        }
    }
}
