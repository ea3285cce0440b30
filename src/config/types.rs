//! The `[types.NAME]` tables: what kind of message something is, and which rules it obeys.

use std::time::Duration;

use fanfare_providers::{Message, duration, huawei};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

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
    /// On a lane, the highest goes first.
    pub priority: i16,
    /// For how long the provider keeps a campaign's message for a phone that is offline.
    #[serde(with = "duration")]
    pub lifetime: Duration,
    /// The same for a single message, which is also not sent later than this.
    #[serde(with = "duration")]
    pub single_lifetime: Duration,
    /// The Android notification channel.
    pub channel: Option<String>,
    /// What an iPhone plays. Without one, it is silent.
    #[serde(deserialize_with = "sound")]
    pub sound: Option<String>,
    /// Huawei's category and importance.
    #[serde(deserialize_with = "category")]
    pub category: Option<String>,
    #[serde(deserialize_with = "importance")]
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
            sound: Some(Message::DEFAULT_SOUND.into()),
            category: None,
            importance: None,
            opt_outs: true,
            caps: true,
            quiet_hours: true,
            approval: false,
        }
    }
}

/// A variable gives `true` and `false` as text.
fn sound<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = match Value::deserialize(deserializer)? {
        Value::String(name) => name,
        Value::Bool(is_on) => is_on.to_string(),
        _ => return Err(D::Error::custom("`sound` must be the name of a sound file in the app, or false")),
    };
    Ok(match name.as_str() {
        "" | "false" => None,
        "true" => Some(Message::DEFAULT_SOUND.into()),
        _ => Some(name),
    })
}

fn category<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    one_of(huawei::CATEGORIES, deserializer)
}

fn importance<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    one_of(huawei::IMPORTANCES, deserializer)
}

/// Gives the value as Huawei spells it. An empty one is the way to take a shipped type's away.
fn one_of<'de, D: Deserializer<'de>>(known: &[&str], deserializer: D) -> Result<Option<String>, D::Error> {
    let given = String::deserialize(deserializer)?;
    match known.iter().find(|value| value.eq_ignore_ascii_case(&given)) {
        None if !given.is_empty() => Err(D::Error::custom(format!(
            "Huawei does not know {given:?}; write one of {}",
            known.join(", ")
        ))),
        value => Ok(value.map(|&value| value.into())),
    }
}
