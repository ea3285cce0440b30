//! The provider's message that is made of a campaign's content, and whether providers would take it.

use std::{borrow::Cow, collections::BTreeMap};

use fanfare_providers::Message;

use super::CompiledContent;
use crate::{
    Config, Refusal, Time,
    config::{App, Type},
    model::{Campaign, Content},
};

impl Content {
    /// `label` is the id that the app and the provider's analytics see.
    pub(crate) fn message(self, label: String, kind: &Type, now: Time) -> Message {
        let Self { title, body, image, link, data, .. } = self;
        Message {
            title,
            body,
            image,
            link,
            data,
            tag: format!("fanfare-{label}"),
            analytics_label: label.clone(),
            label,
            lifetime: kind.lifetime,
            sent_at: now.into(),
            channel: kind.channel.clone(),
            sound: kind.sound.clone(),
            category: kind.category.clone(),
            importance: kind.importance.clone(),
            ..Message::default()
        }
    }

    /// One language of this, with its title, body, link and data values replaced in that order.
    pub(super) fn with_texts(&self, texts: &[Cow<str>]) -> Self {
        let mut filled = Self { language_column: None, translations: BTreeMap::new(), ..self.clone() };
        let Self { title, body, link, data, .. } = &mut filled;
        for (place, text) in [title, body].into_iter().chain(link).chain(data.values_mut()).zip(texts) {
            *place = text.to_string();
        }
        filled
    }

    /// Refuses what one of the app's providers would refuse for everybody. Returns the bytes that are left
    /// for the longest language, before any personal values.
    pub fn check(&self, app: &App, kind: &Type, now: Time) -> Result<usize, Refusal> {
        let compiled = CompiledContent::compile(self, None)?;
        compiled.samples().try_fold(usize::MAX, |left, texts| {
            Ok(left.min(self.with_texts(&texts).check_as_written(app, kind, now)?))
        })
    }

    /// The same for text that has no places.
    pub(crate) fn check_as_written(self, app: &App, kind: &Type, now: Time) -> Result<usize, Refusal> {
        for (field, text) in [("title", &self.title), ("body", &self.body)] {
            if text.trim().is_empty() {
                return Err(Refusal::invalid(field, format!("the {field} is empty")));
            }
        }
        // The id is not known yet, and its digits count towards the size.
        let message = self.message("9".repeat(16), kind, now);
        app.settings().try_fold(usize::MAX, |left, settings| {
            Ok(left.min(
                settings.payload(&message).map_err(|error| Refusal::invalid("body", error))?.bytes_left(),
            ))
        })
    }
}

impl Campaign {
    /// Its message, with the places still in the text.
    pub(crate) fn message(&self, config: &Config, now: Time) -> Result<Message, Refusal> {
        Ok(self.content.clone().message(self.id.to_string(), config.kind(&self.r#type)?, now))
    }
}
