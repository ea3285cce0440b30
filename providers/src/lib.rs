//! The push providers behind one trait.
//!
//! A provider writes requests and says what each answer means. It never resends, waits or keeps
//! records: those decisions belong to the engine, which alone knows what has been claimed.

mod alert;
mod answer;
pub mod apns;
mod credentials;
pub mod duration;
pub mod fcm;
pub mod huawei;
mod message;
mod network;
pub mod one_off;
mod payload;
mod pool;
mod reply;
mod settings;
mod setup;
mod style;
mod template;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub use answer::{Answer, Doubt, Verdict};
pub use message::{Message, PayloadError};
pub use network::{Network, crypto};
pub use payload::Payload;
pub use settings::Settings;
pub use setup::{Endpoint, SetupError};
pub use style::{DataKeys, Extra, Mode};
pub use template::PayloadTemplate;

/// Who carries a message to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Provider {
    Fcm,
    Huawei,
    Apns,
}

impl Provider {
    /// The most tokens that one request may carry.
    pub fn tokens_per_request(self) -> usize {
        match self {
            Self::Fcm | Self::Apns => 1,
            Self::Huawei => 1000,
        }
    }
}

/// One app's connections and credentials at one provider.
pub trait Client: Send + Sync {
    /// Waits until there is an access token and room for at least one request, then reserves room for
    /// up to `requests`. Nothing has been sent when this fails.
    fn reserve(&self, requests: usize) -> BoxFuture<'_, Result<Box<dyn Slots>, Answer>>;

    /// Abandons every connection, so that the next reservation dials afresh.
    fn redial(&self);

    /// Differs whenever the credentials or the endpoint do. It reveals neither.
    fn fingerprint(&self) -> &str;
}

/// Room for requests that can be written without waiting. Dropping it gives back what is unused.
pub trait Slots: Send {
    /// How many requests there is room for.
    fn remaining(&self) -> usize;

    /// Writes one request. The future has no timeout: the caller drops it when it gives up.
    fn send(&mut self, payload: &Payload, tokens: &[Bytes]) -> BoxFuture<'static, Answer>;
}
