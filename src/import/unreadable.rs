//! Why a whole file is refused, and which option would settle it.

use serde::Serialize;

/// It travels inside `anyhow::Error`. Nothing has been stored when an import fails with one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "cause", content = "detail", rename_all = "snake_case")]
pub enum Unreadable {
    #[error("the file is empty, so there is nothing to import")]
    Empty,
    #[error("the file has a header and no rows, so there is nothing to import")]
    OnlyHeader,
    #[error("this is {0}, and neither text nor xlsx; save the list as CSV or xlsx")]
    Format(&'static str),
    #[error("this is neither text nor xlsx; if it is UTF-16 text, add --encoding utf-16le")]
    NotText,
    #[error("the file is damaged or cut short: {0}")]
    Damaged(String),
    #[error("{0}")]
    OverLimit(String),
    #[error("there is no encoding {0:?}; give --encoding a name such as windows-1252 or utf-16le")]
    UnknownEncoding(String),
    #[error("several sheets hold numbers; choose one of {} with --sheet", quoted(.0))]
    SeveralSheets(Vec<String>),
    #[error("there is no sheet {name:?}; choose one of {} with --sheet", quoted(.sheets))]
    UnknownSheet { name: String, sheets: Vec<String> },
    #[error("several columns hold phone numbers; choose one of {} with --column", quoted(.0))]
    SeveralColumns(Vec<String>),
    #[error("there is no column {name:?}; give --{} a header or a position from 1", option.replace('_', "-"))]
    UnknownColumn { option: &'static str, name: String },
    #[error("no column of the first rows holds phone numbers; if they come later, name theirs with --column")]
    NoNumberColumn,
    #[error("the numbers have no country code; name their country with --region, such as --region GB")]
    NoRegion,
    #[error("no row has a usable number (line {line}: {cause}); check --column and --region")]
    NoUsableNumber { line: u64, cause: String },
    #[error("it is not clear which column holds the tokens; name it with --token-column")]
    NoTokenColumn,
    #[error(
        "no column names the provider; name it with --provider-column, or give all rows one with --provider"
    )]
    NoProviderColumn,
    #[error("line {line}: the date {cell:?} could be day first or month first; add --date-order dmy or mdy")]
    DateOrder { line: u64, cell: String },
}

impl Unreadable {
    /// The option that may settle it, spelt as in the API. Without one, the file itself must change.
    pub fn option(&self) -> Option<&'static str> {
        Some(match self {
            Self::NotText | Self::UnknownEncoding(_) => "encoding",
            Self::SeveralSheets(_) | Self::UnknownSheet { .. } => "sheet",
            Self::SeveralColumns(_) | Self::NoNumberColumn | Self::NoUsableNumber { .. } => "column",
            Self::UnknownColumn { option, .. } => option,
            Self::NoRegion => "region",
            Self::NoTokenColumn => "token_column",
            Self::NoProviderColumn => "provider_column",
            Self::DateOrder { .. } => "date_order",
            Self::Empty | Self::OnlyHeader | Self::Format(_) | Self::Damaged(_) | Self::OverLimit(_) => {
                return None;
            }
        })
    }

    pub(super) fn damaged(error: impl ToString) -> Self {
        Self::Damaged(error.to_string())
    }
}

fn quoted(names: &[String]) -> String {
    names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}
