//! A campaign's content, made ready to give each recipient their own text in their own language.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use fanfare_providers::{Message, Payload, PayloadError, PayloadTemplate, Settings};

use super::template::{Template, Unfilled, Unusable};
use crate::{
    Msisdn, Refusal,
    model::{Column, Content, Remedy},
};

/// The name under which a text can use the recipient's number.
const NUMBER: &str = "msisdn";
const NUMBER_COLUMN: usize = usize::MAX;

/// What one recipient's values may come to before no provider is asked. Providers take 4,096 bytes.
const VALUE_BYTES: usize = 128 << 10;

/// One language's title and body.
type Texts = [Template; 2];

/// A clone shares the templates.
#[derive(Clone, Debug)]
pub struct CompiledContent {
    language_column: Option<usize>,
    translations: Arc<[(String, Texts)]>,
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
            let texts = [parse("translations", &text.title)?, parse("translations", &text.body)?];
            translations.push((folded(language), texts));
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
        let places = self.languages().flatten().chain(&*self.shared).flat_map(Template::columns);
        places.chain(self.language_column).filter(|&column| column != NUMBER_COLUMN).collect()
    }

    /// Each language's texts with a stand-in for every value, which is a URL so that it can be a whole link.
    pub(super) fn samples(&self) -> impl Iterator<Item = Vec<Cow<'_, str>>> {
        self.languages().map(|texts| self.fill(texts, |_| "a:").unwrap_or_default())
    }

    fn languages(&self) -> impl Iterator<Item = &Texts> {
        self.translations.iter().map(|(_, texts)| texts).chain([&*self.fallback])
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
        let texts = self
            .fill(translation.unwrap_or(&self.fallback), cell)
            .map_err(|unfilled| unfilled.to_string())?;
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

fn loosely(name: &str) -> String {
    folded(name).replace(' ', "-")
}

/// A list's columns by name, so that a text with many places does not search them for each.
struct Columns<'a> {
    all: &'a [Column],
    exact: HashMap<&'a str, usize>,
    loose: HashMap<String, usize>,
}

impl<'a> Columns<'a> {
    fn new(all: &'a [Column]) -> Self {
        // Backwards, so that the first of two with one name is kept.
        let names = || all.iter().enumerate().rev().map(|(at, column)| (column.name.as_str(), at));
        Self { all, exact: names().collect(), loose: names().map(|(name, at)| (loosely(name), at)).collect() }
    }

    fn find(&self, name: &str) -> Result<usize, Unusable> {
        let columns = self.all;
        let decode = || Remedy::Set {
            field: "encoding",
            advice: "import the list again, and name its encoding".into(),
        };
        match self.exact.get(name).or_else(|| self.loose.get(&loosely(name))).copied() {
            Some(at) if columns[at].undecoded => Err(Unusable {
                message: format!("the column {name:?} did not decode"),
                remedy: Some(decode()),
            }),
            Some(at) => Ok(at),
            None if name.eq_ignore_ascii_case(NUMBER) => Ok(NUMBER_COLUMN),
            None => {
                let known: Vec<_> =
                    columns.iter().map(|column| column.name.as_str()).chain([NUMBER]).collect();
                let message = format!("the list has no column {name:?}; it has {}", known.join(", "));
                Err(Unusable { message, remedy: columns.iter().any(|column| column.undecoded).then(decode) })
            }
        }
    }
}
