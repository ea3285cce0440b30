//! What recipients will get, and who cannot be given anything, before it is sent.

use std::collections::BTreeMap;

use anyhow::Context;
use bytes::Bytes;
use fanfare_providers::Message;
use serde::Serialize;

use super::{CompiledContent, Composer, RecipientRow, report::find};
use crate::{
    Fanfare, Msisdn, Provider, Refusal,
    audience::list,
    model::{Campaign, CampaignId, Content, ListId, Unrenderable},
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

/// The content as the list's first recipients would get it.
pub async fn preview(fanfare: &Fanfare, list: ListId, content: &Content) -> anyhow::Result<Vec<Example>> {
    let compiled =
        CompiledContent::compile(content, Some(&list::find(fanfare, list).await?.summary.columns))?;
    let example = |(msisdn, cells): (_, Option<String>)| {
        let filled = compiled.content_for(content, RecipientRow { msisdn, cells: cells.as_deref() });
        Example { msisdn, reason: filled.clone().err(), content: filled.ok() }
    };
    let rows = fanfare.store.rows_after(list, Msisdn::BEFORE_ALL, ROWS, &compiled.columns()).await?;
    Ok(rows.into_iter().map(example).collect())
}

/// Refuses a column that the list lacks, and tries personal text on every row.
pub(super) async fn find_unrenderable(
    fanfare: &Fanfare,
    app: &str,
    kind: &str,
    list: ListId,
    content: &Content,
) -> anyhow::Result<Vec<Unrenderable>> {
    let compiled =
        CompiledContent::compile(content, Some(&list::find(fanfare, list).await?.summary.columns))?;
    let model = content.clone().message("0".into(), fanfare.config.kind(kind)?, fanfare.store.now());
    let composer = |settings| Composer::new(compiled.clone(), &settings, &model);
    let composers: Vec<_> = fanfare.config.app(Some(app))?.1.settings().map(composer).collect();

    let columns = compiled.columns();
    let mut unrenderable = BTreeMap::<String, u64>::new();
    let mut after = compiled.is_personal().then_some(Msisdn::BEFORE_ALL);
    while let Some(from) = after {
        let rows = fanfare.store.rows_after(list, from, PAGE, &columns).await?;
        after = rows.last().map(|(msisdn, _)| *msisdn);
        for (msisdn, cells) in &rows {
            let row = RecipientRow { msisdn: *msisdn, cells: cells.as_deref() };
            if let Some(reason) = composers.iter().find_map(|composer| composer.payload(row).err()) {
                *unrenderable.entry(reason).or_default() += 1;
            }
        }
    }
    Ok(unrenderable.into_iter().map(|(reason, recipients)| Unrenderable { reason, recipients }).collect())
}

impl Campaign {
    pub(crate) async fn compile(&self, fanfare: &Fanfare) -> anyhow::Result<CompiledContent> {
        Ok(CompiledContent::compile(
            &self.content,
            Some(&list::find(fanfare, self.list_id).await?.summary.columns),
        )?)
    }

    /// The message as `to` would get it or, for a number that is not on the list, as the first who can.
    pub(super) async fn message_to(&self, fanfare: &Fanfare, to: Option<Msisdn>) -> anyhow::Result<Message> {
        let compiled = self.compile(fanfare).await?;
        let columns = compiled.columns();
        let mut rows =
            fanfare.store.rows_after(self.list_id, Msisdn(to.map_or(0, |to| to.0 - 1)), 1, &columns).await?;
        rows.retain(|(msisdn, _)| Some(*msisdn) == to);
        rows.extend(fanfare.store.rows_after(self.list_id, Msisdn::BEFORE_ALL, PAGE, &columns).await?);
        let content = rows
            .iter()
            .find_map(|(msisdn, cells)| {
                compiled
                    .content_for(&self.content, RecipientRow { msisdn: *msisdn, cells: cells.as_deref() })
                    .ok()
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
