//! A campaign's content, made ready to give each recipient their own text in their own language.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use fanfare_providers::{Message, Payload, PayloadError, PayloadTemplate, Settings};

use super::{
    columns::{Columns, NUMBER_COLUMN, folded},
    template::{Template, Unfilled, Unusable},
};
use crate::{
    Msisdn, Refusal,
    model::{Column, Content},
};

/// What one recipient's values may come to before no provider is asked. Providers take 4,096 bytes.
const VALUE_BYTES: usize = 128 << 10;

/// One language's title and body.
type Texts = [Template; 2];

#[derive(Debug)]
struct Language {
    name: String,
    folded: String,
    texts: Texts,
}

/// A clone shares the templates.
#[derive(Clone, Debug)]
pub struct CompiledContent {
    language_column: Option<usize>,
    translations: Arc<[Language]>,
    fallback: Arc<Texts>,
    /// The link if there is one, and the data's values, which are the same in every language.
    shared: Arc<[Template]>,
}

/// A recipient, with the other cells of their row as the store keeps them.
#[derive(Clone, Copy)]
pub struct RecipientRow<'a> {
    pub msisdn: Msisdn,
    pub cells: Option<&'a str>,
}

/// Makes one provider's payloads.
pub struct Composer {
    compiled: CompiledContent,
    template: PayloadTemplate,
}

/// A cell, which is copied only if JSON had to escape it.
#[derive(serde::Deserialize)]
struct Cell<'a>(#[serde(borrow)] Cow<'a, str>);

impl CompiledContent {
    /// Without `columns`, as before the list is read, any name passes.
    pub fn compile(content: &Content, columns: Option<&[Column]>) -> Result<Self, Refusal> {
        let columns = columns.map(Columns::new);
        let column = |name: &str| columns.as_ref().map_or(Ok(0), |columns| columns.find(name));
        let refuse = |field, Unusable { message, remedy }| Refusal::Invalid { field, message, remedy };
        let parse = |field, text: &str| Template::parse(text, column).map_err(|cause| refuse(field, cause));
        if content.language_column.is_some() == content.translations.is_empty() {
            let message = "give the column of languages and at least one translation, or neither";
            return Err(Refusal::invalid("language_column", message));
        }
        let language_column = content.language_column.as_deref().map(column).transpose();
        let mut translations = Vec::new();
        for (language, text) in &content.translations {
            let parse =
                |field, text| parse(field, text).map_err(|refusal| refusal.in_translation(Some(language)));
            let texts = [parse("title", &text.title)?, parse("body", &text.body)?];
            translations.push(Language { name: language.clone(), folded: folded(language), texts });
        }
        let link = content.link.iter().map(|link| parse("link", link));
        let data = content.data.values().map(|value| parse("data", value));
        Ok(Self {
            language_column: language_column.map_err(|cause| refuse("language_column", cause))?,
            translations: translations.into(),
            fallback: Arc::new([parse("title", &content.title)?, parse("body", &content.body)?]),
            shared: link.chain(data).collect::<Result<_, _>>()?,
        })
    }

    /// Whether recipients' rows matter.
    pub fn is_personal(&self) -> bool {
        self.language_column.is_some() || self.fallback.iter().chain(&*self.shared).any(Template::is_personal)
    }

    /// The positions of the cells that any language uses.
    pub fn columns(&self) -> BTreeSet<usize> {
        let places =
            self.languages().flat_map(|(_, texts)| texts).chain(&*self.shared).flat_map(Template::columns);
        places.chain(self.language_column).filter(|&column| column != NUMBER_COLUMN).collect()
    }

    /// Each language's texts with a stand-in for every value, which is a URL so that it can be a whole link.
    pub(super) fn samples(&self) -> impl Iterator<Item = (Option<&str>, Vec<Cow<'_, str>>)> {
        self.languages().map(|(language, texts)| (language, self.fill(texts, |_| "a:").unwrap_or_default()))
    }

    /// The main text comes first, so that a fault in what all share is not laid to a translation.
    fn languages(&self) -> impl Iterator<Item = (Option<&str>, &Texts)> {
        let translations = self.translations.iter().map(|it| (Some(it.name.as_str()), &it.texts));
        [(None, &*self.fallback)].into_iter().chain(translations)
    }

