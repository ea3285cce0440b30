//! A campaign's content as the fields of its form, and back.

use std::collections::BTreeMap;

use crate::{
    Refusal,
    model::{Campaign, Content, Translation},
    web::pages::form::Form,
};

pub fn filled_in(Campaign { app, r#type, content, .. }: &Campaign) -> Form {
    let form = Form::default()
        .with("app", app)
        .with("type", r#type)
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
    let refusal = |fault| Refusal::invalid("language_column", fault);
    let mut translations = BTreeMap::new();
    for [language, title, body] in used_slots(form).map(translation_fields) {
        let language = form.owned(&language).ok_or_else(|| refusal("a translation names no language"))?;
        if translations
            .insert(language, Translation { title: text(form, &title), body: text(form, &body) })
            .is_some()
        {
            return Err(refusal("two translations name the same language"));
        }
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
