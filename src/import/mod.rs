//! Reads the files that operators really have, and stores lists of recipients.
//!
//! ```text
//! Source -> text or workbook -> Table -> Layout -> Numbers -> sort -> List
//! bytes     rows of cells       sample   columns   E.164      once each
//! ```
//!
//! A bad row is rejected with its line and cause, and never fails the file. A file that could be read
//! in two ways is [`Unreadable`] until an option says which. Memory does not grow with the rows.

pub(crate) mod bulk;
mod console;
pub(crate) mod heading;
pub(crate) mod layout;
mod limits;
mod lines;
mod list;
mod numbers;
mod preview;
mod reach;
mod recipients;
pub(crate) mod sort;
mod source;
pub(crate) mod table;
mod text;
mod unreadable;
mod workbook;

use serde::{Deserialize, Serialize};

pub use self::{
    list::{List, ListId, Sum, clean_up, dry_run, list, needs_clean_up, rejected_rows},
    numbers::{Entry, Numbers},
    preview::{Preview, PreviewRow, preview},
    reach::{Reach, reach},
    recipients::{Column, Recipient, Rejected},
    source::Source,
    table::Row,
    unreadable::Unreadable,
};
use crate::Config;

/// What settles a file that could be read in several ways.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(utoipa::ToSchema, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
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
}

impl Options {
    /// With the configured region, unless these options name their own.
    pub fn or_configured(&self, config: &Config) -> Self {
        Self { region: self.region.clone().or_else(|| config.region.clone()), ..self.clone() }
    }
}
