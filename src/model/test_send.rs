//! A test of a campaign, as it is remembered.

use serde::Serialize;

use super::{CampaignId, DeliveryState, Msisdn, Provider, Time};

/// One test message to one device of a number.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct TestSend {
    pub campaign: CampaignId,
    pub version: i64,
    /// The language that the tester chose, if they did.
    pub language: Option<String>,
    pub to: Msisdn,
    pub provider: Provider,
    /// `accepted`, `failed`, or `unconfirmed` if no answer came.
    pub state: DeliveryState,
    pub reason: Option<String>,
    pub sent_by: String,
    pub at: Time,
}
