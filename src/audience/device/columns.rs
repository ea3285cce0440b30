//! Which column of a device file holds what, and what it calls the providers.

use fanfare_reader::header_key;
use fanfare_reader::{Layout, Table, Unreadable};
use serde::{Deserialize, Serialize};

use crate::Provider;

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
}

pub(super) struct Positions {
    pub token: usize,
    pub provider: Option<usize>,
    pub updated_at: Option<usize>,
    pub customer_id: Option<usize>,
    pub device_id: Option<usize>,
    /// An export has these two.
    pub state: Option<usize>,
    pub cause: Option<usize>,
}

impl Columns {
    pub(super) fn find(
        &self,
        table: &Table,
        layout: &Layout,
        is_provider: impl Fn(&str) -> bool,
    ) -> Result<Positions, Unreadable> {
        let keys: Vec<_> = layout.header.iter().map(|header| header_key(header)).collect();
        let headed = |usual: &[&str]| usual.iter().find_map(|name| keys.iter().position(|key| key == name));
        let find = |option, named: &Option<String>, usual| match named {
            Some(name) => layout.column_for(option, name).map(Some),
            None => Ok(headed(usual)),
        };
        // Where the header does not tell, or there is none, tokens and providers are known by sight.
        let rows: Vec<_> = table.sample.iter().filter(|row| layout.is_data(row)).collect();
        let only_column_of = |is_one: &dyn Fn(&str) -> bool| {
            only((0..layout.width).filter(|&column| {
                rows.iter().filter(|row| is_one(row.cell(column))).count() * 2 > rows.len()
            }))
        };
        let is_token = |cell: &str| cell.len() >= SHORTEST_UNNAMED_TOKEN && !cell.contains(' ');

        let mut one_providers =
            (0..keys.len()).filter(|&at| ONE_PROVIDERS_TOKEN.contains(&keys[at].as_str()));
        let token = find("token_column", &self.token, TOKEN)?.or_else(|| match one_providers.next() {
            Some(first) => one_providers.next().is_none().then_some(first),
            None => only_column_of(&is_token),
        });
        Ok(Positions {
            token: token.ok_or(Unreadable::NoTokenColumn)?,
            provider: find("provider_column", &self.provider, PROVIDER)?
                .or_else(|| only_column_of(&is_provider)),
            updated_at: find("updated_at_column", &self.updated_at, UPDATED_AT)?,
            customer_id: find("customer_id_column", &self.customer_id, CUSTOMER_ID)?,
            device_id: find("device_id_column", &self.device_id, DEVICE_ID)?,
            state: headed(&["state"]),
            cause: headed(&["cause"]),
        })
    }
}

fn only(mut columns: impl Iterator<Item = usize>) -> Option<usize> {
    columns.next().filter(|_| columns.next().is_none())
}

/// The provider that a cell names in one of the usual ways. `ios` is not one: its tokens may be FCM's
/// or Apple's own.
pub(super) fn usual_provider(lowercase: &str) -> Option<Provider> {
    match lowercase {
        "android" | "gms" | "firebase" | "gcm" | "google" => Some(Provider::Fcm),
        "hms" => Some(Provider::Huawei),
        name => name.parse().ok(),
    }
}
