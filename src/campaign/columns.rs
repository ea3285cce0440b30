//! Finds the column of a list that a text names.

use std::collections::HashMap;

use super::template::Unusable;
use crate::model::{Column, Remedy};

/// The name under which a text can use the recipient's number.
const NUMBER: &str = "msisdn";
pub(super) const NUMBER_COLUMN: usize = usize::MAX;

pub(super) fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

fn loosely(name: &str) -> String {
    folded(name).replace(' ', "-")
}

/// A list's columns by name, so that a text with many places does not search them for each.
pub(super) struct Columns<'a> {
    all: &'a [Column],
    exact: HashMap<&'a str, usize>,
    loose: HashMap<String, usize>,
}

impl<'a> Columns<'a> {
    pub fn new(all: &'a [Column]) -> Self {
        // Backwards, so that the first of two with one name is kept.
        let names = || all.iter().enumerate().rev().map(|(at, column)| (column.name.as_str(), at));
        Self { all, exact: names().collect(), loose: names().map(|(name, at)| (loosely(name), at)).collect() }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.loose.get(&loosely(name))).copied()
    }

    pub fn find(&self, name: &str) -> Result<usize, Unusable> {
        let columns = self.all;
        let decode = || Remedy::Set {
            field: "encoding",
            advice: "import the list again, and name its encoding".into(),
        };
        match self.position(name) {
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
