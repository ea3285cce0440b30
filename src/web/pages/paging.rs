//! Long tables, newest first, a page at a time.

use super::{form::Form, frame::Frame};
use crate::Refusal;

pub const ROWS: usize = 50;

/// The id below which this page starts.
pub fn before(query: &Form) -> Result<Option<i64>, Refusal> {
    query.parsed("before", "an id")
}

/// The address of the next page, under the same filters, if this one is full.
pub fn older<T>(frame: &Frame, rows: &[T], id: impl Fn(&T) -> i64) -> Option<String> {
    let before = format!("before={}", id(rows.get(ROWS - 1)?));
    let query = frame.address.query().unwrap_or_default().split_terminator('&');
    let pairs: Vec<_> = query.filter(|pair| !pair.starts_with("before=")).chain([before.as_str()]).collect();
    Some(format!("{}?{}", frame.address.path(), pairs.join("&")))
}
