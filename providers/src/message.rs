//! What to say, in no provider's terms.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::Provider;

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub title: String,
    pub body: String,
    pub image: Option<String>,
    pub link: Option<String>,
    pub data: BTreeMap<String, String>,
    /// A later message with the same tag replaces this one on the phone.
    pub tag: String,
    /// Names the campaign in the message's data, and in Huawei's receipts.
    pub label: String,
    /// What Firebase's reports count it under. They take 100 different ones a day.
    pub analytics_label: String,
    /// How long after `sent_at` the provider may keep the message for a phone that is offline.
    pub lifetime: Duration,
    pub sent_at: Timestamp,
    /// The Android notification channel.
    pub channel: Option<String>,
    /// Huawei's classification, such as `MARKETING`.
    pub category: Option<String>,
    /// Huawei's `LOW` or `NORMAL`.
    pub importance: Option<String>,
    /// What an iPhone plays. Without one, it is silent.
    pub sound: Option<String>,
    /// A real message to a tester's phone.
    pub is_test: bool,
    /// Makes the request a probe, which reaches no device. APNs then checks the set-up but not the token.
    pub validate_only: bool,
}

impl Message {
    /// The sound that the app's `extra` names, or else the iPhone's own.
    pub const DEFAULT_SOUND: &str = "default";
}

/// A message that a provider is certain to refuse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayloadError {
    #[error("the message is {size} bytes and {provider} takes {limit}; shorten the text or the data")]
    TooBig { provider: Provider, size: usize, limit: usize },
    /// With the part of the message to change: `title`, `body`, `image`, `link` or `data`.
    #[error("{1}")]
    Invalid(&'static str, String),
}
