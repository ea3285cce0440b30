//! An app's devices as CSV, which imports again to the same devices in the same states.

use bytes::Bytes;
use futures::Stream;
use serde::Deserialize;

use super::Device;
use crate::{Fanfare, Time, export};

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
#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Filter {
    pub retired: bool,
    /// Only those retired since then or, if active, changed since then.
    pub since: Option<Time>,
    /// Only those that this campaign retired.
    pub campaign: Option<i64>,
}

pub fn export(
    fanfare: &Fanfare,
    app: &str,
    filter: Filter,
) -> impl Stream<Item = anyhow::Result<Bytes>> + use<> {
    let (store, app) = (fanfare.store.clone(), app.to_owned());
    let pages = export::pages(
        |device: &Device| device.id,
        move |after| {
            let (store, app) = (store.clone(), app.clone());
            async move { store.devices(&app, filter, after, DEVICES_PER_PAGE).await }
        },
    );
    export::csv(&HEADER, pages, |chunk, device| {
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
        chunk.row(device.msisdn, &cells)
    })
}
