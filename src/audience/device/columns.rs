//! Which column of a device file holds what.

use fanfare_reader::{Layout, Table, Unreadable, header_key};
use serde::{Deserialize, Serialize};

use crate::{
    audience::survey::Assignment,
    model::{Basis, ColumnRole},
};

/// The usual headers, without case and punctuation, and with the likeliest first.
const TOKEN: &[&str] = &[
    "token",
    "pushtoken",
    "devicetoken",
    "registrationtoken",
    "registrationid",
    "regid",
    "notificationtoken",
    "pushid",
];
const ONE_PROVIDERS_TOKEN: &[&str] =
    &["fcmtoken", "firebasetoken", "gcmtoken", "hmstoken", "huaweitoken", "apnstoken"];
const PROVIDER: &[&str] = &[
    "provider",
    "pushprovider",
    "pushservice",
    "pushtype",
    "tokentype",
    "service",
    "platform",
    "os",
    "devicetype",
    "ostype",
    "deviceos",
    "type",
];
const UPDATED_AT: &[&str] = &[
    "updatedat",
    "updated",
    "updatedon",
    "lastupdated",
    "lastupdate",
    "updatetime",
    "modifiedat",
    "modified",
    "lastmodified",
    "registeredat",
    "timestamp",
];
const CUSTOMER_ID: &[&str] = &["customerid", "custid"];
const DEVICE_ID: &[&str] = &["deviceid"];

/// Every provider's tokens are longer, and a UUID is shorter.
const SHORTEST_UNNAMED_TOKEN: usize = 40;

/// Columns whose headers are not the usual ones, each by its header or its position from 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Columns {
    pub token: Option<String>,
    pub provider: Option<String>,
    pub updated_at: Option<String>,
    pub customer_id: Option<String>,
    pub device_id: Option<String>,
    /// An export has these two. A row whose state is `retired` is stored as retired, for that cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl Columns {
    /// What a device file's columns can be read as, beside its numbers.
    pub const ROLES: [ColumnRole; 7] = [
        ColumnRole::Token,
        ColumnRole::Provider,
        ColumnRole::UpdatedAt,
        ColumnRole::CustomerId,
        ColumnRole::DeviceId,
        ColumnRole::State,
        ColumnRole::Cause,
    ];

    pub fn from_fn(named: impl FnMut(ColumnRole) -> Option<String>) -> Self {
        let [token, provider, updated_at, customer_id, device_id, state, cause] = Self::ROLES.map(named);
        Self { token, provider, updated_at, customer_id, device_id, state, cause }
    }

    /// Each role that has been given a column, with that column's name.
    pub fn named(&self) -> impl Iterator<Item = (ColumnRole, &str)> {
        let Self { token, provider, updated_at, customer_id, device_id, state, cause } = self;
        let names = [token, provider, updated_at, customer_id, device_id, state, cause];
        Self::ROLES.into_iter().zip(names).filter_map(|(role, name)| Some((role, name.as_deref()?)))
    }

    /// The named columns come first. The other roles are looked for among the columns that are left.
    pub(super) fn assign(
        &self,
        table: &Table,
        layout: &Layout,
        is_provider: impl Fn(&str) -> bool,
    ) -> Result<Vec<Assignment>, Unreadable> {
        let mut assigned = Vec::new();
        for (role, name) in self.named() {
            let column = layout.column_for(role.option().unwrap_or_default(), name)?;
            assigned.push(Assignment { column: layout.expect_read(column)?, role, basis: Basis::Choice });
        }
        let keys: Vec<_> =
            (0..layout.width).map(|at| header_key(layout.header_of(at).unwrap_or_default())).collect();
        let rows: Vec<_> = table.sample.iter().filter(|row| layout.is_data(row)).collect();
        let mostly = |column: usize, is_one: &dyn Fn(&str) -> bool| {
            rows.iter().filter(|row| is_one(row.cell(column))).count() * 2 > rows.len()
        };
        for role in Self::ROLES.into_iter().filter(|&role| self.named().all(|(named, _)| named != role)) {
            let free = unassigned(layout, &assigned);
            let those = |is_one: &dyn Fn(usize) -> bool| {
                Vec::from_iter(free.iter().copied().filter(|&at| is_one(at)))
            };
            let headed =
                usual_headers(role).iter().find_map(|name| free.iter().find(|&&at| keys[at] == *name));
            let one_providers = those(&|at| ONE_PROVIDERS_TOKEN.contains(&keys[at].as_str()));
            // Where the header does not tell, or there is none, tokens and providers are known by sight.
            let (candidates, basis) = match (headed, role) {
                (Some(&column), _) => (vec![column], Basis::Header),
                (_, ColumnRole::Token) if !one_providers.is_empty() => (one_providers, Basis::Header),
                (_, ColumnRole::Token) => (those(&|at| mostly(at, &looks_like_a_token)), Basis::Content),
                (_, ColumnRole::Provider) => (those(&|at| mostly(at, &is_provider)), Basis::Content),
                _ => continue,
            };
            if let [column] = candidates[..] {
                assigned.push(Assignment { column, role, basis });
            }
        }
        Ok(assigned)
    }
}

fn usual_headers(role: ColumnRole) -> &'static [&'static str] {
    match role {
        ColumnRole::Token => TOKEN,
        ColumnRole::Provider => PROVIDER,
        ColumnRole::UpdatedAt => UPDATED_AT,
        ColumnRole::CustomerId => CUSTOMER_ID,
        ColumnRole::DeviceId => DEVICE_ID,
        ColumnRole::State => &["state"],
        ColumnRole::Cause => &["cause"],
        ColumnRole::Msisdn | ColumnRole::Text => &[],
    }
}

/// The columns about which nothing has been decided.
pub(super) fn unassigned(layout: &Layout, assigned: &[Assignment]) -> Vec<usize> {
    let is_taken = |at: &usize| {
        *at == layout.column || layout.ignored.contains(at) || assigned.iter().any(|it| it.column == *at)
    };
    (0..layout.width).filter(|at| !is_taken(at)).collect()
}

pub(super) fn column_of(role: ColumnRole, assigned: &[Assignment]) -> Option<usize> {
    assigned.iter().find(|it| it.role == role).map(|it| it.column)
}

pub(super) fn looks_like_a_token(cell: &str) -> bool {
    cell.len() >= SHORTEST_UNNAMED_TOKEN && !cell.contains(' ')
}
