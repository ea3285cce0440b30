//! How templates put numbers, names and messages into words.

use std::fmt::Display;

use askama::{
    Result, Values, filter_fn,
    filters::{Html, Safe, escape},
};

use crate::{campaign::split_places, model::Explain};

/// `800000` as `800,000`.
#[filter_fn]
pub fn grouped(count: impl Display, _: &dyn Values) -> Result<String> {
    let digits = count.to_string();
    Ok(digits.parse().map_or(digits, |count| indicatif::HumanCount(count).to_string()))
}

/// `no_device` as `No device`.
#[filter_fn]
pub fn words(name: impl Display, _: &dyn Values) -> Result<String> {
    Ok(capitalised(&for_a_page(&name.to_string().replace(['_', '.'], " "))))
}

/// A provider, as its makers spell it.
#[filter_fn]
pub fn brand(provider: impl Display, _: &dyn Values) -> Result<String> {
    Ok(for_a_page(&provider.to_string()))
}

/// A reason or a message, to go inside a sentence or a table.
#[filter_fn]
pub fn worded(message: impl Display, _: &dyn Values) -> Result<String> {
    Ok(for_a_page(&message.to_string()))
}

/// The same, as a sentence of its own.
#[filter_fn]
pub fn plain(message: impl Display, _: &dyn Values) -> Result<String> {
    Ok(sentence(&message.to_string()))
}

/// A fault, with its remedy as the pages word it.
#[filter_fn]
pub fn explained(fault: impl Explain, _: &dyn Values) -> Result<String> {
    Ok(sentence(&fault.explain(super::wording)))
}

/// A campaign's text as it is written. Each place reads from left to right, and has no say in the direction
/// of the text around it.
#[filter_fn]
pub fn as_written(text: impl Display, _: &dyn Values) -> Result<Safe<String>> {
    let mut html = String::new();
    for (plain, place) in split_places(&text.to_string()) {
        html += &escape(plain, Html)?.0.to_string();
        if let Some(place) = place {
            html += &format!(r#"<bdi dir="ltr">{}</bdi>"#, escape(place, Html)?.0);
        }
    }
    Ok(Safe(html))
}

pub fn sentence(message: &str) -> String {
    format!("{}.", capitalised(&for_a_page(message.trim_end_matches('.'))))
}

/// Messages are written for a terminal. On a page, what is in backticks is in quotation marks, and outside
/// them a provider's name takes its makers' spelling.
fn for_a_page(mut message: &str) -> String {
    let mut text = String::new();
    while let Some((before, rest)) = message.split_once('`')
        && let Some((quoted, after)) = rest.split_once('`')
    {
        text += &format!("{}“{quoted}”", branded(before));
        message = after;
    }
    text + &branded(message)
}

pub fn branded(text: &str) -> String {
    let spelt = |word: &str| {
        let name = word.trim_end_matches([' ', ':', ';', ',', '.']);
        let brand = match name {
            "fcm" => "FCM",
            "huawei" => "Huawei",
            "apns" => "APNs",
            other => other,
        };
        format!("{brand}{}", &word[name.len()..])
    };
    text.split_inclusive(' ').map(spelt).collect()
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_spells_providers_and_quotes_settings() {
        for (message, shown) in [
            ("fcm: check `endpoint`", "FCM: check “endpoint”."),
            ("waiting for apns; huawei is held", "Waiting for APNs; Huawei is held."),
            ("[apps.demo.fcm] has no `fcm` or `", "[apps.demo.fcm] has no “fcm” or `."),
        ] {
            assert_eq!(sentence(message), shown);
        }
    }
}
