//! The provider's message that is made of a campaign's content, and whether providers would take it.

use std::borrow::Cow;

use fanfare_providers::{Message, PayloadError};

use super::CompiledContent;
use crate::{
    Config, Refusal, Time,
    config::{App, Type},
    model::{Campaign, Column, Content},
};

// Providers take 4,096 bytes. These leave room for places, which are often longer than their values.
const TEXT_BYTES: usize = 16 << 10;
const DATA_BYTES: usize = 32 << 10;
const DATA_KEYS: usize = 1000;
const TRANSLATIONS: usize = 500;
const TRANSLATION_BYTES: usize = 1 << 20;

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
        let mut filled = Self {
            image: self.image.clone(),
            link: self.link.clone(),
            data: self.data.clone(),
            ..Self::default()
        };
        let Self { title, body, link, data, .. } = &mut filled;
        for (place, text) in [title, body].into_iter().chain(link).chain(data.values_mut()).zip(texts) {
            *place = text.to_string();
        }
        filled
    }

    /// Refuses what is too large to be worth compiling. It is for new content only: what was stored under
    /// other limits must still be shown and sent.
    pub(crate) fn check_limits(&self) -> Result<(), Refusal> {
        let within = |field, what: &str, amount: usize, most: usize, unit: &str| {
            if amount <= most {
                return Ok(());
            }
            Err(Refusal::invalid(field, format!("{what} has {amount} {unit}, and the limit is {most}")))
        };
        for (field, what, text) in [
            ("title", "the title", Some(&self.title)),
            ("body", "the body", Some(&self.body)),
            ("image", "the image's address", self.image.as_ref()),
            ("link", "the link", self.link.as_ref()),
            ("language_column", "the language column's name", self.language_column.as_ref()),
        ] {
            within(field, what, text.map_or(0, String::len), TEXT_BYTES, "bytes")?;
        }
        within("data", "the data", self.data.len(), DATA_KEYS, "keys")?;
        let data_bytes = self.data.iter().map(|(key, value)| key.len() + value.len()).sum();
        within("data", "the data", data_bytes, DATA_BYTES, "bytes")?;

        within("translations", "the text", self.translations.len(), TRANSLATIONS, "translations")?;
        let mut bytes = 0;
        for (language, text) in &self.translations {
            for (part, text) in [("language", language), ("title", &text.title), ("body", &text.body)] {
                let what = format!("the {part} of the translation for {language:.20}");
                within("translations", &what, text.len(), TEXT_BYTES, "bytes")?;
                bytes += text.len();
            }
        }
        within("translations", "the text", bytes, TRANSLATION_BYTES, "bytes of translations")
    }

    /// Refuses what one of the app's providers would refuse for everybody. Returns the bytes that are left
    /// for the longest language, before any personal values.
    pub fn check(&self, app: &App, kind: &Type, now: Time) -> Result<usize, Refusal> {
        self.check_limits()?;
        let compiled = CompiledContent::compile(self, None)?;
        compiled.samples().try_fold(usize::MAX, |left, (language, texts)| {
            let checked = self.with_texts(&texts).check_as_written(app, kind, now);
            Ok(left.min(checked.map_err(|refusal| refusal.in_translation(language))?))
        })
    }

    /// Refuses new content that does not fit its list's columns.
    pub fn check_columns(&self, columns: &[Column]) -> Result<CompiledContent, Refusal> {
        let compiled = CompiledContent::compile(self, Some(columns))?;
        compiled.expect_double_braces(self.link.is_some(), columns)?;
        Ok(compiled)
    }

    /// As [`Self::check`], for text that has no places.
    pub(crate) fn check_as_written(self, app: &App, kind: &Type, now: Time) -> Result<usize, Refusal> {
        self.check_limits()?;
        for (field, text) in [("title", &self.title), ("body", &self.body)] {
            if text.trim().is_empty() {
                return Err(Refusal::invalid(field, format!("the {field} is empty")));
            }
        }
        // The id is not known yet, and its digits count towards the size.
        let message = self.message("9".repeat(16), kind, now);
        app.settings().try_fold(usize::MAX, |left, settings| match settings.payload(&message) {
            Ok(payload) => Ok(left.min(payload.bytes_left())),
            Err(PayloadError::Invalid(field, cause)) => Err(Refusal::invalid(field, cause)),
            Err(too_big) => Err(Refusal::invalid("body", too_big)),
        })
    }
}

impl Campaign {
    /// Its message, with the places still in the text.
    pub(crate) fn message(&self, config: &Config, now: Time) -> Result<Message, Refusal> {
        Ok(self.content.clone().message(self.id.to_string(), config.kind(&self.r#type)?, now))
    }
}
