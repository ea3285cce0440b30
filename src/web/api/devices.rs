//! Devices, the numbers that have them and the providers that reach them.

use axum::{
    Json,
    extract::{Query, State},
    http::StatusCode,
    response::Response,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    document::Api,
    lists::Import,
    request::{OneOrMany, WhichApp, WhichNumber},
};
use crate::{
    Config, Fanfare, Provider, Refusal, Time,
    audience::{
        device::{self, DeviceQuery, ImportOptions, Merged, Registration, Removal},
        upload,
    },
    campaign::health::{self, ProviderHealth},
    jobs::Record,
    model::{
        DeviceCount,
        Permission::{Operate, RegisterDevices, View},
    },
    upkeep::number::{self, Number},
    web::{Caller, Result, Web},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(RegisterDevices, routes!(register_devices))
        .needs(RegisterDevices, routes!(remove_devices))
        .needs(Operate, routes!(import_devices))
        .needs(Operate, routes!(export_devices))
        .needs(View, routes!(count_devices))
        .needs(View, routes!(look_up_number))
        .needs(View, routes!(list_providers))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewDevice {
    /// In any spelling that a list may have.
    msisdn: String,
    provider: Provider,
    token: String,
    /// When the app got the token. The default is now.
    updated_at: Option<Time>,
    customer_id: Option<String>,
    device_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Registered {
    outcome: Merged,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum WhichDevices {
    Token(String),
    /// Every device of a number.
    Msisdn(String),
}

#[derive(Serialize, ToSchema)]
struct Removed {
    /// How many devices matched.
    removed: usize,
}

/// Register a device, or up to 1,000
///
/// If one is unusable, none is registered. Repeating a request changes no device's number or state.
#[utoipa::path(post, path = "/devices", params(WhichApp), responses((status = OK, body = OneOrMany<Registered>)))]
async fn register_devices(
    State(web): State<Web>,
    Caller { fanfare, .. }: Caller,
    Query(app): Query<WhichApp>,
    Json(batch): Json<OneOrMany<NewDevice>>,
) -> Result<Json<OneOrMany<Registered>>> {
    let fanfare = &fanfare;
    let app = app.name(fanfare)?;
    batch
        .answer(|devices| async move {
            let registrations = devices.into_iter().map(|device| device.read(&fanfare.config));
            let outcomes =
                web.registrar.register(fanfare, app, registrations.collect::<anyhow::Result<_>>()?).await?;
            Ok(outcomes.into_iter().map(|outcome| Registered { outcome }).collect())
        })
        .await
}

/// Remove a token or a number's devices, or up to 1,000 of those
///
/// What is not known counts as 0, so a request can be repeated.
#[utoipa::path(post, path = "/devices/remove", params(WhichApp), responses((status = OK, body = OneOrMany<Removed>)))]
async fn remove_devices(
    Caller { fanfare, .. }: Caller,
    Query(app): Query<WhichApp>,
    Json(batch): Json<OneOrMany<WhichDevices>>,
) -> Result<Json<OneOrMany<Removed>>> {
    let app = app.name(&fanfare)?;
    batch.answer(|which| remove_each(&fanfare, app, which)).await
}

async fn remove_each(fanfare: &Fanfare, app: &str, which: Vec<WhichDevices>) -> anyhow::Result<Vec<Removed>> {
    let removals: anyhow::Result<Vec<_>> =
        which.into_iter().map(|which| which.read(&fanfare.config)).collect();
    let mut results = Vec::new();
    for removal in removals? {
        let removed = match device::remove(fanfare, app, &removal).await {
            Err(error) if matches!(error.downcast_ref(), Some(Refusal::NotFound(_))) => 0,
            devices => devices?.len(),
        };
        results.push(Removed { removed });
    }
    Ok(results)
}

/// Import an upload of devices
///
/// When the job is `done`, its `output` says what came of every row.
#[utoipa::path(post, path = "/devices/import", params(WhichApp), responses((status = ACCEPTED, body = Record)))]
async fn import_devices(
    caller: Caller,
    Query(WhichApp { app }): Query<WhichApp>,
    Json(import): Json<Import<ImportOptions>>,
) -> Result<(StatusCode, Json<Record>)> {
    let job =
        upload::import_devices(&caller.fanfare, import.upload_id, app.as_deref(), import.options).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}

/// Download devices
#[utoipa::path(get, path = "/devices/export", params(WhichApp, DeviceQuery),
    responses((status = OK, content_type = "text/csv")))]
async fn export_devices(
    State(web): State<Web>,
    Caller { fanfare, .. }: Caller,
    Query(app): Query<WhichApp>,
    Query(filter): Query<DeviceQuery>,
) -> Result<Response> {
    Ok(web.download(&fanfare, device::export(&fanfare, app.name(&fanfare)?, filter)?))
}

/// Count devices by provider and state
#[utoipa::path(get, path = "/devices/counts", params(WhichApp), responses((status = OK, body = Vec<DeviceCount>)))]
async fn count_devices(
    Caller { fanfare, .. }: Caller,
    Query(app): Query<WhichApp>,
) -> Result<Json<Vec<DeviceCount>>> {
    Ok(Json(device::counts(&fanfare, app.name(&fanfare)?).await?))
}

/// Show a number's devices, and what it was sent
#[utoipa::path(post, path = "/numbers/look-up", responses((status = OK, body = Number)))]
async fn look_up_number(
    Caller { fanfare, .. }: Caller,
    Json(number): Json<WhichNumber>,
) -> Result<Json<Number>> {
    Ok(Json(number::look_up(&fanfare, number.read(&fanfare)?).await?))
}

/// List each app's providers, with their health
#[utoipa::path(get, path = "/providers", responses((status = OK, body = Vec<ProviderHealth>)))]
async fn list_providers(caller: Caller) -> Result<Json<Vec<ProviderHealth>>> {
    Ok(Json(health::providers(&caller.fanfare, super::wording).await?))
}

impl NewDevice {
    fn read(self, config: &Config) -> anyhow::Result<Registration> {
        let Self { msisdn, provider, token, updated_at, customer_id, device_id } = self;
        let msisdn = config.number("msisdn", &msisdn)?;
        Ok(Registration { updated_at, customer_id, device_id, ..Registration::new(msisdn, provider, token) })
    }
}

impl WhichDevices {
    fn read(self, config: &Config) -> anyhow::Result<Removal> {
        match self {
            Self::Token(token) => Ok(Removal::Token(token)),
            Self::Msisdn(text) => Ok(Removal::Msisdn(config.number("msisdn", &text)?)),
        }
    }
}
