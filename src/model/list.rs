//! Uploaded files, and the lists of numbers that are read from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ListId, Msisdn, Provider, Time, UploadId, job::JobId};

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Upload {
    pub id: UploadId,
    /// What the sender called it. It is only ever shown.
    pub name: String,
    pub size: i64,
    pub created_at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct List {
    pub id: ListId,
    /// The name of the file that it came from.
    pub name: String,
    /// The job that imported it.
    pub job: Option<JobId>,
    pub created_at: Time,
    #[serde(flatten)]
    pub summary: ImportSummary,
}

/// Where every row of a file went: `rows = rejected + duplicates + no_device + reachable`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ImportSummary {
    pub rows: u64,
    pub rejected: u64,
    pub duplicates: u64,
    /// The recipients: `no_device + reachable`.
    pub total: u64,
    /// As the devices stood during the import.
    #[serde(flatten)]
    pub reach: Reach,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Reach {
    /// Numbers without an active device at any provider that the app has configured.
    pub no_device: u64,
    pub reachable: u64,
    /// Of the reachable, those whom a promotion would leave out: as opted out, and otherwise as capped.
    pub opted_out: u64,
    pub capped: u64,
    /// The reachable numbers' devices. A number can have several, so these may add up to more.
    pub by_provider: BTreeMap<Provider, u64>,
    /// Devices that will get nothing, because the app has no credentials for their provider.
    pub unconfigured: BTreeMap<Provider, u64>,
}

/// One of a list's columns, other than its numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Column {
    /// Its header. One that is missing or repeated becomes `column_3`, by its position in the file.
    pub name: String,
    /// Its header or one of its cells has bytes that did not decode, and holds U+FFFD in their place.
    pub undecoded: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Recipient {
    pub msisdn: Msisdn,
    pub line: u64,
    /// A JSON array in the order of the list's columns. Cells past its end are empty.
    pub cells: Option<String>,
}

/// A row that gave no number.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rejected {
    pub line: i64,
    pub cause: String,
    pub cell: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RowProblem {
    pub line: u64,
    pub cause: String,
}
