//! Users, keys and the audit log.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
    response::Response,
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    document::Api,
    request::{Page, Paging},
};
use crate::{
    access::{self, NewKey, RemovedUser},
    model::{AuditEntry, Key, Permission::Administer, Role, Scope, User},
    observe::audit::{self, AuditQuery},
    web::{Caller, Result, Web},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(Administer, routes!(list_users))
        .needs(Administer, routes!(add_user))
        .needs(Administer, routes!(set_role))
        .needs(Administer, routes!(set_password))
        .needs(Administer, routes!(revoke_sign_ins))
        .needs(Administer, routes!(remove_user))
        .needs(Administer, routes!(list_keys))
        .needs(Administer, routes!(add_key))
        .needs(Administer, routes!(revoke_key))
        .needs(Administer, routes!(list_audit))
        .needs(Administer, routes!(export_audit))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewUser {
    name: String,
    role: Role,
    password: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRole {
    role: Role,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPassword {
    password: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WantedKey {
    name: String,
    scope: Scope,
}

/// List the users
#[utoipa::path(get, path = "/users", responses((status = OK, body = Vec<User>)))]
async fn list_users(caller: Caller) -> Result<Json<Vec<User>>> {
    Ok(Json(access::users(&caller.fanfare).await?))
}

/// Add a user
#[utoipa::path(post, path = "/users", responses((status = CREATED, body = User)))]
async fn add_user(caller: Caller, Json(new): Json<NewUser>) -> Result<(StatusCode, Json<User>)> {
    let user = access::add_user(&caller.fanfare, &new.name, Some(new.role), &new.password).await?;
    Ok((StatusCode::CREATED, Json(user)))
}

/// Change a user's role
#[utoipa::path(put, path = "/users/{name}/role", responses((status = OK, body = User)))]
async fn set_role(caller: Caller, Path(name): Path<String>, Json(new): Json<NewRole>) -> Result<Json<User>> {
    Ok(Json(access::set_role(&caller.fanfare, &name, new.role).await?))
}

/// Set a user's password, which also signs them out
#[utoipa::path(put, path = "/users/{name}/password", responses((status = OK, body = User)))]
async fn set_password(
    caller: Caller,
    Path(name): Path<String>,
    Json(new): Json<NewPassword>,
) -> Result<Json<User>> {
    Ok(Json(access::set_password(&caller.fanfare, &name, &new.password).await?))
}

/// End all of a user's sign-ins
#[utoipa::path(delete, path = "/users/{name}/sign-ins", responses((status = OK, body = User)))]
async fn revoke_sign_ins(caller: Caller, Path(name): Path<String>) -> Result<Json<User>> {
    Ok(Json(access::revoke_sign_ins(&caller.fanfare, &name).await?))
}

/// Remove a user
#[utoipa::path(delete, path = "/users/{name}", responses((status = OK, body = RemovedUser)))]
async fn remove_user(caller: Caller, Path(name): Path<String>) -> Result<Json<RemovedUser>> {
    Ok(Json(access::remove_user(&caller.fanfare, &name).await?))
}

/// List the keys
#[utoipa::path(get, path = "/keys", responses((status = OK, body = Vec<Key>)))]
async fn list_keys(caller: Caller) -> Result<Json<Vec<Key>>> {
    Ok(Json(access::keys(&caller.fanfare).await?))
}

/// Make a key, and show its secret this once
#[utoipa::path(post, path = "/keys", responses((status = CREATED, body = NewKey)))]
async fn add_key(caller: Caller, Json(wanted): Json<WantedKey>) -> Result<(StatusCode, Json<NewKey>)> {
    Ok((StatusCode::CREATED, Json(access::add_key(&caller.fanfare, &wanted.name, wanted.scope).await?)))
}

/// Make a key useless, at once
#[utoipa::path(delete, path = "/keys/{name}", responses((status = OK, body = Key)))]
async fn revoke_key(caller: Caller, Path(name): Path<String>) -> Result<Json<Key>> {
    Ok(Json(access::revoke_key(&caller.fanfare, &name).await?))
}

/// List who changed what, and when
#[utoipa::path(get, path = "/audit", params(AuditQuery, Paging), responses((status = OK, body = Page<AuditEntry>)))]
async fn list_audit(
    Caller { fanfare, .. }: Caller,
    Query(filter): Query<AuditQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AuditEntry>>> {
    let filter = filter.read(&fanfare.config)?;
    paging
        .page(|entry: &AuditEntry| entry.id, |before, limit| audit::list(&fanfare, &filter, before, limit))
        .await
}

/// Download the audit log
#[utoipa::path(get, path = "/audit/export", params(AuditQuery), responses((status = OK, content_type = "text/csv")))]
async fn export_audit(
    State(web): State<Web>,
    Caller { fanfare, .. }: Caller,
    Query(filter): Query<AuditQuery>,
) -> Result<Response> {
    Ok(web.download(&fanfare, audit::export(&fanfare, filter.read(&fanfare.config)?)))
}
