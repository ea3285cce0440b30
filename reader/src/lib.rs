//! Turns the files that operators really have into rows, numbers and dates. It uses no database.
//!
//! ```text
//! Source -> text or workbook -> Table -> Layout -> Numbers
//! bytes     rows of cells       sample   columns   E.164
//! ```
//!
//! A bad row is rejected with its line and cause, and never fails the file. A file that could be read
//! in two ways is [`Unreadable`] until an option says which. Memory does not grow with the rows.

mod budget;
mod console;
pub mod date;
mod formula;
mod heading;
mod layout;
mod limits;
mod lines;
pub mod msisdn;
mod numbers;
mod parts;
mod preview;
pub mod sort;
mod source;
mod table;
mod text;
mod unreadable;
mod workbook;

use serde::{Deserialize, Serialize};

pub use self::{
    formula::guarded,
    heading::key as header_key,
    layout::Layout,
    msisdn::Msisdn,
    numbers::{NumberRow, Numbers},
    preview::{Preview, PreviewRow, open_with_preview, preview},
    source::Source,
    table::{Row, Table, Watcher, is_absent},
    unreadable::Unreadable,
};

/// What settles a file that could be read in several ways.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = ReadingOptions)]
pub struct Options {
    /// The country of numbers that have no country code, as an ISO code.
    pub region: Option<String>,
    /// The column of numbers: its header, or its position from 1.
    pub column: Option<String>,
    /// The sheet of a workbook: its name, or its position from 1.
    pub sheet: Option<String>,
    /// The encoding of text that is not UTF-8 and has no byte-order mark.
    pub encoding: Option<String>,
    /// Columns that are not to be read, each by its header or its position from 1.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
}
