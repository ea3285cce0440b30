//! Why a whole file is refused, and which option would settle it.

use std::fmt;

use serde::Serialize;

/// It travels inside `anyhow::Error`. Nothing has been stored when an import fails with one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "cause", content = "detail", rename_all = "snake_case")]
pub enum Unreadable {
    Empty,
    OnlyHeader,
    Format(&'static str),
    NotText,
    Damaged(String),
    OverLimit(String),
    UnknownEncoding(String),
    UnknownRegion(String),
    SeveralSheets(Vec<String>),
    UnknownSheet { name: String, sheets: Vec<String> },
    SeveralColumns(Vec<String>),
    UnknownColumn { option: &'static str, name: String },
    IgnoredColumn(String),
    NoNumberColumn,
    NoRegion,
    NoUsableNumber { line: u64, cause: String },
    NoTokenColumn,
    NoProviderColumn,
    DateOrder { line: u64, cell: String },
}

impl Unreadable {
    /// What is wrong with the file.
    pub fn fault(&self) -> String {
        match self {
            Self::Empty => "the file is empty, so there is nothing to import".into(),
            Self::OnlyHeader => "the file has a header and no rows, so there is nothing to import".into(),
            Self::Format(format) => {
                format!("this is {format}, and neither text nor xlsx; save the list as CSV or xlsx")
            }
            Self::NotText => "this is neither text nor xlsx".into(),
            Self::Damaged(cause) => format!("the file is damaged or cut short: {cause}"),
            Self::OverLimit(limit) => limit.clone(),
            Self::UnknownEncoding(name) => format!("there is no encoding {name:?}"),
            Self::UnknownRegion(name) => format!("{name:?} is not the code of a country"),
            Self::SeveralSheets(_) => "several sheets hold numbers".into(),
            Self::UnknownSheet { name, .. } => format!("there is no sheet {name:?}"),
            Self::SeveralColumns(_) => "several columns hold phone numbers".into(),
            Self::UnknownColumn { name, .. } => format!("there is no column {name:?}"),
            Self::IgnoredColumn(name) => format!("the column {name:?} is needed, and cannot be left unread"),
            Self::NoNumberColumn => "no column of the first rows holds phone numbers".into(),
            Self::NoRegion => "the numbers have no country code".into(),
            Self::NoUsableNumber { line, cause } => {
                format!("no row has a usable number (line {line}: {cause})")
            }
            Self::NoTokenColumn => "it is not clear which column holds the tokens".into(),
            Self::NoProviderColumn => "no column names the provider".into(),
            Self::DateOrder { line, cell } => {
                format!("line {line}: the date {cell:?} could be day first or month first")
            }
        }
    }

    /// The option that may settle it, spelt as in the API, and what to do with that option. Without one,
    /// the file itself must change.
    pub fn remedy(&self) -> Option<(&'static str, String)> {
        let choose = |names: &[String]| {
            let quoted: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
            format!("choose one of {}", quoted.join(", "))
        };
        Some(match self {
            Self::NotText => ("encoding", "if it is UTF-16 text, name the encoding utf-16le".into()),
            Self::UnknownEncoding(_) => ("encoding", "name one such as windows-1252 or utf-16le".into()),
            Self::UnknownRegion(_) => ("region", "give an ISO code such as GB or PK".into()),
            Self::SeveralSheets(sheets) | Self::UnknownSheet { sheets, .. } => ("sheet", choose(sheets)),
            Self::SeveralColumns(columns) => ("column", choose(columns)),
            Self::UnknownColumn { option, .. } => (option, "give a header or a position from 1".into()),
            Self::IgnoredColumn(_) => ("ignore", "leave out only other columns".into()),
            Self::NoNumberColumn => ("column", "if they come later, name their column".into()),
            Self::NoRegion => ("region", "name their country, such as GB".into()),
            Self::NoUsableNumber { .. } => {
                ("column", "check the region, and name the numbers' column".into())
            }
            Self::NoTokenColumn => ("token_column", "name it".into()),
            Self::NoProviderColumn => {
                ("provider_column", "give one provider for all rows, or name their column".into())
            }
            Self::DateOrder { .. } => ("date_order", "give the order as dmy or mdy".into()),
            Self::Empty | Self::OnlyHeader | Self::Format(_) | Self::Damaged(_) | Self::OverLimit(_) => {
                return None;
            }
        })
    }

    pub fn option(&self) -> Option<&'static str> {
        self.remedy().map(|(option, _)| option)
    }

    pub(crate) fn damaged(error: impl ToString) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fault())?;
        self.remedy().map_or(Ok(()), |(_, advice)| write!(f, "; {advice}"))
    }
}
