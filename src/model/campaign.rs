//! A campaign: what it says, to which list, and how it stands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CampaignId, Counts, DeliveryState, ListId, Provider, Refusal, RuleSet, Stages, Status, Time};

#[derive(Clone, Debug)]
pub struct Campaign {
    pub id: CampaignId,
    pub app: String,
    pub list_id: ListId,
    pub r#type: String,
    pub status: Status,
    pub content: Content,
    pub made_under: RuleSet,
    pub total: i64,
    pub counts: Counts,
    pub stages: Stages,
    pub created_at: Time,
    pub created_by: String,
    /// When retention removed its rows. The totals stay.
    pub pruned_at: Option<Time>,
}

/// The title, body, link and data values may hold places for the list's columns, such as `{{ name }}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Content {
    pub title: String,
    pub body: String,
    pub image: Option<String>,
    pub link: Option<String>,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
    /// The column that chooses among the translations. Other recipients get the title and body above.
    pub language_column: Option<String>,
    /// By language.
    #[serde(default)]
    pub translations: BTreeMap<String, Translation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Translation {
    pub title: String,
    pub body: String,
}

/// Recipients whose personal text cannot be sent, and who will fail with this reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Unrenderable {
    pub reason: String,
    pub recipients: u64,
}

/// How many deliveries ended in one way. A recipient with several devices counts several times.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Tally {
    pub provider: Option<Provider>,
    pub state: DeliveryState,
    pub reason: Option<String>,
    pub deliveries: i64,
}

impl Campaign {
    /// Refuses if its rows are gone.
    pub fn expect_rows(&self) -> Result<(), Refusal> {
        self.pruned_at.map_or(Ok(()), |at| Err(Refusal::pruned(&format!("campaign {}", self.id), at)))
    }
}
