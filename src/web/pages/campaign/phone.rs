//! A message as a phone would show it. Personal text is shown for real rows of the list.

use std::collections::HashSet;

use askama::{Template, filters::HtmlSafe};

use crate::{
    Fanfare,
    campaign::{self, Example},
    model::{Campaign, Content, ListId},
    web::pages::filters,
};

const EXAMPLES: usize = 3;
const MOST_LANGUAGES: usize = 12;

#[derive(Template)]
#[template(path = "campaign/phone.html")]
pub struct Phone {
    app: String,
    content: Content,
    /// Empty if everybody gets the text as it is written.
    examples: Vec<Example>,
}

/// It is rendered by a template of its own, which has escaped it.
impl HtmlSafe for Phone {}

impl Phone {
    pub fn as_written(app: &str, content: &Content) -> Self {
        Self { app: app.into(), content: content.clone(), examples: Vec::new() }
    }

    pub async fn for_list(
        fanfare: &Fanfare,
        app: &str,
        list: ListId,
        content: &Content,
    ) -> anyhow::Result<Self> {
        let mut examples = campaign::preview(fanfare, list, content).await?;
        let is_personal = examples.iter().any(|example| example.content.as_ref() != Some(content));
        if content.translations.is_empty() {
            examples.truncate(if is_personal { EXAMPLES } else { 0 });
        } else {
            let mut languages = HashSet::new();
            examples.retain(|example| {
                languages.len() < MOST_LANGUAGES && languages.insert(example.language.clone())
            });
        }
        Ok(Self { examples, ..Self::as_written(app, content) })
    }

    pub async fn showing(fanfare: &Fanfare, campaign: &Campaign) -> anyhow::Result<Self> {
        Self::for_list(fanfare, &campaign.app, campaign.list_id, &campaign.content).await
    }
}
