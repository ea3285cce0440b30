//! Long tables, newest first, a page at a time.

use super::{form::Form, frame::Frame};
use crate::Refusal;

const SHOWN: usize = 50;
/// How many to read. The one beyond the page shows that there is another page.
pub const ROWS: usize = SHOWN + 1;

/// The id below which this page starts.
pub fn before(query: &Form) -> Result<Option<i64>, Refusal> {
    query.parsed("before", "an id")
}

/// Cuts the rows to a page. If that leaves some out, it returns their address, under the same filters.
pub fn older<T>(frame: &Frame, rows: &mut Vec<T>, id: impl Fn(&T) -> i64) -> Option<String> {
    rows.get(SHOWN)?;
    rows.truncate(SHOWN);
    let before = format!("before={}", id(rows.last()?));
    let query = frame.address.query().unwrap_or_default().split_terminator('&');
    let pairs: Vec<_> = query.filter(|pair| !pair.starts_with("before=")).chain([before.as_str()]).collect();
    Some(format!("{}?{}", frame.address.path(), pairs.join("&")))
}