    /// Refuses `{name}` where that is a column, since other tools write a place so. Data is left alone, because
    /// an app may fill such places itself.
    pub(super) fn expect_double_braces(&self, has_link: bool, columns: &[Column]) -> Result<(), Refusal> {
        let columns = Columns::new(columns);
        let texts = self
            .languages()
            .flat_map(|(language, [title, body])| [(language, "title", title), (language, "body", body)]);
        let link = self.shared.first().filter(|_| has_link).map(|link| (None, "link", link));
        for (language, field, text) in texts.chain(link) {
            if let Some(name) = text.in_single_braces().find(|name| columns.position(name).is_some()) {
                let message = format!(
                    r#"did you mean the column? For its value write {{{{ {name} }}}}, or to send the braces themselves, {{{{ "{{" }}}}{name}}}"#
                );
                return Err(Refusal::invalid(field, message).in_translation(language));
            }
        }
        Ok(())
    }

    /// The title, the body, the link if there is one, and the data's values, as a [`PayloadTemplate`] takes them.
    fn fill<'a>(
        &'a self,
        texts: &'a Texts,
        cell: impl Fn(usize) -> &'a str,
    ) -> Result<Vec<Cow<'a, str>>, Unfilled<'a>> {
        let mut room = VALUE_BYTES;
        texts.iter().chain(&*self.shared).map(|text| text.fill(&cell, &mut room)).collect()
    }

    /// Hands a recipient's texts to `then`, or says why there are none.
    fn with_texts<T>(&self, row: RecipientRow, then: impl FnOnce(&[Cow<str>]) -> T) -> Result<T, String> {
        let cells = row.cells();
        let number = std::cell::LazyCell::<String, _>::new(|| row.msisdn.to_string());
        let cell = |column: usize| {
            if column == NUMBER_COLUMN {
                number.as_str()
            } else {
                cells.get(column).map_or("", |cell| &cell.0)
            }
        };
        let translation = self.language_column.and_then(|column| self.translation(cell(column)));
        let texts = self
            .fill(translation.map_or(&self.fallback, |it| &it.texts), cell)
            .map_err(|unfilled| unfilled.to_string())?;
        if texts[..2].iter().any(|text| text.trim().is_empty()) {
            return Err("the title or the body comes out empty".into());
        }
        Ok(then(&texts))
    }

    /// `ur-PK` falls back on `ur`.
    fn translation(&self, value: &str) -> Option<&Language> {
        let value = folded(value);
        let named = |wanted: &str| self.translations.iter().find(|language| language.folded == wanted);
        named(&value).or_else(|| named(value.split_once('-')?.0))
    }

    /// The name of the translation that a value of the language column chooses.
    pub(super) fn chosen_by(&self, value: &str) -> Option<&str> {
        self.translation(value).map(|language| language.name.as_str())
    }

    /// The name of the translation that a recipient gets.
    pub(super) fn language_of(&self, row: RecipientRow) -> Option<&str> {
        self.chosen_by(&row.cell(self.language_column?))
    }

    /// The content that this was compiled from, as one recipient gets it.
    pub fn content_for(&self, content: &Content, row: RecipientRow) -> Result<Content, String> {
        self.with_texts(row, |texts| content.with_texts(texts))
    }
}

impl<'a> RecipientRow<'a> {
    /// From a row as the store gives it.
    pub fn of((msisdn, cells): &'a (Msisdn, Option<String>)) -> Self {
        Self { msisdn: *msisdn, cells: cells.as_deref() }
    }

    pub(super) fn cell(self, column: usize) -> Cow<'a, str> {
        self.cells().into_iter().nth(column).map(|cell| cell.0).unwrap_or_default()
    }

    fn cells(self) -> Vec<Cell<'a>> {
        self.cells.and_then(|cells| serde_json::from_str(cells).ok()).unwrap_or_default()
    }
}

impl Composer {
    /// `model` is the campaign's message, whose own texts do not matter.
    pub fn new(compiled: CompiledContent, settings: &Settings, model: &Message) -> Self {
        Self { compiled, template: PayloadTemplate::new(settings, model) }
    }

    pub fn is_personal(&self) -> bool {
        self.compiled.is_personal()
    }

    /// The payload for one recipient, or the reason that they fail with.
    pub fn payload(&self, row: RecipientRow) -> Result<Payload, String> {
        self.compiled.with_texts(row, |texts| self.template.fill(texts))?.map_err(|error| match error {
            // Without the size, so that such recipients are counted under one reason.
            PayloadError::TooBig { provider, .. } => format!("the message comes out too big for {provider}"),
            PayloadError::Invalid(_, cause) => cause,
        })
    }
}
