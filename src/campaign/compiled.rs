//! A campaign's content, made ready to give each recipient their own text in their own language.

use std::borrow::Cow;

use fanfare_providers::{Message, Payload, PayloadError, PayloadTemplate, Settings};

use super::template::{Template, Unusable};
use crate::{
    Msisdn, Refusal,
    model::{Column, Content, Remedy},
};

/// The name under which a text can use the recipient's number.
const NUMBER: &str = "msisdn";
const NUMBER_COLUMN: usize = usize::MAX;

/// The title, the body, the link if there is one, and the data's values, as a [`PayloadTemplate`] takes them.
type Texts = Vec<Template>;

#[derive(Clone, Debug)]
pub struct CompiledContent {
    language_column: Option<usize>,
    translations: Vec<(String, Texts)>,
    fallback: Texts,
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
        let column = |name: &str| columns.map_or(Ok(0), |columns| find_column(columns, name));
        let refuse = |field, Unusable { message, remedy }| Refusal::Invalid { field, message, remedy };
        let parse = |field, text: &str| Template::parse(text, column).map_err(|cause| refuse(field, cause));
        let texts = |[title_field, body_field]: [_; 2], title, body| -> Result<Texts, Refusal> {
            let link = content.link.iter().map(|link| parse("link", link));
            let data = content.data.values().map(|value| parse("data", value));
            [parse(title_field, title), parse(body_field, body)].into_iter().chain(link).chain(data).collect()
        };
        if content.language_column.is_some() == content.translations.is_empty() {
            let message = "give the column of languages and at least one translation, or neither";
            return Err(Refusal::invalid("language_column", message));
        }
        let language_column = content.language_column.as_deref().map(column).transpose();
        let mut translations = Vec::new();
        for (language, text) in &content.translations {
            translations.push((folded(language), texts(["translations"; 2], &text.title, &text.body)?));
        }
        Ok(Self {
            language_column: language_column.map_err(|cause| refuse("language_column", cause))?,
            translations,
            fallback: texts(["title", "body"], &content.title, &content.body)?,
        })
    }

    /// Whether recipients' rows matter.
    pub fn is_personal(&self) -> bool {
        self.language_column.is_some() || self.fallback.iter().any(Template::is_personal)
    }

    /// Each language's texts with a stand-in for every value, which is a URL so that it can be a whole link.
    pub(super) fn samples(&self) -> impl Iterator<Item = Vec<Cow<'_, str>>> {
        let each = self.translations.iter().map(|(_, texts)| texts).chain([&self.fallback]);
        each.map(|texts| texts.iter().map(|text| text.fill(|_| "a:").unwrap_or_default()).collect())
    }

    /// Hands a recipient's texts to `then`, or says why there are none.
    fn with_texts<T>(&self, row: RecipientRow, then: impl FnOnce(&[Cow<str>]) -> T) -> Result<T, String> {
        let cells: Vec<Cell> =
            row.cells.and_then(|cells| serde_json::from_str(cells).ok()).unwrap_or_default();
        let number = std::cell::LazyCell::<String, _>::new(|| row.msisdn.to_string());
        let cell = |column: usize| {
            if column == NUMBER_COLUMN {
                number.as_str()
            } else {
                cells.get(column).map_or("", |cell| &cell.0)
            }
        };
        let translation = self.language_column.and_then(|column| self.translation(&folded(cell(column))));
        let texts = translation.unwrap_or(&self.fallback).iter().map(|text| text.fill(cell));
        let texts: Vec<_> = texts
            .collect::<Result<_, _>>()
            .map_err(|name| format!("the list has no {name} for this number"))?;
        if texts[..2].iter().any(|text| text.trim().is_empty()) {
            return Err("the title or the body comes out empty".into());
        }
        Ok(then(&texts))
    }

    /// `ur-PK` falls back on `ur`.
    fn translation(&self, language: &str) -> Option<&Texts> {
        let named = |wanted: &str| {
            self.translations.iter().find(|(known, _)| known == wanted).map(|(_, texts)| texts)
        };
        named(language).or_else(|| named(language.split_once('-')?.0))
    }

    /// The content that this was compiled from, as one recipient gets it.
    pub fn content_for(&self, content: &Content, row: RecipientRow) -> Result<Content, String> {
        self.with_texts(row, |texts| content.with_texts(texts))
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
            PayloadError::Invalid(cause) => cause,
        })
    }
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

fn find_column(columns: &[Column], name: &str) -> Result<usize, Unusable> {
    let decode =
        || Remedy::Set { field: "encoding", advice: "import the list again, and name its encoding".into() };
    let loosely = |name: &str| folded(name).replace(' ', "-");
    let exact = columns.iter().position(|column| column.name == name);
    match exact.or_else(|| columns.iter().position(|column| loosely(&column.name) == loosely(name))) {
        Some(at) if columns[at].undecoded => {
            Err(Unusable { message: format!("the column {name:?} did not decode"), remedy: Some(decode()) })
        }
        Some(at) => Ok(at),
        None if name.eq_ignore_ascii_case(NUMBER) => Ok(NUMBER_COLUMN),
        None => {
            let known: Vec<_> = columns.iter().map(|column| column.name.as_str()).chain([NUMBER]).collect();
            let message = format!("the list has no column {name:?}; it has {}", known.join(", "));
            Err(Unusable { message, remedy: columns.iter().any(|column| column.undecoded).then(decode) })
        }
    }
}
