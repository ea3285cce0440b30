//! The changes that can be made to a campaign. Each answers with the campaign as it then is.

use std::{num::NonZeroU32, time::Duration};

use axum::{Json, extract::Path};
use fanfare_providers::duration;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{document::Api, request::Exact, view};
use crate::{
    Refusal,
    campaign::{self, CampaignView, RetriedView, Retry, Schedule, Seen, Speed, Timing},
    jobs::Progress,
    model::{CampaignId, Content, Permission::Operate},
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

#[derive(Serialize, Deserialize, ToSchema)]
struct NewContent {
    #[serde(flatten)]
    content: Content,
    /// The revision that you saw. If the campaign has changed since, the answer is 409 and nothing is done.
    revision: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewType {
    r#type: String,
    /// The revision that you saw. If the campaign has changed since, the answer is 409 and nothing is done.
    revision: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum NewRate {
    /// Devices a second, or null for no limit of its own.
    #[schema(value_type = Option<u32>)]
    Rate(Option<NonZeroU32>),
    /// Sets the lowest rate that gets through those who are waiting within this time, such as `2h`.
    SpreadOver(String),
}

#[derive(Serialize, Deserialize, ToSchema)]
struct NewSchedule {
    #[serde(flatten)]
    timing: Timing,
    /// Devices a second, or 0 for no limit of its own. Without this or `spread_over`, the limit stays.
    rate: Option<u32>,
    /// Sets the lowest rate that gets through those who are waiting within this time, such as `2h`.
    spread_over: Option<String>,
    /// The revision that you saw. If the campaign has changed since, the answer is 409 and nothing is done.
    revision: Option<i64>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Resumption {
    /// The set-up and the text are right: fail the devices that the held provider refuses, and retire those
    /// whose token it calls bad. It lasts until the credentials or the text change.
    accept_refusals: bool,
    /// The revision that you saw. If the campaign has changed since, the answer is 409 and nothing is done.
    revision: Option<i64>,
}

#[derive(Default, Deserialize, ToSchema)]
struct NewRetry {
    #[serde(flatten)]
    whom: Retry,
    /// The revision that you saw. If the campaign has changed since, the answer is 409 and nothing is done.
    revision: Option<i64>,
}

/// Replace the text, for those who are still waiting
#[utoipa::path(put, path = "/campaigns/{id}/content", params(("id" = CampaignId, Path)), request_body = NewContent,
    responses((status = OK, body = CampaignView)))]
async fn edit_campaign(
    caller: Caller,
    Path(id): Path<CampaignId>,
    Json(Exact(new)): Json<Exact<NewContent>>,
) -> Result<Json<CampaignView>> {
    let seen = Seen { id, revision: new.revision };
    let report = campaign::edit(&caller.fanfare, seen, None, |content| *content = new.content).await?;
    Ok(Json(view(&campaign::with_text_tried(&caller.fanfare, report, &Progress::default()).await?)))
}

/// Change the type of a campaign that has not started
#[utoipa::path(put, path = "/campaigns/{id}/type", params(("id" = CampaignId, Path)),
    responses((status = OK, body = CampaignView)))]
async fn set_campaign_type(
    caller: Caller,
    Path(id): Path<CampaignId>,
    Json(new): Json<NewType>,
) -> Result<Json<CampaignView>> {
    let seen = Seen { id, revision: new.revision };
    Ok(Json(view(&campaign::edit(&caller.fanfare, seen, Some(&new.r#type), |_| {}).await?)))
}

/// Set a campaign's own rate limit, even while it runs
#[utoipa::path(put, path = "/campaigns/{id}/rate", params(("id" = CampaignId, Path)),
    responses((status = OK, body = CampaignView)))]
async fn set_campaign_rate(
    Caller { fanfare, .. }: Caller,
    Path(id): Path<CampaignId>,
    Json(new): Json<NewRate>,
) -> Result<Json<CampaignView>> {
    let speed = match new {
        NewRate::Rate(rate) => rate.into(),
        NewRate::SpreadOver(text) => Speed::of(None, Some(spread_over(&text)?))?.unwrap_or(Speed::Unlimited),
    };
    Ok(Json(view(&campaign::set_rate(&fanfare, id, speed).await?)))
}

/// Set or change when a campaign is sent
#[utoipa::path(post, path = "/campaigns/{id}/schedule", params(("id" = CampaignId, Path)), request_body = NewSchedule,
    responses((status = OK, body = CampaignView)))]
async fn schedule_campaign(
    caller: Caller,
    Path(id): Path<CampaignId>,
    Json(Exact(new)): Json<Exact<NewSchedule>>,
) -> Result<Json<CampaignView>> {
    let speed =
        Speed::of(new.rate.map(Speed::per_second), new.spread_over.as_deref().map(spread_over).transpose()?)?;
    let seen = Seen { id, revision: new.revision };
    Ok(Json(view(&campaign::schedule(&caller.fanfare, seen, &Schedule { timing: new.timing, speed }).await?)))
}

/// Make a scheduled campaign a draft again
#[utoipa::path(post, path = "/campaigns/{id}/unschedule", params(("id" = CampaignId, Path)),
    responses((status = OK, body = CampaignView)))]
