//! Uploads, and the lists that they become.

use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::Response,
};
use fanfare_reader::Options;
use futures::TryStreamExt;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{document::Api, preview::PreviewQuery, request::WhichApp};
use crate::{
    Refusal,
    audience::{list, preview::FilePreview, upload},
    jobs::Record,
    model::{
        List, ListId,
        Permission::{Operate, View},
        Reach, Upload, UploadId,
    },
    web::{Caller, Problem, Result, Web},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(Operate, routes!(upload_file))
        .needs(Operate, routes!(preview_upload))
        .needs(Operate, routes!(abandon_upload))
        .needs(Operate, routes!(import_list))
        .needs(View, routes!(show_list))
        .needs(View, routes!(count_reach))
        .needs(View, routes!(export_rejected))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Naming {
    /// The file's name, which is only ever shown.
    name: Option<String>,
}

/// An upload, and how to read it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Import<O: Default> {
    pub upload_id: UploadId,
    #[serde(default)]
    pub options: O,
}

/// Upload a file
///
/// The body is the file itself: CSV, text or xlsx, gzipped or not.
#[utoipa::path(post, path = "/uploads", params(Naming), request_body(content_type = "application/octet-stream"),
    responses((status = CREATED, body = Upload)))]
async fn upload_file(
    caller: Caller,
    Query(Naming { name }): Query<Naming>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Upload>)> {
    if headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the file itself as the body, not a form",
        ));
    }
    let bytes = body
        .into_data_stream()
        .map_err(|_| Refusal::invalid("file", "the upload stalled or broke off").into());
    let upload = upload::store(&caller.fanfare, name.as_deref().unwrap_or("upload"), bytes).await?;
    Ok((StatusCode::CREATED, Json(upload)))
}

/// Read an upload's first rows as an import would
///
/// `mapping` says how every column and every provider's name would be read, and what is in doubt.
#[utoipa::path(get, path = "/uploads/{id}/preview", params(("id" = UploadId, Path), PreviewQuery),
    responses((status = OK, body = FilePreview)))]
async fn preview_upload(
    caller: Caller,
    Path(id): Path<UploadId>,
    Query(query): Query<PreviewQuery>,
) -> Result<Json<FilePreview>> {
    Ok(Json(upload::preview(&caller.fanfare, id, query.purpose, query.options()?).await?))
}

/// Delete an upload that will not be imported
#[utoipa::path(delete, path = "/uploads/{id}", params(("id" = UploadId, Path)),
    responses((status = NO_CONTENT)))]
async fn abandon_upload(caller: Caller, Path(id): Path<UploadId>) -> Result<StatusCode> {
    upload::abandon(&caller.fanfare, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Import an upload as a list
///
/// When the job is `done`, its `output` is the list.
#[utoipa::path(post, path = "/lists", params(WhichApp), responses((status = ACCEPTED, body = Record)))]
async fn import_list(
    caller: Caller,
    Query(WhichApp { app }): Query<WhichApp>,
    Json(import): Json<Import<Options>>,
) -> Result<(StatusCode, Json<Record>)> {
    let job = upload::import_list(&caller.fanfare, import.upload_id, app.as_deref(), import.options).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}

/// Show where every row of a list's file went
#[utoipa::path(get, path = "/lists/{id}", params(("id" = ListId, Path)), responses((status = OK, body = List)))]
async fn show_list(caller: Caller, Path(id): Path<ListId>) -> Result<Json<List>> {
    Ok(Json(list::find(&caller.fanfare, id).await?))
}

/// Count whom a list would reach now
#[utoipa::path(get, path = "/lists/{id}/reach", params(("id" = ListId, Path), WhichApp),
    responses((status = OK, body = Reach)))]
async fn count_reach(
    Caller { fanfare, .. }: Caller,
    Path(id): Path<ListId>,
    Query(app): Query<WhichApp>,
) -> Result<Json<Reach>> {
    Ok(Json(list::reach(&fanfare, app.name(&fanfare)?, list::find(&fanfare, id).await?.id).await?))
}

/// Download the rejected rows, each with its line and cause
#[utoipa::path(get, path = "/lists/{id}/rejected", params(("id" = ListId, Path)),
    responses((status = OK, content_type = "text/csv")))]
async fn export_rejected(
    State(web): State<Web>,
    Caller { fanfare, .. }: Caller,
    Path(id): Path<ListId>,
) -> Result<Response> {
    Ok(web.download(&fanfare, list::rejected_rows(&fanfare, id).await?))
}
