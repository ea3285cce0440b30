//! What recipients will get, before it is sent.

use std::collections::{BTreeMap, HashSet};

use anyhow::Context;
use bytes::Bytes;
use fanfare_providers::Message;
use serde::Serialize;

use super::{CompiledContent, RecipientRow, report::find};
use crate::{
    Fanfare, Msisdn, Provider, Refusal,
    audience::list,
    model::{Campaign, CampaignId, Content, ListId},
};

const ROWS: usize = 5;
pub(super) const PAGE: usize = 1000;
/// How many of a list's rows are read for somebody who is waiting at a form.
pub const SAMPLE: usize = 5000;

/// One real recipient's text.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Example {
    pub msisdn: Msisdn,
    /// The translation that they get, if any.
    pub language: Option<String>,
    pub content: Option<Content>,
    /// Why there is none.
    pub reason: Option<String>,
}

/// The content as the list's first recipients would get it, and then the first of each other language.
pub async fn preview(fanfare: &Fanfare, list: ListId, content: &Content) -> anyhow::Result<Vec<Example>> {
    let compiled =
        CompiledContent::compile(content, Some(&list::find(fanfare, list).await?.summary.columns))?;
    let mut shown = HashSet::new();
    let mut examples = Vec::new();
    let mut after = Msisdn::BEFORE_ALL;
    // Most lists show every language in their first rows.
    for most in [ROWS, 200 - ROWS, SAMPLE - 200] {
        let rows = fanfare.store.rows_after(list, after, most, &compiled.columns()).await?;
        for row in rows.iter().map(RecipientRow::of) {
            after = row.msisdn;
            let language = compiled.language_of(row);
            if shown.insert(language) || examples.len() < ROWS {
                let filled = compiled.content_for(content, row);
                let language = language.map(String::from);
                examples.push(Example {
                    msisdn: row.msisdn,
                    language,
                    reason: filled.clone().err(),
                    content: filled.ok(),
                });
            }
        }
        if shown.iter().flatten().count() == content.translations.len() {
            break;
        }
    }
    Ok(examples)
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
