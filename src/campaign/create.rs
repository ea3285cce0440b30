//! Creates a campaign in two steps, so that a mistake is refused before a long import and not after.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::{CampaignId, Content, Locked, Timing, when::Times};
use crate::{Fanfare, Refusal, config::DEFAULT_TYPE, import::ListId, store::Topic};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NewCampaign {
    pub app: Option<String>,
    pub r#type: Option<String>,
    #[serde(flatten)]
    pub content: Content,
    #[serde(flatten)]
    pub timing: Timing,
    pub rate: Option<NonZeroU32>,
}

/// A campaign that has been checked, and lacks only its list.
pub struct Draft {
    pub app: String,
    pub r#type: String,
    pub content: Content,
    times: Times,
    rate: Option<NonZeroU32>,
}

impl NewCampaign {
    pub fn check(self, fanfare: &Fanfare) -> Result<Draft, Refusal> {
        let (config, now) = (&fanfare.config, fanfare.store.now());
        let (name, app) = config.app(self.app.as_deref())?;
        let r#type = self.r#type.map_or(DEFAULT_TYPE.into(), |name| name.to_lowercase());
        self.content.check(app, config.kind(&r#type)?, now)?;
        let times = self.timing.read(&config.time_zone, now)?;
        Ok(Draft { app: name.into(), r#type, content: self.content, times, rate: self.rate })
    }
}

impl Draft {
    /// A list can be found only once its import is complete, so no campaign can start on half of one.
    pub async fn create(self, fanfare: &Fanfare, list: ListId) -> anyhow::Result<CampaignId> {
        let mut tx = fanfare.store.begin().await?;
        let list = tx.list(list).await?.ok_or(Refusal::NotFound(format!("list {list}")))?;
        let id = tx
            .add_campaign(&self, list.id, list.sum.total as i64, &fanfare.actor, fanfare.store.now())
            .await?;
        let mut locked = Locked::within(tx, &fanfare.store, id).await?;
        locked.campaign.status.rate = self.rate.map(|rate| rate.get().into());
        self.times.apply(&mut locked.campaign.status, locked.now)?;
        fanfare
            .audit(&mut locked.tx, "campaign.create", &format!("campaign {id}"), (), &locked.campaign)
            .await?;
        locked.commit().await?;
        fanfare.store.wake(Topic::Campaigns).await;
        Ok(id)
    }
}
