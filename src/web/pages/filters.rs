//! How templates put numbers, names and messages into words.

use std::fmt::Display;

use askama::{Result, Values, filter_fn};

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
    Ok(match provider.to_string().as_str() {
        "fcm" => "FCM".into(),
        "apns" => "APNs".into(),
        name => capitalised(name),
    })
}

#[filter_fn]
pub fn plain(message: impl Display, _: &dyn Values) -> Result<String> {
    Ok(sentence(&message.to_string()))
}

/// An operation's message as a sentence, without a remedy that needs a shell.
pub fn sentence(message: &str) -> String {
    let fault = match message.rsplit_once("; ") {
        Some((fault, remedy)) if remedy.contains(" --") || remedy.contains("`fanfare ") => fault,
        _ => message,
    };
    format!("{}.", capitalised(fault.trim_end_matches('.')))
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_remedy_for_the_command_line_is_dropped() {
        assert_eq!(sentence("it has no country; name one with --region"), "It has no country.");
        assert_eq!(sentence("it is too big; shorten the text"), "It is too big; shorten the text.");
    }
}
