//! An import's options as the fields of a form, and back.
//!
//! A column's field is `read:` and its position or header. A provider's is `map:` and its name in the file.

use askama::filters::urlencode_strict;
use fanfare_reader::{Options, date::DateOrder};

use super::form::Form;
use crate::{
    Provider, Refusal,
    audience::{
        device::{Columns, ImportOptions, NO_PROVIDER, parse_map_entry},
        preview::Purpose,
        upload::Requested,
    },
    model::{ColumnRole, UploadId},
};

pub const READ: &str = "read:";
pub const MAP: &str = "map:";
/// The value of a column that is not to be read.
pub const IGNORE: &str = "ignore";
/// The sheet whose columns the form was showing.
const SHOWN_SHEET: &str = "shown_sheet";

/// It passes over what is mistyped, so that the preview goes on while somebody types.
pub fn options(form: &Form) -> ImportOptions {
    let [region, column, sheet, encoding] =
        ["region", "column", "sheet", "encoding"].map(|name| form.owned(name));
    let read_as = |wanted: &str| -> Vec<String> {
        // The column of numbers has no field of its own, but may have had one a moment ago.
        let choices =
            form.under(READ).filter(|(name, role)| *role == wanted && column.as_deref() != Some(name));
        choices.map(|(name, _)| name.into()).collect()
    };
    let columns = Columns::from_fn(|role| read_as(&role.to_string()).pop());
    let ignore = read_as(IGNORE);
    let chosen = form.under(MAP).map(|(name, provider)| (name.into(), provider.parse().ok()));
    ImportOptions {
        file: Options { region, column, sheet, encoding, ignore },
        columns,
        provider: form.text("provider").parse().ok(),
        map: typed_names(form).flatten().chain(chosen).collect(),
        date_order: form.text("date_order").parse().ok(),
        full: form.is_ticked("full"),
        confirm: form.is_ticked("confirm"),
    }
}

/// Refuses what [`options`] would pass over.
pub fn check(form: &Form) -> Result<(), Refusal> {
    form.parsed::<Provider>("provider", "a provider")?;
    form.parsed::<DateOrder>("date_order", "an order of dates")?;
    for entry in typed_names(form) {
        let (name, provider) = entry.map_err(|fault| Refusal::invalid("map", fault))?;
        let chosen = form.given(&format!("{MAP}{}", name.trim().to_lowercase()));
        if chosen.is_some_and(|chosen| chosen.parse().ok() != provider) {
            return Err(Refusal::invalid(
                "map",
                format!("{name:?} has another provider in the list below; keep one"),
            ));
        }
    }
    Ok(())
}

fn typed_names(form: &Form) -> impl Iterator<Item = Result<(String, Option<Provider>), String>> {
    form.text("map").split(',').filter(|entry| !entry.trim().is_empty()).map(parse_map_entry)
}

pub fn has_changed_sheet(form: &Form) -> bool {
    form.has(SHOWN_SHEET) && form.given(SHOWN_SHEET) != form.given("sheet")
}

/// A position means nothing on another sheet, so what was chosen for the old one's columns is dropped.
pub fn for_its_sheet(form: Form) -> Form {
    if !has_changed_sheet(&form) {
        return form;
    }
    let fields: Vec<_> = form.under(READ).map(|(name, _)| format!("{READ}{name}")).collect();
    fields.iter().fold(form.with("column", ""), |form, field| form.with(field, ""))
}

/// One of an import's options.
pub struct Choice {
    pub field: String,
    pub value: String,
    /// These two are for people.
    pub label: String,
    pub shown: String,
}

/// The options that differ from their defaults.
pub fn choices(Requested { app, options, .. }: &Requested) -> Vec<Choice> {
    let ImportOptions { file, columns, provider, map, date_order, full, confirm } = options;
    let Options { region, column, sheet, encoding, ignore } = file;
    let order = date_order.map(|order| if order == DateOrder::Dmy { "dmy" } else { "mdy" });
    let plain = [
        ("app", "App", app.as_deref()),
        ("region", "Country", region.as_deref()),
        ("sheet", "Sheet", sheet.as_deref()),
        ("encoding", "Encoding", encoding.as_deref()),
        ("column", "Column of numbers", column.as_deref()),
        ("provider", "Provider where none is named", provider.map(Into::into)),
        ("date_order", "Order of dates", order),
        ("full", "Retire the devices that it lacks", full.then_some("yes")),
        ("confirm", "Even over a tenth", confirm.then_some("yes")),
    ];
    let plain = plain.into_iter().filter_map(|(field, label, value)| {
        Some(Choice { field: field.into(), value: value?.into(), label: label.into(), shown: value?.into() })
    });
    let roles = columns.named().map(|(role, name)| (name, Some(role)));
    let columns = roles.chain(ignore.iter().map(|name| (name.as_str(), None))).map(|(name, role)| Choice {
        field: format!("{READ}{name}"),
        value: role.map_or(IGNORE.into(), |role| role.to_string()),
        label: format!("Column {name}"),
        shown: role.map_or("not read", ColumnRole::contents).into(),
    });
    let providers = map.iter().map(|(name, provider)| Choice {
        field: format!("{MAP}{}", name.trim().to_lowercase()),
        value: provider.map_or(NO_PROVIDER, Into::into).into(),
        label: format!("Provider “{name}”"),
        shown: provider.map_or("not read", Into::into).into(),
    });
    plain.chain(columns).chain(providers).collect()
}

/// The page that shows an upload with these options filled in.
pub fn address(import: &Requested) -> String {
    let encoded = |text: &str| urlencode_strict(text).map(|text| text.to_string()).unwrap_or_default();
    let pairs =
        choices(import).into_iter().map(|it| format!("{}={}", encoded(&it.field), encoded(&it.value)));
    format!("/uploads/{}/{}?{}", import.upload, import.purpose, Vec::from_iter(pairs).join("&"))
}

pub fn requested(upload: UploadId, purpose: Purpose, form: &Form) -> Requested {
    Requested { purpose, upload, app: form.owned("app"), options: options(form) }
}
