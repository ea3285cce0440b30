//! How each provider is doing, as far as the campaigns that use it can tell.

use serde::Serialize;

use crate::{
    Fanfare, Provider, Time,
    model::{CampaignId, State, Wording},
};

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct ProviderHealth {
    pub app: String,
    pub provider: Provider,
    /// The configured limit, in devices a second.
    pub rate: u32,
    /// What is holding up a campaign on it.
    pub trouble: Option<String>,
    /// That campaign.
    pub troubled_campaign: Option<CampaignId>,
    /// When the latest campaign that it accepted something of was last sending.
    pub last_worked_at: Option<Time>,
}

pub async fn providers(fanfare: &Fanfare, wording: Wording) -> anyhow::Result<Vec<ProviderHealth>> {
    let mut open = fanfare.store.campaigns(Some(State::Running), None, 100).await?;
    open.extend(fanfare.store.campaigns(Some(State::Paused), None, 100).await?);
    let mut lanes = Vec::new();
    for (name, app) in &fanfare.config.apps {
        for settings in app.settings() {
            let provider = settings.provider();
            let last_worked_at = fanfare.store.last_acceptance(name, provider).await?;
            let (troubled_campaign, trouble) = open
                .iter()
                .filter(|campaign| campaign.app == *name)
                .find_map(|it| {
                    Some((
                        it.id,
                        it.status.reason.as_ref()?.trouble_at(provider)?.explain_at(provider, wording),
                    ))
                })
                .unzip();
            lanes.push(ProviderHealth {
                app: name.clone(),
                provider,
                rate: settings.rate().get(),
                trouble,
                troubled_campaign,
                last_worked_at,
            });
        }
    }
    Ok(lanes)
}
