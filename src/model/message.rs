//! A single message, which another system has handed over.

use serde::Serialize;

use super::{DeliveryState, DeviceId, Msisdn, Provider, RuleSet, Time};

/// A message that can be stored.
pub struct CheckedMessage {
    /// The sender's own name for it.
    pub id: String,
    pub app: String,
    pub to: Msisdn,
    pub r#type: String,
    pub rules: RuleSet,
    /// A [`Content`](super::Content), as JSON.
    pub content: String,
    /// Those that its app has configured.
    pub providers: Vec<Provider>,
    pub priority: i16,
    /// It waits while everything is paused.
    pub is_pausable: bool,
    pub expires_at: Time,
}

/// What has become of a message. It never holds the text.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Message {
    pub id: String,
    pub app: String,
    pub to: Msisdn,
    pub r#type: String,
    pub state: DeliveryState,
    pub created_at: Time,
    pub deliveries: Vec<MessageDelivery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct MessageDelivery {
    pub device: DeviceId,
    pub provider: Provider,
    pub state: DeliveryState,
    pub attempts: i64,
    pub reason: Option<String>,
    pub request_id: Option<String>,
    pub at: Time,
}

impl Message {
    /// A message takes the first state that any of its deliveries has, as a recipient does.
    pub fn add(&mut self, delivery: MessageDelivery) {
        self.state = self.state.min(delivery.state);
        self.deliveries.push(delivery);
    }
}

/// That of the type `urgent`. A code goes ahead of everything, whatever the settings give to other types.
pub const CODE_PRIORITY: i16 = i16::MAX;
/// Why a message that waited too long has failed.
pub const MESSAGE_EXPIRED: &str = "its lifetime passed before it could be sent";
/// Why a promotion is waiting. It is worked out when the message is read, and not stored.
pub const MESSAGE_PAUSED: &str = "everything is paused, and it waits until that is lifted";
