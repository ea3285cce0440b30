//! How each provider is doing, as far as the campaigns that use it can tell.

use serde::Serialize;

use crate::{Fanfare, Provider, Time, campaign::State};

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct ProviderHealth {
    pub app: String,
    pub provider: Provider,
    /// The configured limit, in devices a second.
    pub rate: u32,
    /// What is holding up a campaign on it.
    pub trouble: Option<String>,
    /// When the latest campaign that it accepted something of was last sending.
    pub last_worked_at: Option<Time>,
}

/// How a campaign's reason begins the part about a provider that is down or throttling.
pub(crate) fn waiting_for(provider: Provider) -> String {
    format!("waiting for {provider}: ")
}

/// How it begins the part about a provider whose set-up is wrong.
pub(crate) fn held(provider: Provider) -> String {
    format!("{provider} is held: ")
}

/// What it says of a provider that is sent to at less than its rate.
pub(crate) fn slowed(provider: Provider) -> String {
    format!(
        "{provider} is slowed: it said that the app was over its quota, so the rate is rising again in steps"
    )
}

pub async fn providers(fanfare: &Fanfare) -> anyhow::Result<Vec<ProviderHealth>> {
    let mut open = fanfare.store.campaigns(Some(State::Running), None, 100).await?;
    open.extend(fanfare.store.campaigns(Some(State::Paused), None, 100).await?);
    let mut lanes = Vec::new();
    for (name, app) in &fanfare.config.apps {
        for settings in app.settings() {
            let provider = settings.provider();
            let last_worked_at = fanfare.store.last_acceptance(name, provider).await?;
            let marks = [waiting_for(provider), held(provider), slowed(provider)];
            let trouble = open
                .iter()
                .filter(|campaign| campaign.app == *name)
                .filter_map(|campaign| campaign.status.reason.clone())
                .find(|reason| marks.iter().any(|mark| reason.contains(mark)));
            lanes.push(ProviderHealth {
                app: name.clone(),
                provider,
                rate: settings.rate().get(),
                trouble,
                last_worked_at,
            });
        }
    }
    Ok(lanes)
}
