//! How a file's columns and provider names are read, and what about that a person should look at.

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Explain, Provider, Remedy, Wording};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Mapping {
    /// How many rows this goes by. They are the first ones.
    pub rows: u64,
    pub is_whole_file: bool,
    /// Every column, in the file's order.
    pub columns: Vec<MappedColumn>,
    /// The names in a device file's provider column, in order of name.
    pub providers: Vec<MappedProvider>,
    /// None of these stops an import.
    pub doubts: Vec<Doubt>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MappedColumn {
    /// From 1.
    pub position: usize,
    pub header: Option<String>,
    /// Empty if it is not read. It has several only if options name the column for each.
    pub read_as: Vec<ColumnRole>,
    pub decided_by: Option<Basis>,
    /// Some of its bytes did not decode.
    pub undecoded: bool,
}

/// What a column can be read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[derive(strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ColumnRole {
    Msisdn,
    /// A list keeps it for the placeholders in a campaign's text.
    Text,
    Token,
    Provider,
    UpdatedAt,
    CustomerId,
    DeviceId,
    State,
    Cause,
}

/// Why a column is read as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Choice,
    Header,
    Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MappedProvider {
    /// In lower case.
    pub name: String,
    pub rows: u64,
    /// Without one, its rows are not imported.
    pub read_as: Option<Provider>,
    /// The option `map` has it.
    pub is_chosen: bool,
}

/// Something that may not be read as its owner means it. A `column` is named as an option would name it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum Doubt {
    UnreadColumn {
        column: String,
        looks_like: ColumnRole,
    },
    Undecoded {
        column: String,
    },
    UnknownProvider {
        name: String,
        rows: u64,
    },
    /// The rows whose names found no room in the list of providers.
    ManyProviders {
        rows: u64,
    },
    NoProvider {
        rows: u64,
    },
    /// No date so far shows whether the day or the month comes first.
    DateOrder,
    Rejected {
        rows: u64,
        first_line: u64,
        first_cause: String,
    },
}

impl ColumnRole {
    /// The option that names its column, spelt as in the API. Text is what no option has named.
    pub fn option(self) -> Option<&'static str> {
        Some(match self {
            Self::Msisdn => "column",
            Self::Text => return None,
            Self::Token => "token_column",
            Self::Provider => "provider_column",
            Self::UpdatedAt => "updated_at_column",
            Self::CustomerId => "customer_id_column",
            Self::DeviceId => "device_id_column",
            Self::State => "state_column",
            Self::Cause => "cause_column",
        })
    }

    /// What such a column holds, for people.
    pub fn contents(self) -> &'static str {
        match self {
            Self::Msisdn => "phone numbers",
            Self::Text => "text for the message",
            Self::Token => "tokens",
            Self::Provider => "providers",
            Self::UpdatedAt => "dates",
            Self::CustomerId => "customer ids",
            Self::DeviceId => "device ids",
            Self::State => "states, active or retired",
            Self::Cause => "causes of retirement",
        }
    }
}

impl MappedColumn {
    /// What it is read as, and why, for people.
    pub fn reading(&self) -> String {
        let roles: Vec<_> = self.read_as.iter().map(|role| role.contents()).collect();
        let what = if roles.is_empty() { "not read".into() } else { roles.join(" and ") };
        match self.decided_by {
            Some(Basis::Choice) => format!("{what} (as chosen)"),
            Some(Basis::Header) => format!("{what} (by its header)"),
            Some(Basis::Content) => format!("{what} (by its content)"),
            None => what,
        }
    }
}

impl Doubt {
    pub fn fault(&self) -> String {
        match self {
            Self::UnreadColumn { column, looks_like: ColumnRole::UpdatedAt } => format!(
                "the column {column:?} seems to hold dates, and is not read, so a token goes to the number in \
                 its last row and not in its latest"
            ),
            Self::UnreadColumn { column, looks_like } => {
                format!("the column {column:?} seems to hold {}, and is not read", looks_like.contents())
            }
            Self::Undecoded { column } => format!("the column {column:?} has letters that did not decode"),
            Self::UnknownProvider { name, rows } => {
                format!("the provider {name:?}, in {}, is unknown and so left out", count_rows(*rows))
            }
            Self::ManyProviders { rows } => {
                format!("further unknown providers, in {}, are too many to list", count_rows(*rows))
            }
            Self::NoProvider { rows } => format!("the provider is missing in {}", count_rows(*rows)),
            Self::DateOrder => "the dates so far could be day first or month first".into(),
            Self::Rejected { rows, first_line, first_cause } => {
                format!(
                    "{} will be rejected, starting at line {first_line}: {first_cause}",
                    count_rows(*rows)
                )
            }
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        let (field, advice) = match self {
            Self::UnreadColumn { looks_like, .. } => {
                (looks_like.option()?, "if it should be read, choose it")
            }
            Self::Undecoded { .. } => ("encoding", "choose the file's encoding"),
            Self::UnknownProvider { .. } => ("map", "choose what it stands for"),
            Self::ManyProviders { .. } => ("provider_column", "choose the right column"),
            Self::NoProvider { .. } => ("provider", "choose one for such rows"),
            Self::DateOrder => ("date_order", "unless a later date settles that, choose the order"),
            Self::Rejected { .. } => return None,
        };
        Some(Remedy::Set { field, advice: advice.into() })
    }
}

impl Explain for Doubt {
    fn explain(&self, wording: Wording) -> String {
        Remedy::after(&self.fault(), self.remedy().as_ref(), wording)
    }
}

/// `1 row`, or `1,200 rows`.
pub fn count_rows(rows: u64) -> String {
    format!("{} {}", HumanCount(rows), if rows == 1 { "row" } else { "rows" })
}
