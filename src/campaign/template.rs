//! Text with places for a list's columns: `Hello {{ name | default("there") }}`.
//!
//! A value is copied into its place and never looked at again, so nothing in a list can be evaluated. A
//! column's name may be any text, as headers are.

use std::borrow::Cow;

use crate::model::Remedy;

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Value { name: String, column: usize, default: Option<String>, is_url_encoded: bool },
}

/// Why a text cannot be used.
#[derive(Debug)]
pub struct Unusable {
    pub message: String,
    pub remedy: Option<Remedy>,
}

/// Why a recipient has no text.
#[derive(Debug, thiserror::Error)]
pub enum Unfilled<'a> {
    /// The cell of this column is empty, and its place has no default.
    #[error("the list has no {0} for this number")]
    Empty(&'a str),
    #[error("the message comes out too big for any provider")]
    TooBig,
}

impl From<String> for Unusable {
    fn from(message: String) -> Self {
        Self { message, remedy: None }
    }
}

impl Template {
    /// `column` finds a name's position among the cells, or says why it cannot.
    pub fn parse(mut text: &str, column: impl Fn(&str) -> Result<usize, Unusable>) -> Result<Self, Unusable> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once("{{") {
            let unclosed = r#"a {{ is not closed; for the braces themselves, write {{ "{{" }}"#;
            let (place, after) = split_outside_quotes(rest, "}}").ok_or_else(|| unclosed.to_owned())?;
            pieces.extend([Piece::Text(before.into()), Piece::parse(place.trim(), &column)?]);
            text = after;
        }
        pieces.push(Piece::Text(text.into()));
        Ok(Self(pieces))
    }

    pub fn is_personal(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Value { .. }))
    }

    /// The column of each place.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Value { column, .. } => Some(*column),
            Piece::Text(_) => None,
        })
    }

    /// Whatever stands between single braces.
    pub fn in_single_braces(&self) -> impl Iterator<Item = &str> {
        let texts = self.0.iter().filter_map(|piece| match piece {
            Piece::Text(text) => Some(text),
            Piece::Value { .. } => None,
        });
        texts.flat_map(|text| text.split('{').skip(1)).filter_map(|rest| Some(rest.split_once('}')?.0.trim()))
    }

    /// Each value's bytes are taken from `room`, since a short text can repeat a long cell many times.
    pub fn fill<'a>(
        &'a self,
        cell: impl Fn(usize) -> &'a str,
        room: &mut usize,
    ) -> Result<Cow<'a, str>, Unfilled<'a>> {
        if let [Piece::Text(text)] = &self.0[..] {
            return Ok(text.into());
        }
        let mut filled = String::with_capacity(128);
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => filled.push_str(text),
                Piece::Value { name, column, default, is_url_encoded } => {
                    let value = Some(cell(*column)).filter(|value| !value.trim().is_empty());
                    let value = value.or(default.as_deref()).ok_or(Unfilled::Empty(name))?;
                    *room = room.checked_sub(value.len()).ok_or(Unfilled::TooBig)?;
                    if *is_url_encoded {
                        filled.extend(percent_encoding::utf8_percent_encode(
                            value,
                            percent_encoding::NON_ALPHANUMERIC,
                        ));
                    } else {
                        filled.push_str(value);
                    }
                }
            }
        }
        Ok(filled.into())
    }
}

impl Piece {
    fn parse(place: &str, column: impl Fn(&str) -> Result<usize, Unusable>) -> Result<Self, Unusable> {
        if let Some(text) = unquoted(place) {
            return Ok(Self::Text(text.into()));
        }
        let mut parts = std::iter::successors(Some(next_part(place)), |(_, rest)| rest.map(next_part))
            .map(|(part, _)| part);
        let name = parts.next().unwrap_or_default();
        let mut default = None;
        let mut is_url_encoded = false;
        for filter in parts {
            let argument = filter.strip_prefix("default(").and_then(|rest| rest.strip_suffix(')'));
            match argument.and_then(|argument| unquoted(argument.trim())) {
                Some(text) => default = Some(text.into()),
                None if filter == "urlencode" => is_url_encoded = true,
                None => {
                    return Err(format!(
                        r#"{filter:?} is not a filter; there are default("text") and urlencode"#
                    )
                    .into());
                }
            }
        }
        Ok(Self::Value { name: name.into(), column: column(name)?, default, is_url_encoded })
    }
}

/// A text as it is written, in stretches that each have the place that follows them, braces included.
pub fn split_places(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let split =
            text.find("{{").and_then(|start| Some((start, split_outside_quotes(&text[start..], "}}")?.1)));
        let Some((start, after)) = split else { return Some((text, None)) };
        rest = Some(after);
        Some((&text[..start], Some(&text[start..text.len() - after.len()])))
    })
}

fn next_part(text: &str) -> (&str, Option<&str>) {
    split_outside_quotes(text, "|").map_or((text.trim(), None), |(part, rest)| (part.trim(), Some(rest)))
}

/// It reads only as far as the separator, and each byte once, which keeps parsing linear.
fn split_outside_quotes<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let bytes = text.as_bytes();
    let mut is_quoted = false;
    let at = (0..bytes.len()).find(|&at| {
        is_quoted ^= bytes[at] == b'"';
        !is_quoted && bytes[at..].starts_with(separator.as_bytes())
    })?;
    Some((&text[..at], &text[at + separator.len()..]))
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|text| !text.contains(quote)))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn fill(template: &str, value: &str) -> Result<String, String> {
        let column = |name: &str| if name == "First name" { Ok(0) } else { Err(format!("no {name}").into()) };
        Template::parse(template, column)
            .map_err(|unusable| unusable.message)?
            .fill(|_| value, &mut 100)
            .map(Into::into)
            .map_err(|unfilled| unfilled.to_string())
    }

    #[test]
    fn places_defaults_and_mistakes() {
        for (template, value, expected) in [
            ("Hi {{First name}}!", "Ali", Ok("Hi Ali!")),
            (r#"{{ First name | default("a | b }}") }}"#, " ", Ok("a | b }}")),
            ("{{ First name|default('') }}.", "", Ok(".")),
            ("?n={{ First name | urlencode }}", "A&B", Ok("?n=A%26B")),
            (r#"{{ "{{" }} {"a":{"b":1}}"#, "", Ok(r#"{{ {"a":{"b":1}}"#)),
            ("{{ First name }}", "", Err("has no First name")),
            ("{{ First name }}{{ First name }}", &"x".repeat(51), Err("too big")),
            ("{{ age }}", "", Err("no age")),
            ("{{ First name", "", Err("not closed")),
            ("{{ First name | upper }}", "", Err("not a filter")),
        ] {
            match (fill(template, value), expected) {
                (Ok(filled), Ok(expected)) => assert_eq!(filled, expected),
                (Err(error), Err(expected)) => assert!(error.contains(expected), "{error}"),
                other => panic!("{template}: {other:?}"),
            }
        }
    }

    /// Counting the quotes afresh at each `}}` would take hours.
    #[test]
    fn a_quote_that_is_never_closed_is_read_once() {
        let template = format!("{{{{\"{}", "}}".repeat(3_000_000));
        assert!(fill(&template, "").unwrap_err().contains("not closed"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn a_value_goes_out_exactly_as_written(value in r#"x[{}|"'%a ع]{0,12}"#, junk in r#"[{}|"'()a ع]{0,16}"#) {
            prop_assert_eq!(fill("<{{ First name }}>", &value), Ok(format!("<{value}>")));
            // No template can cause a panic.
            let _ = fill(&junk, &value);
        }
    }
}
