//! Opt-outs, approval and test phones.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
    response::Response,
};
use fanfare_reader::Options;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{document::Api, lists::Import, request::WhichNumber, view};
use crate::{
    Msisdn,
    audience::upload,
    campaign::{self, CampaignView},
    jobs::Record,
    model::{
        CampaignId,
        Permission::{Administer, Operate, View},
    },
    rules::{
        opt_out::{self, OptOut, OptOutCount},
        test_phone,
    },
    web::{Caller, Result, Rule, Web},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(Operate, routes!(add_opt_out))
        .needs(Operate, routes!(remove_opt_out))
        .needs(Operate, routes!(import_opt_outs))
        .needs(View, routes!(count_opt_outs))
        .needs(View, routes!(export_opt_outs))
        .add(Rule::UserWith(Operate), routes!(approve_campaign))
        .needs(View, routes!(list_test_phones))
        .needs(Administer, routes!(add_test_phone))
        .needs(Administer, routes!(remove_test_phone))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// The campaign's `revision` as the approver saw it.
    revision: i64,
}

/// Keep promotions from a number
#[utoipa::path(post, path = "/opt-outs", responses((status = OK, body = OptOut)))]
async fn add_opt_out(
    Caller { fanfare, .. }: Caller,
    Json(number): Json<WhichNumber>,
) -> Result<Json<OptOut>> {
    Ok(Json(opt_out::add(&fanfare, number.read(&fanfare)?).await?))
}

/// Let a number have promotions again
#[utoipa::path(post, path = "/opt-outs/remove", responses((status = OK, body = OptOut)))]
async fn remove_opt_out(
    Caller { fanfare, .. }: Caller,
    Json(number): Json<WhichNumber>,
) -> Result<Json<OptOut>> {
    Ok(Json(opt_out::remove(&fanfare, number.read(&fanfare)?).await?))
}

/// Add an upload's numbers to the opt-outs
#[utoipa::path(post, path = "/opt-outs/import", responses((status = ACCEPTED, body = Record)))]
async fn import_opt_outs(
    caller: Caller,
    Json(import): Json<Import<Options>>,
) -> Result<(StatusCode, Json<Record>)> {
    let job = upload::import_opt_outs(&caller.fanfare, import.upload_id, import.options).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}

/// Count the opt-outs
#[utoipa::path(get, path = "/opt-outs/count", responses((status = OK, body = OptOutCount)))]
async fn count_opt_outs(caller: Caller) -> Result<Json<OptOutCount>> {
    Ok(Json(opt_out::count(&caller.fanfare).await?))
}

/// Download the opt-outs
#[utoipa::path(get, path = "/opt-outs/export", responses((status = OK, content_type = "text/csv")))]
async fn export_opt_outs(State(web): State<Web>, Caller { fanfare, .. }: Caller) -> Response {
    web.download(&fanfare, opt_out::export(&fanfare))
}

/// Approve somebody else's campaign: its exact text, list and time
#[utoipa::path(post, path = "/campaigns/{id}/approve", params(("id" = CampaignId, Path)),
    responses((status = OK, body = CampaignView)))]
async fn approve_campaign(
    caller: Caller,
    Path(id): Path<CampaignId>,
    Json(seen): Json<Approval>,
) -> Result<Json<CampaignView>> {
    Ok(Json(view(&campaign::approve(&caller.fanfare, id, caller.signed_in()?, seen.revision).await?)))
}

/// List the numbers that may get a test of a campaign before it is approved
#[utoipa::path(get, path = "/test-phones", responses((status = OK, body = Vec<Msisdn>)))]
async fn list_test_phones(caller: Caller) -> Result<Json<Vec<Msisdn>>> {
    Ok(Json(test_phone::list(&caller.fanfare).await?))
}

/// Add a test phone
#[utoipa::path(post, path = "/test-phones", responses((status = OK, body = Vec<Msisdn>)))]
async fn add_test_phone(
    Caller { fanfare, .. }: Caller,
    Json(number): Json<WhichNumber>,
) -> Result<Json<Vec<Msisdn>>> {
    Ok(Json(test_phone::set(&fanfare, number.read(&fanfare)?, true).await?))
}

/// Remove a test phone
#[utoipa::path(post, path = "/test-phones/remove", responses((status = OK, body = Vec<Msisdn>)))]
async fn remove_test_phone(
    Caller { fanfare, .. }: Caller,
    Json(number): Json<WhichNumber>,
) -> Result<Json<Vec<Msisdn>>> {
    Ok(Json(test_phone::set(&fanfare, number.read(&fanfare)?, false).await?))
}
