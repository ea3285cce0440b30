//! What a campaign says, and the provider's message that is made of it.

use std::collections::BTreeMap;

use bytes::Bytes;
use fanfare_providers::Message;
use serde::{Deserialize, Serialize};

use super::{Campaign, CampaignId};
use crate::{
    Config, Fanfare, Provider, Refusal, Time,
    config::{App, Type},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Content {
    pub title: String,
    pub body: String,
    pub image: Option<String>,
    pub link: Option<String>,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
}

impl TryFrom<String> for Content {
    type Error = serde_json::Error;

    fn try_from(json: String) -> serde_json::Result<Self> {
        serde_json::from_str(&json)
    }
}

impl Content {
    fn message(&self, campaign: CampaignId, kind: &Type, now: Time) -> Message {
        let Self { title, body, image, link, data } = self.clone();
        Message {
            title,
            body,
            image,
            link,
            data,
            tag: format!("fanfare-{campaign}"),
            label: campaign.to_string(),
            lifetime: kind.lifetime,
            sent_at: now.into(),
            channel: kind.channel.clone(),
            category: kind.category.clone(),
            importance: kind.importance.clone(),
            validate_only: false,
        }
    }

    /// Refuses what one of the app's providers is certain to refuse.
    pub fn check(&self, app: &App, kind: &Type, now: Time) -> Result<(), Refusal> {
        for (field, text) in [("title", &self.title), ("body", &self.body)] {
            if text.trim().is_empty() {
                return Err(Refusal::invalid(field, format!("the {field} is empty")));
            }
        }
        // The id is not known yet, and its digits count towards the size.
        let message = self.message(999_999_999, kind, now);
        for settings in app.settings() {
            settings.payload(&message).map_err(|error| Refusal::invalid("body", error))?;
        }
        Ok(())
    }
}

impl Campaign {
    pub(crate) fn message(&self, config: &Config, now: Time) -> Result<Message, Refusal> {
        Ok(self.content.message(self.id, config.kind(&self.r#type)?, now))
    }
}

/// The request body that each provider would get, with `TOKEN` standing for the device's.
pub async fn payloads(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<BTreeMap<Provider, Bytes>> {
    let campaign = super::report::find(fanfare, id).await?;
    let message = campaign.message(&fanfare.config, fanfare.store.now())?;
    let (_, app) = fanfare.config.app(Some(&campaign.app))?;
    app.settings()
        .map(|settings| Ok((settings.provider(), settings.payload(&message)?.body(&["TOKEN".into()]))))
        .collect()
}
