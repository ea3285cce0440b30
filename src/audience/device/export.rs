//! An app's devices as CSV, which imports again to the same devices in the same states.

use serde::Deserialize;

use crate::{
    Fanfare, Refusal,
    installation::{Export, export},
    model::{CampaignId, Device, DeviceFilter},
};

const DEVICES_PER_PAGE: usize = 2000;
const HEADER: [&str; 10] = [
    "msisdn",
    "provider",
    "token",
    "updated_at",
    "state",
    "customer_id",
    "device_id",
    "retired_at",
    "cause",
    "campaign",
];

/// Which devices to export. The default is all of them.
#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct DeviceQuery {
    pub retired: bool,
    /// Only those retired since then or, if active, changed since then.
    pub since: Option<String>,
    /// Only those that this campaign retired.
    pub campaign: Option<CampaignId>,
}

pub fn export(
    fanfare: &Fanfare,
    app: &str,
    DeviceQuery { retired, since, campaign }: DeviceQuery,
) -> Result<Export, Refusal> {
    let since = since.map(|text| fanfare.config.time("since", &text)).transpose()?;
    let filter = DeviceFilter { retired, since, campaign };
    let store = fanfare.store.clone();
    let app = app.to_owned();
    let pages = export::pages(
        |device: &Device| device.id,
        move |after: Option<Option<_>>| {
            let store = store.clone();
            let app = app.clone();
            async move { store.devices(&app, filter, after.flatten(), DEVICES_PER_PAGE).await }
        },
    );
    Ok(Export::csv("device.export", "devices", &HEADER, pages, |page, device| {
        let retired = device.retired.as_ref();
        let cells = [
            device.provider.into(),
            device.token.as_str(),
            &device.updated_at().to_string(),
            device.state(),
            device.customer_id.as_deref().unwrap_or_default(),
            device.device_id.as_deref().unwrap_or_default(),
            &retired.map(|retired| retired.at.to_string()).unwrap_or_default(),
            retired.map_or("", |retired| &retired.cause),
            &retired.and_then(|retired| retired.campaign).map(|id| id.to_string()).unwrap_or_default(),
        ];
        page.row(device.msisdn, &cells)
    }))
}
