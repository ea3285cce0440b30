//! What recipients will get, and who cannot be given anything, before it is sent.

use std::collections::BTreeMap;

use anyhow::Context;
use bytes::Bytes;
use fanfare_providers::Message;
use serde::{Deserialize, Serialize};

use super::{Campaign, CampaignId, Composer, Content, Row, Script, report::find};
use crate::{
    Fanfare, Msisdn, Provider, Refusal,
    import::{List, ListId},
};

const ROWS: usize = 5;
const PAGE: usize = 1000;

/// One real recipient's text.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Example {
    pub msisdn: Msisdn,
    pub content: Option<Content>,
    /// Why there is none.
    pub reason: Option<String>,
}

/// Recipients whose personal text cannot be sent, and who will fail with this reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Unfit {
    pub reason: String,
    pub recipients: u64,
}

pub(crate) async fn find_list(fanfare: &Fanfare, id: ListId) -> anyhow::Result<List> {
    Ok(fanfare.store.list(id).await?.ok_or(Refusal::NotFound(format!("list {id}")))?)
}

/// The content as the list's first recipients would get it.
pub async fn preview(fanfare: &Fanfare, list: ListId, content: &Content) -> anyhow::Result<Vec<Example>> {
    let script = Script::compile(content, Some(&find_list(fanfare, list).await?.sum.columns))?;
    let example = |(msisdn, cells): (_, Option<String>)| {
        let filled = script.content_for(content, Row { msisdn, cells: cells.as_deref() });
        Example { msisdn, reason: filled.clone().err(), content: filled.ok() }
    };
    Ok(fanfare.store.rows_after(list, Msisdn(0), ROWS).await?.into_iter().map(example).collect())
}

/// Refuses a column that the list lacks, and tries personal text on every row.
pub(super) async fn find_unfit(
    fanfare: &Fanfare,
    app: &str,
    kind: &str,
    list: ListId,
    content: &Content,
) -> anyhow::Result<Vec<Unfit>> {
    let script = Script::compile(content, Some(&find_list(fanfare, list).await?.sum.columns))?;
    let model = content.clone().message("0".into(), fanfare.config.kind(kind)?, fanfare.store.now());
    let composer = |settings| Composer::new(script.clone(), &settings, &model);
    let composers: Vec<_> = fanfare.config.app(Some(app))?.1.settings().map(composer).collect();

    let (mut unfit, mut after) = (BTreeMap::<String, u64>::new(), script.is_personal().then_some(Msisdn(0)));
    while let Some(from) = after {
        let rows = fanfare.store.rows_after(list, from, PAGE).await?;
        after = rows.last().map(|(msisdn, _)| *msisdn);
        for (msisdn, cells) in &rows {
            let row = Row { msisdn: *msisdn, cells: cells.as_deref() };
            if let Some(reason) = composers.iter().find_map(|composer| composer.payload(row).err()) {
                *unfit.entry(reason).or_default() += 1;
            }
        }
    }
    Ok(unfit.into_iter().map(|(reason, recipients)| Unfit { reason, recipients }).collect())
}

impl Campaign {
    pub(crate) async fn script(&self, fanfare: &Fanfare) -> anyhow::Result<Script> {
        Ok(Script::compile(&self.content, Some(&find_list(fanfare, self.list_id).await?.sum.columns))?)
    }

    /// The message as `to` would get it or, for a number that is not on the list, as the first who can.
    pub(super) async fn message_to(&self, fanfare: &Fanfare, to: Option<Msisdn>) -> anyhow::Result<Message> {
        let script = self.script(fanfare).await?;
        let mut rows = fanfare.store.rows_after(self.list_id, Msisdn(to.map_or(0, |to| to.0 - 1)), 1).await?;
        rows.retain(|(msisdn, _)| Some(*msisdn) == to);
        rows.extend(fanfare.store.rows_after(self.list_id, Msisdn(0), PAGE).await?);
        let content = rows
            .iter()
            .find_map(|(msisdn, cells)| {
                script.content_for(&self.content, Row { msisdn: *msisdn, cells: cells.as_deref() }).ok()
            })
            .context(Refusal::Conflict("none of the list's first rows gives a whole text".into()))?;
        let now = fanfare.store.now();
        let message = Campaign { content, ..self.clone() }.message(&fanfare.config, now)?;
        let due_at = now.max(self.status.send_at.unwrap_or(now));
        Ok(Message { lifetime: self.status.lifetime(message.lifetime, due_at), ..message })
    }
}

/// The request body that each provider would get for the first recipient, with `TOKEN` for the device's.
pub async fn payloads(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<BTreeMap<Provider, Bytes>> {
    let campaign = find(fanfare, id).await?;
    let message = campaign.message_to(fanfare, None).await?;
    let (_, app) = fanfare.config.app(Some(&campaign.app))?;
    app.settings()
        .map(|settings| Ok((settings.provider(), settings.payload(&message)?.body(&["TOKEN".into()]))))
        .collect()
}
