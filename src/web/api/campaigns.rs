//! Making campaigns, and reading how they are doing.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::{StatusCode, header::LOCATION},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    PREFIX,
    document::Api,
    request::{Exact, IdempotencyKey, Page, Paging},
    view,
};
use crate::{
    Fanfare,
    audience::list,
    campaign::{
        self, CampaignReport, CampaignView, Example, ForecastView, NewCampaign, Point, TestAnswer, TestTarget,
    },
    jobs::Progress,
    model::{
        CampaignId, ListId,
        Permission::{Operate, View},
    },
    web::{Caller, Result, Web},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(View, routes!(list_campaigns))
        .needs(View, routes!(show_campaign))
        .needs(View, routes!(forecast_campaign))
        .needs(View, routes!(chart_campaign))
        .needs(View, routes!(export_campaign))
        .needs(Operate, routes!(create_campaign))
        .needs(Operate, routes!(preview_campaign))
        .needs(Operate, routes!(clone_campaign))
        .needs(Operate, routes!(test_campaign))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    state: Option<crate::model::State>,
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Creation {
    /// The `output.id` of a finished import's job.
    list_id: ListId,
    #[serde(flatten)]
    campaign: NewCampaign,
}

#[derive(Serialize, ToSchema)]
struct CampaignPreview {
    /// In the longest language, before any personal values.
    bytes_left: usize,
    /// What the list's first recipients would get, and then the first of each other language.
    examples: Vec<Example>,
}

/// List campaigns
#[utoipa::path(get, path = "/campaigns", params(Filter, Paging), responses((status = OK, body = Page<CampaignView>)))]
async fn list_campaigns(
    Caller { fanfare, .. }: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<CampaignView>>> {
    let fetch = async |before: Option<i64>, limit| {
        Ok(campaign::list(&fanfare, filter.state, before.map(CampaignId), limit)
            .await?
            .iter()
            .map(view)
            .collect())
    };
    paging.page(|campaign: &CampaignView| campaign.id().0, fetch).await
}

/// Show a campaign's state, counts, outcomes and seconds per stage
#[utoipa::path(get, path = "/campaigns/{id}", params(("id" = CampaignId, Path)),
    responses((status = OK, body = CampaignView)))]
async fn show_campaign(caller: Caller, Path(id): Path<CampaignId>) -> Result<Json<CampaignView>> {
    Ok(Json(view(&campaign::show(&caller.fanfare, id).await?)))
}

/// Count whom it would go to today, and estimate when
///
/// The answer waits for the count, which takes seconds for millions.
#[utoipa::path(get, path = "/campaigns/{id}/forecast", params(("id" = CampaignId, Path)),
    responses((status = OK, body = ForecastView)))]
async fn forecast_campaign(
    Caller { fanfare, .. }: Caller,
    Path(id): Path<CampaignId>,
) -> Result<Json<ForecastView>> {
    let (headcount, forecast) = campaign::forecast(&fanfare, id, &Progress::default()).await?;
    Ok(Json(ForecastView::new(&headcount, forecast)))
}

/// Get a campaign's rate over time
#[utoipa::path(get, path = "/campaigns/{id}/progress", params(("id" = CampaignId, Path)),
    responses((status = OK, body = Vec<Point>)))]
async fn chart_campaign(
    Caller { fanfare, .. }: Caller,
    Path(id): Path<CampaignId>,
) -> Result<Json<Vec<Point>>> {
    let report = campaign::show(&fanfare, id).await?;
    Ok(Json(campaign::progress(&fanfare, report.campaign.id).await?))
}

/// Download every recipient's outcome
#[utoipa::path(get, path = "/campaigns/{id}/export", params(("id" = CampaignId, Path)),
    responses((status = OK, content_type = "text/csv")))]
async fn export_campaign(
    State(web): State<Web>,
    caller: Caller,
    Path(id): Path<CampaignId>,
) -> Result<Response> {
    Ok(web.download(&caller.fanfare, campaign::export(&caller.fanfare, id).await?))
}

/// Create a campaign
///
/// With neither `now` nor `at`, it is a draft.
#[utoipa::path(post, path = "/campaigns", params(IdempotencyKey), request_body = Creation,
    responses((status = CREATED, body = CampaignView)))]
async fn create_campaign(
    caller: Caller,
    IdempotencyKey(key): IdempotencyKey,
    Json(Exact(new)): Json<Exact<Creation>>,
) -> Result<Response> {
    created(&caller.fanfare, new.campaign.create(&caller.fanfare, new.list_id, key.as_deref()).await?).await
}

/// Check a campaign and see its text for real rows, without creating it
#[utoipa::path(post, path = "/campaigns/preview", request_body = Creation,
    responses((status = OK, body = CampaignPreview)))]
async fn preview_campaign(
    Caller { fanfare, .. }: Caller,
    Json(Exact(new)): Json<Exact<Creation>>,
) -> Result<Json<CampaignPreview>> {
    let draft = new.campaign.check(&fanfare)?;
    let config = &fanfare.config;
    let (_, app) = config.app(Some(&draft.app))?;
    let kind = config.kind(&draft.r#type)?;
    draft.check_against(&fanfare, &list::find(&fanfare, new.list_id).await?).await?;
    Ok(Json(CampaignPreview {
        bytes_left: draft.content.check(app, kind, fanfare.store.now())?,
        examples: campaign::preview(&fanfare, new.list_id, &draft.content).await?,
    }))
}

/// Make a draft with a campaign's text, type, rate and list
#[utoipa::path(post, path = "/campaigns/{id}/clone", params(("id" = CampaignId, Path), IdempotencyKey),
    responses((status = CREATED, body = CampaignView)))]
async fn clone_campaign(
    caller: Caller,
    Path(id): Path<CampaignId>,
    IdempotencyKey(key): IdempotencyKey,
) -> Result<Response> {
    created(&caller.fanfare, campaign::copy(&caller.fanfare, id, key.as_deref()).await?).await
}

/// Send a campaign's message to a few phones now
#[utoipa::path(post, path = "/campaigns/{id}/test", params(("id" = CampaignId, Path)),
    responses((status = OK, body = Vec<TestAnswer>)))]
async fn test_campaign(
    caller: Caller,
    Path(id): Path<CampaignId>,
    Json(target): Json<TestTarget>,
) -> Result<Json<Vec<TestAnswer>>> {
    Ok(Json(campaign::test(&caller.fanfare, id, &target).await?.answers))
}

async fn created(fanfare: &Fanfare, report: CampaignReport) -> Result<Response> {
    let report = campaign::with_text_tried(fanfare, report, &Progress::default()).await?;
    let location = [(LOCATION, format!("{PREFIX}/campaigns/{}", report.campaign.id))];
    Ok((StatusCode::CREATED, location, Json(view(&report))).into_response())
}
