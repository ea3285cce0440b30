//! The changes that can be made to a campaign. Each answers with the campaign as it then is.

use std::num::NonZeroU32;

use axum::{Json, extract::Path};
use fanfare_providers::duration;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Api, request::Exact};
use crate::{
    Refusal,
    access::Permission::Operate,
    campaign::{self, Content, Report, Retried, Retry, Timing},
    web::{Caller, Result},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(Operate, routes!(edit_campaign))
        .needs(Operate, routes!(set_campaign_type))
        .needs(Operate, routes!(set_campaign_rate))
        .needs(Operate, routes!(schedule_campaign))
        .needs(Operate, routes!(unschedule_campaign))
        .needs(Operate, routes!(pause_campaign))
        .needs(Operate, routes!(resume_campaign))
        .needs(Operate, routes!(cancel_campaign))
        .needs(Operate, routes!(retry_campaign))
        .needs(Operate, routes!(pause_all))
        .needs(Operate, routes!(resume_all))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewType {
    r#type: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum NewRate {
    /// Devices a second, or null for no limit of its own.
    #[schema(value_type = Option<u32>)]
    Rate(Option<NonZeroU32>),
    /// The time that the whole list should take, such as `2h`.
    SpreadOver(String),
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Resumption {
    /// The set-up and the text are right: fail the devices that the held provider refuses, and retire those
    /// whose token it calls bad. It lasts until the credentials or the text change.
    accept_refusals: bool,
}

/// Replace the text, for those who are still waiting
#[utoipa::path(put, path = "/campaigns/{id}/content", request_body = Content,
    responses((status = OK, body = Report)))]
async fn edit_campaign(
    caller: Caller,
    Path(id): Path<i64>,
    Json(Exact(new)): Json<Exact<Content>>,
) -> Result<Json<Report>> {
    Ok(Json(campaign::edit(&caller.fanfare, id, |content| *content = new).await?))
}

/// Change the type of a campaign that has not started
#[utoipa::path(put, path = "/campaigns/{id}/type", responses((status = OK, body = Report)))]
async fn set_campaign_type(
    caller: Caller,
    Path(id): Path<i64>,
    Json(new): Json<NewType>,
) -> Result<Json<Report>> {
    Ok(Json(campaign::set_type(&caller.fanfare, id, &new.r#type).await?))
}

/// Set a campaign's own rate limit, even while it runs
#[utoipa::path(put, path = "/campaigns/{id}/rate", responses((status = OK, body = Report)))]
async fn set_campaign_rate(
    Caller { fanfare, .. }: Caller,
    Path(id): Path<i64>,
    Json(new): Json<NewRate>,
) -> Result<Json<Report>> {
    let rate = match new {
        NewRate::Rate(rate) => rate,
        NewRate::SpreadOver(text) => {
            let time = duration::parse(&text).map_err(|error| Refusal::invalid("spread_over", error))?;
            Some(campaign::rate_to_spread(&campaign::show(&fanfare, id).await?, time))
        }
    };
    Ok(Json(campaign::set_rate(&fanfare, id, rate).await?))
}

/// Set or change when a campaign is sent
#[utoipa::path(post, path = "/campaigns/{id}/schedule", request_body = Timing,
    responses((status = OK, body = Report)))]
async fn schedule_campaign(
    caller: Caller,
    Path(id): Path<i64>,
    Json(Exact(timing)): Json<Exact<Timing>>,
) -> Result<Json<Report>> {
    Ok(Json(campaign::schedule(&caller.fanfare, id, &timing).await?))
}

/// Make a scheduled campaign a draft again
#[utoipa::path(post, path = "/campaigns/{id}/unschedule", responses((status = OK, body = Report)))]
async fn unschedule_campaign(caller: Caller, Path(id): Path<i64>) -> Result<Json<Report>> {
    Ok(Json(campaign::unschedule(&caller.fanfare, id).await?))
}

/// Stop sending until it is resumed
#[utoipa::path(post, path = "/campaigns/{id}/pause", responses((status = OK, body = Report)))]
async fn pause_campaign(caller: Caller, Path(id): Path<i64>) -> Result<Json<Report>> {
    Ok(Json(campaign::pause(&caller.fanfare, id).await?))
}

/// Go on with a paused campaign
#[utoipa::path(post, path = "/campaigns/{id}/resume", request_body = Option<Resumption>,
    responses((status = OK, body = Report)))]
async fn resume_campaign(
    caller: Caller,
    Path(id): Path<i64>,
    how: Option<Json<Resumption>>,
) -> Result<Json<Report>> {
    Ok(Json(campaign::resume(&caller.fanfare, id, how.unwrap_or_default().accept_refusals).await?))
}

/// Stop sending for good
#[utoipa::path(post, path = "/campaigns/{id}/cancel", responses((status = OK, body = Report)))]
async fn cancel_campaign(caller: Caller, Path(id): Path<i64>) -> Result<Json<Report>> {
    Ok(Json(campaign::cancel(&caller.fanfare, id).await?))
}

/// Send a campaign that has ended to those who failed, or to the rest
#[utoipa::path(post, path = "/campaigns/{id}/retry", request_body = Option<Retry>,
    responses((status = OK, body = Retried)))]
async fn retry_campaign(
    caller: Caller,
    Path(id): Path<i64>,
    whom: Option<Json<Retry>>,
) -> Result<Json<Retried>> {
    Ok(Json(campaign::retry(&caller.fanfare, id, whom.unwrap_or_default().0).await?))
}

/// Pause every campaign, and any that falls due meanwhile
#[utoipa::path(post, path = "/campaigns/pause", responses((status = OK, body = Vec<Report>)))]
async fn pause_all(caller: Caller) -> Result<Json<Vec<Report>>> {
    Ok(Json(campaign::pause_all(&caller.fanfare).await?))
}

/// Lift the pause on every campaign
#[utoipa::path(post, path = "/campaigns/resume", responses((status = OK, body = Vec<Report>)))]
async fn resume_all(caller: Caller) -> Result<Json<Vec<Report>>> {
    Ok(Json(campaign::resume_all(&caller.fanfare).await?))
}
