//! How templates put numbers, names and messages into words.

use std::fmt::Display;

use askama::{Result, Values, filter_fn};

use crate::model::Explain;

/// `800000` as `800,000`.
#[filter_fn]
pub fn grouped(count: impl Display, _: &dyn Values) -> Result<String> {
    let digits = count.to_string();
    Ok(digits.parse().map_or(digits, |count| indicatif::HumanCount(count).to_string()))
}

/// `no_device` as `No device`.
#[filter_fn]
pub fn words(name: impl Display, _: &dyn Values) -> Result<String> {
    Ok(capitalised(&name.to_string().replace(['_', '.'], " ")))
}

/// A provider, as its makers spell it.
#[filter_fn]
pub fn brand(provider: impl Display, _: &dyn Values) -> Result<String> {
    Ok(capitalised(&provider.to_string()))
}

#[filter_fn]
pub fn plain(message: impl Display, _: &dyn Values) -> Result<String> {
    Ok(sentence(&message.to_string()))
}

/// A fault, with its remedy as the pages word it.
#[filter_fn]
pub fn explained(fault: impl Explain, _: &dyn Values) -> Result<String> {
    Ok(sentence(&fault.explain(super::wording)))
}

pub fn sentence(message: &str) -> String {
    format!("{}.", capitalised(message.trim_end_matches('.')))
}

/// A provider's name takes its makers' spelling.
pub fn capitalised(text: &str) -> String {
    let (first, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
    let mut letters = first.chars();
    match first {
        "fcm" => format!("FCM{rest}"),
        "apns" => format!("APNs{rest}"),
        _ => letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters)
            .chain(rest.chars())
            .collect(),
    }
}