async fn unschedule_campaign(caller: Caller, Path(id): Path<CampaignId>) -> Result<Json<CampaignView>> {
    Ok(Json(view(&campaign::unschedule(&caller.fanfare, id).await?)))
}

/// Stop sending until it is resumed
#[utoipa::path(post, path = "/campaigns/{id}/pause", params(("id" = CampaignId, Path)),
    responses((status = OK, body = CampaignView)))]
async fn pause_campaign(caller: Caller, Path(id): Path<CampaignId>) -> Result<Json<CampaignView>> {
    Ok(Json(view(&campaign::pause(&caller.fanfare, id).await?)))
}

/// Go on with a paused campaign
#[utoipa::path(post, path = "/campaigns/{id}/resume", params(("id" = CampaignId, Path)), request_body = Option<Resumption>,
    responses((status = OK, body = CampaignView)))]
async fn resume_campaign(
    caller: Caller,
    Path(id): Path<CampaignId>,
    how: Option<Json<Resumption>>,
) -> Result<Json<CampaignView>> {
    let Json(Resumption { accept_refusals, revision }) = how.unwrap_or_default();
    Ok(Json(view(&campaign::resume(&caller.fanfare, Seen { id, revision }, accept_refusals).await?)))
}

/// Stop sending for good
#[utoipa::path(post, path = "/campaigns/{id}/cancel", params(("id" = CampaignId, Path)),
    responses((status = OK, body = CampaignView)))]
async fn cancel_campaign(caller: Caller, Path(id): Path<CampaignId>) -> Result<Json<CampaignView>> {
    Ok(Json(view(&campaign::cancel(&caller.fanfare, id).await?)))
}

/// Send a campaign that has ended to those who failed, or to the rest
#[utoipa::path(post, path = "/campaigns/{id}/retry", params(("id" = CampaignId, Path)), request_body = Option<NewRetry>,
    responses((status = OK, body = RetriedView)))]
async fn retry_campaign(
    caller: Caller,
    Path(id): Path<CampaignId>,
    new: Option<Json<NewRetry>>,
) -> Result<Json<RetriedView>> {
    let Json(NewRetry { whom, revision }) = new.unwrap_or_default();
    let retried = campaign::retry(&caller.fanfare, Seen { id, revision }, whom).await?;
    Ok(Json(RetriedView::new(&retried, super::wording)))
}

/// Pause every campaign, and any that falls due meanwhile
#[utoipa::path(post, path = "/campaigns/pause", responses((status = OK, body = Vec<CampaignView>)))]
async fn pause_all(caller: Caller) -> Result<Json<Vec<CampaignView>>> {
    Ok(Json(campaign::pause_all(&caller.fanfare).await?.iter().map(view).collect()))
}

/// Lift the pause on every campaign
#[utoipa::path(post, path = "/campaigns/resume", responses((status = OK, body = Vec<CampaignView>)))]
async fn resume_all(caller: Caller) -> Result<Json<Vec<CampaignView>>> {
    Ok(Json(campaign::resume_all(&caller.fanfare).await?.iter().map(view).collect()))
}

fn spread_over(text: &str) -> std::result::Result<Duration, Refusal> {
    duration::parse(text).map_err(|error| Refusal::invalid("spread_over", error))
}
