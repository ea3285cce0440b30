//! An import's options as a query string, which has no room for nested values.

use fanfare_reader::{Options, date::DateOrder};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    Provider, Refusal,
    audience::{
        device::{Columns, ImportOptions, parse_map_entry},
        preview::Purpose,
    },
};

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PreviewQuery {
    /// What the file is to be imported as. The default is `list`.
    #[param(inline)]
    pub purpose: Purpose,
    /// The country of numbers that have no country code, as an ISO code.
    region: Option<String>,
    /// The column of numbers: its header, or its position from 1.
    column: Option<String>,
    /// The sheet of a workbook: its name, or its position from 1.
    sheet: Option<String>,
    /// The encoding of text that is not UTF-8 and has no byte-order mark.
    encoding: Option<String>,
    /// Columns that are not to be read, with commas between them.
    ignore: Option<String>,
    token_column: Option<String>,
    provider_column: Option<String>,
    updated_at_column: Option<String>,
    customer_id_column: Option<String>,
    device_id_column: Option<String>,
    state_column: Option<String>,
    cause_column: Option<String>,
    /// The provider of rows that name none.
    #[param(inline)]
    provider: Option<Provider>,
    /// What names in the provider column stand for, such as `ios=fcm,web=none`.
    map: Option<String>,
    #[param(inline)]
    date_order: Option<DateOrder>,
}

impl PreviewQuery {
    pub fn options(self) -> Result<ImportOptions, Refusal> {
        let Self { region, column, sheet, encoding, provider, date_order, .. } = self;
        let ignore = items(self.ignore.as_deref()).map(String::from).collect();
        let map = items(self.map.as_deref()).map(parse_map_entry).collect::<Result<_, _>>();
        Ok(ImportOptions {
            file: Options { region, column, sheet, encoding, ignore },
            columns: Columns {
                token: self.token_column,
                provider: self.provider_column,
                updated_at: self.updated_at_column,
                customer_id: self.customer_id_column,
                device_id: self.device_id_column,
                state: self.state_column,
                cause: self.cause_column,
            },
            provider,
            map: map.map_err(|fault| Refusal::invalid("map", fault))?,
            date_order,
            ..ImportOptions::default()
        })
    }
}

fn items(list: Option<&str>) -> impl Iterator<Item = &str> {
    list.unwrap_or_default().split(',').filter(|item| !item.is_empty())
}
