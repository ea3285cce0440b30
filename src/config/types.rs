//! The `[types.NAME]` tables: what kind of message a campaign is.

use std::time::Duration;

use serde::Deserialize;

pub const DEFAULT_TYPE: &str = "promotion";

/// Lies under the user's settings, so that a table there changes only the keys that it names.
pub(super) const SHIPPED_TYPES: &str = r#"
[types.promotion]
category = "MARKETING"

[types.service]
priority = 10
category = "ACCOUNT"

[types.urgent]
priority = 20
category = "ACCOUNT"
"#;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Type {
    /// On a lane that campaigns share, the highest goes first.
    pub priority: i32,
    /// For how long the provider keeps a message for a phone that is offline.
    #[serde(with = "fanfare_providers::duration")]
    pub lifetime: Duration,
    /// The Android notification channel.
    pub channel: Option<String>,
    /// Huawei's category and importance.
    pub category: Option<String>,
    pub importance: Option<String>,
}

impl Default for Type {
    fn default() -> Self {
        Self {
            priority: 0,
            lifetime: Duration::from_hours(24),
            channel: None,
            category: None,
            importance: None,
        }
    }
}
