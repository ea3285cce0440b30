//! Creates a campaign. Checking is a step of its own, so that a mistake can be refused before a long
//! import and not after.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{
    CampaignReport, CompiledContent, Locked, Speed, Timing,
    headcount::{self, Subject},
    languages,
    report::find,
    schedule::Times,
    show,
    view::Fields,
};
use crate::{
    Fanfare, Refusal,
    audience::list,
    config::DEFAULT_TYPE,
    jobs::Progress,
    model::{CampaignId, Content, Headcount, List, ListId, Rate, Remedy, RuleSet, Unrenderable},
    store::{NewCampaignRow, Topic},
};

const LONGEST_KEY: usize = 255;

#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NewCampaign {
    pub app: Option<String>,
    pub r#type: Option<String>,
    #[serde(flatten)]
    pub content: Content,
    #[serde(flatten)]
    pub timing: Timing,
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub rate: Option<NonZeroU32>,
    /// Stands in for `rate`, for a caller that has a finer choice to make.
    #[serde(skip)]
    pub speed: Option<Speed>,
}

/// A campaign that has been checked, and lacks only its list.
pub struct Draft {
    pub app: String,
    pub r#type: String,
    pub content: Content,
    rules: RuleSet,
    /// The idempotency key, and the request that came with it.
    key: Option<(String, String)>,
    times: Times,
    speed: Speed,
    /// A copy is not asked about a doubtful text, because it must exist before its text can be mended.
    is_copy: bool,
}

impl NewCampaign {
    pub fn check(self, fanfare: &Fanfare) -> Result<Draft, Refusal> {
        let config = &fanfare.config;
        let now = fanfare.store.now();
        let (name, app) = fanfare.app(self.app.as_deref())?;
        let r#type = self.r#type.map_or(DEFAULT_TYPE.into(), |name| name.to_lowercase());
        self.content.check(app, config.kind(&r#type)?, now)?;
        let times = self.timing.read(config, now)?;
        let rules = config.rules_for(config.kind(&r#type)?);
        Ok(Draft {
            app: name.into(),
            r#type,
            content: self.content,
            rules,
            key: None,
            times,
            speed: self.speed.unwrap_or(self.rate.into()),
            is_copy: false,
        })
    }

    /// Creates a campaign for a stored list. The same actor's same request under the same `key` returns
    /// the first campaign, so a double click or a repeated call makes one.
    pub async fn create(
        self,
        fanfare: &Fanfare,
        list: ListId,
        key: Option<&str>,
    ) -> anyhow::Result<CampaignReport> {
        self.create_once(fanfare, list, key, false).await
    }

    async fn create_once(
        self,
        fanfare: &Fanfare,
        list: ListId,
        key: Option<&str>,
        is_copy: bool,
    ) -> anyhow::Result<CampaignReport> {
        if key.is_some_and(|key| key.is_empty() || key.len() > LONGEST_KEY || key.contains(char::is_control))
        {
            return Err(Refusal::invalid(
                "key",
                format!("an idempotency key has 1 to {LONGEST_KEY} printable bytes"),
            )
            .into());
        }
        let key = key.map(String::from).zip(Some(serde_json::to_string(&(list, &self))?));
        let created = async {
            Draft { key: key.clone(), is_copy, ..self.check(fanfare)? }
                .create(fanfare, list, &Progress::default())
                .await
        }
        .await;
        // A repeat breaks the key's uniqueness, or has by now a time that is past.
        if let (Err(_), Some((key, request))) = (&created, &key)
            && let Some((id, first)) = fanfare.store.campaign_by_key(&fanfare.actor, key).await?
        {
            if first != *request {
                return Err(Refusal::Conflict(format!(
                    "that idempotency key made campaign {id}, from another request"
                ))
                .into());
            }
            return show(fanfare, id).await;
        }
        created
    }
}

impl Draft {
    /// A list can be found only once its import is complete, so no campaign can start on half of one.
    pub async fn create(
        self,
        fanfare: &Fanfare,
        list: ListId,
        progress: &Progress,
    ) -> anyhow::Result<CampaignReport> {
        let found = list::find(fanfare, list).await?;
        let is_personal = self.check_against(fanfare, &found).await?;
        // What would start it waits for nothing afterwards: a caller who gave up would try again, and send it twice.
        let counts_first =
            is_personal && self.times.send_at.is_some() || matches!(self.speed, Speed::SpreadOver(_));
        let counted = if counts_first { Some(self.count(fanfare, &found, progress).await?) } else { None };
        let (headcount, unrenderable) = counted.unzip();
        let rate =
            self.speed.rate(&headcount.unwrap_or_default(), self.times.send_at > Some(fanfare.store.now()));

        let mut tx = fanfare.store.begin().await?;
        let list = tx.list(list).await?.ok_or(Refusal::NotFound(format!("list {list}")))?;
        list::expect_unpruned(list.id, tx.list_pruned_at(list.id).await?)?;
        let total = list.summary.total as i64 - tx.count_erased(list.id).await?;
        let Self { app, r#type, rules, key, .. } = &self;
        let row =
            NewCampaignRow { app, r#type, list: list.id, total, rules, by: &fanfare.actor, key: key.clone() };
        let id = tx.add_campaign(row, fanfare.store.now()).await?;
        tx.add_content(id, 1, &self.content, is_personal).await?;
        if let Some(unrenderable) = unrenderable {
            tx.save_unrenderable(id, 1, &unrenderable).await?;
        }
        let mut locked = Locked::within(tx, &fanfare.store, id).await?;
        locked.campaign.status.authored_by(&fanfare.actor);
        locked.campaign.status.rate = rate;
        self.times.apply(&mut locked.campaign.status, locked.now)?;
        fanfare
            .audit(
                &mut locked.tx,
                "campaign.create",
                &format!("campaign {id}"),
                (),
                Fields::new(&locked.campaign, Remedy::plainly),
            )
            .await?;
        locked.commit().await?;
        fanfare.store.wake(Topic::Campaigns).await;
        show(fanfare, id).await
    }

    async fn count(
        &self,
        fanfare: &Fanfare,
        list: &List,
        progress: &Progress,
    ) -> anyhow::Result<(Headcount, Vec<Unrenderable>)> {
        let subject = Subject {
            app: self.app.clone(),
            r#type: self.r#type.clone(),
            content: self.content.clone(),
            rules: self.rules.clone(),
            list: list.id,
            started: None,
        };
        let _turn = headcount::turn(list.summary.total, progress).await?;
        subject.count(fanfare, progress).await
    }

    /// Refuses a text that does not fit the list. Returns whether it is personal.
    pub async fn check_against(&self, fanfare: &Fanfare, list: &List) -> anyhow::Result<bool> {
        let columns = &list.summary.columns;
        if self.is_copy {
            return Ok(CompiledContent::compile(&self.content, Some(columns))?.is_personal());
        }
        let compiled = self.content.check_columns(columns)?;
        languages::expect_chosen(fanfare, list, &self.content, &compiled, None).await?;
        Ok(compiled.is_personal())
    }
}

/// A draft with another campaign's text, type, rate and list.
pub async fn copy(fanfare: &Fanfare, id: CampaignId, key: Option<&str>) -> anyhow::Result<CampaignReport> {
    let old = find(fanfare, id).await?;
    let new = NewCampaign {
        app: Some(old.app),
        r#type: Some(old.r#type),
        content: old.content,
        timing: Timing::default(),
        rate: old.status.rate.map(Rate::rounded_up),
        speed: old.status.rate.map(Speed::Rate),
    };
    new.create_once(fanfare, old.list_id, key, true).await
}
