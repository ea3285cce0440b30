//! Background work and its queues.

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use fanfare_providers::duration;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    document::Api,
    request::{Page, Paging},
};
use crate::{
    Refusal,
    audience::upload::{ImportDevices, ImportList, ImportOptOuts},
    campaign::Count,
    jobs::{JobState, Queue, Record},
    model::Permission::{Administer, Operate, View},
    web::{Caller, Result},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(View, routes!(list_jobs))
        .needs(View, routes!(show_job))
        .needs(Operate, routes!(cancel_job))
        .needs(Operate, routes!(retry_job))
        .needs(View, routes!(list_queues))
        .needs(Administer, routes!(limit_queue))
        .job_output::<ImportList>()
        .job_output::<ImportDevices>()
        .job_output::<ImportOptOuts>()
        .job_output::<Count>()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    state: Option<JobState>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Cancellation {
    /// Only if it has not ended within this time, such as `30s`.
    after: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLimit {
    limit: u32,
}

/// List jobs
#[utoipa::path(get, path = "/jobs", params(Filter, Paging), responses((status = OK, body = Page<Record>)))]
async fn list_jobs(
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Record>>> {
    let jobs = caller.fanfare.jobs();
    paging.page(|job: &Record| job.id, |before, limit| jobs.list(filter.state, before, limit)).await
}

/// Show a job's input, progress, result and history
#[utoipa::path(get, path = "/jobs/{id}", responses((status = OK, body = Record)))]
async fn show_job(caller: Caller, Path(id): Path<i64>) -> Result<Json<Record>> {
    Ok(Json(caller.fanfare.jobs().show(id).await?))
}

/// Keep a job from starting, or ask it to stop
#[utoipa::path(post, path = "/jobs/{id}/cancel", request_body = Option<Cancellation>,
    responses((status = OK, body = Record)))]
async fn cancel_job(
    caller: Caller,
    Path(id): Path<i64>,
    how: Option<Json<Cancellation>>,
) -> Result<Json<Record>> {
    let after = how.unwrap_or_default().after.as_deref().map(duration::parse).transpose();
    let after = after.map_err(|error| Refusal::invalid("after", error))?;
    Ok(Json(caller.fanfare.cancel_job(id, after.unwrap_or_default()).await?))
}

/// Run a failed or cancelled job again, as a new job
#[utoipa::path(post, path = "/jobs/{id}/retry", responses((status = ACCEPTED, body = Record)))]
async fn retry_job(caller: Caller, Path(id): Path<i64>) -> Result<(StatusCode, Json<Record>)> {
    Ok((StatusCode::ACCEPTED, Json(caller.fanfare.retry_job(id).await?)))
}

/// List the queues and their limits
#[utoipa::path(get, path = "/queues", responses((status = OK, body = Vec<Queue>)))]
async fn list_queues(caller: Caller) -> Result<Json<Vec<Queue>>> {
    Ok(Json(caller.fanfare.jobs().queues().await?))
}

/// Set how many of a queue's jobs may run at once
#[utoipa::path(put, path = "/queues/{name}/limit", responses((status = OK, body = Vec<Queue>)))]
async fn limit_queue(
    caller: Caller,
    Path(name): Path<String>,
    Json(new): Json<NewLimit>,
) -> Result<Json<Vec<Queue>>> {
    Ok(Json(caller.fanfare.limit_queue(&name, new.limit).await?))
}
