//! A campaign's content as the fields of its form, and back.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    Refusal,
    model::{Campaign, Content, Translation},
    web::pages::form::Form,
};

/// The form for editing a campaign. It remembers what it was opened on.
pub fn editing(campaign: &Campaign, r#type: &str, content: &Content) -> Form {
    filled_in(content)
        .with("app", &campaign.app)
        .with("type", r#type)
        .with("revision", campaign.status.revision)
        .with("opened_version", campaign.status.version)
        .with("opened_type", &campaign.r#type)
}

/// The user's changes to the content that they `opened`, made again on the `current` one. Also the fields in
/// which theirs take the place of somebody else's.
pub fn rebased(form: &Form, opened: &Content, current: &Content) -> anyhow::Result<(Content, Vec<String>)> {
    // As the form would send it back untouched.
    let base = content(&filled_in(opened), opened)?;
    let [base, typed, current] = [&base, &content(form, opened)?, current].map(serde_json::to_value);
    let [base, typed, current] = [base?, typed?, current?];
    let typed_wins = merged(&base, &typed, &current);
    let current_wins = merged(&base, &current, &typed);
    let fields = typed.as_object().into_iter().flat_map(|fields| fields.keys());
    let clashes = fields
        .filter(|field| typed_wins[field] != current_wins[field])
        .map(|field| field.replace('_', " "))
        .collect();
    Ok((serde_json::from_value(typed_wins)?, clashes))
}

fn merged(base: &Value, ours: &Value, theirs: &Value) -> Value {
    let (Some(our_fields), Some(their_fields)) = (ours.as_object(), theirs.as_object()) else {
        return if ours == base { theirs } else { ours }.clone();
    };
    let fields = our_fields.keys().chain(their_fields.keys());
    let fields = fields.map(|key| (key.clone(), merged(&base[key], &ours[key], &theirs[key])));
    Value::Object(fields.filter(|(_, value)| !value.is_null()).collect())
}

/// The form with the user's mistake noted beside its field, which may be a translation's.
pub fn refused(form: Form, error: anyhow::Error) -> anyhow::Result<Form> {
    let mut name = None;
    if let Some(Refusal::InTranslation { language, refusal }) = error.downcast_ref()
        && let Refusal::Invalid { field, .. } = **refusal
    {
        let slots =
            used_slots(&form).filter(|slot| form.text(&format!("language-{slot}")).trim() == language);
        name = slots.last().map(|slot| format!("{field}-{slot}"));
    }
    Ok(form.refused(error)?.with_mistake_in(name))
}

fn filled_in(content: &Content) -> Form {
    let form = Form::default()
        .with("title", &content.title)
        .with("body", &content.body)
        .with_some("image", content.image.as_ref())
        .with_some("link", content.link.as_ref())
        .with("data", lines(&content.data))
        .with_some("language_column", content.language_column.as_ref());
    content.translations.iter().enumerate().fold(form, |form, (slot, (name, text))| {
        let [language, title, body] = translation_fields(slot);
        form.with(&language, name).with(&title, &text.title).with(&body, &text.body)
    })
}

/// The parts that cannot be mistyped.
pub fn wording(form: &Form) -> Content {
    Content {
        title: text(form, "title"),
        body: text(form, "body"),
        image: form.owned("image"),
        link: form.owned("link"),
        language_column: form.owned("language_column"),
        ..Content::default()
    }
}

pub fn content(form: &Form, old: &Content) -> Result<Content, Refusal> {
    // The API takes data that lines cannot express, so untouched lines must not be read back.
    let is_untouched = text(form, "data") == lines(&old.data).trim();
    let data = if is_untouched { old.data.clone() } else { data(form)? };
    Ok(Content { data, translations: translations(form)?, ..wording(form) })
}

pub fn translation_fields(slot: usize) -> [String; 3] {
    ["language", "title", "body"].map(|field| format!("{field}-{slot}"))
}

/// The numbers of the translations' slots that have something in them.
pub fn used_slots(form: &Form) -> impl Iterator<Item = usize> {
    let slots = (0..)
        .map(|slot| (slot, translation_fields(slot)))
        .take_while(|(_, [language, ..])| form.has(language));
    slots.filter(|(_, fields)| fields.iter().any(|field| form.given(field).is_some())).map(|(slot, _)| slot)
}

fn translations(form: &Form) -> Result<BTreeMap<String, Translation>, Refusal> {
    let mut translations = BTreeMap::new();
    for [language, title, body] in used_slots(form).map(translation_fields) {
        let language = form.text(&language).trim();
        let translation = Translation { title: text(form, &title), body: text(form, &body) };
        let fault = match translations.insert(language.into(), translation) {
            _ if language.is_empty() => "a translation names no language",
            Some(_) => "another translation names the same language",
            None => continue,
        };
        return Err(Refusal::invalid("language", fault).in_translation(Some(language)));
    }
    Ok(translations)
}

fn data(form: &Form) -> Result<BTreeMap<String, String>, Refusal> {
    let mut data = BTreeMap::new();
    for line in form.text("data").lines().filter(|line| !line.trim().is_empty()) {
        let refusal = |fault| Refusal::invalid("data", format!("{line:?} {fault}"));
        let (key, value) = line.split_once('=').ok_or_else(|| refusal("has no =; write key=value"))?;
        if data.insert(key.trim().to_owned(), value.trim().to_owned()).is_some() {
            return Err(refusal("repeats a key"));
        }
    }
    Ok(data)
}

fn lines(data: &BTreeMap<String, String>) -> String {
    data.iter().map(|(key, value)| format!("{key}={value}\n")).collect()
}

/// A browser sends every line break as two characters.
fn text(form: &Form, name: &str) -> String {
    form.text(name).trim().replace("\r\n", "\n")
}
