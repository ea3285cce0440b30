//! Single messages, such as one-time codes.

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use utoipa_axum::routes;

use super::{
    document::Api,
    request::{OneOrMany, WhichApp},
};
use crate::{
    message::{self, NewMessage},
    model::{Message, Permission::SendMessages},
    web::{Caller, Result, Web},
};

pub fn endpoints(api: Api) -> Api {
    api.needs(SendMessages, routes!(send_messages)).needs(SendMessages, routes!(show_message))
}

/// Send a message, or up to 1,000
///
/// The answer comes once they are on disk. If one is refused, none is sent. A repeated `id` sends nothing
/// more and returns the first message. While too many are waiting to be stored, the answer is 429.
#[utoipa::path(post, path = "/messages", responses((status = ACCEPTED, body = OneOrMany<Message>)))]
async fn send_messages(
    State(web): State<Web>,
    caller: Caller,
    Json(batch): Json<OneOrMany<NewMessage>>,
) -> Result<(StatusCode, Json<OneOrMany<Message>>)> {
    Ok((StatusCode::ACCEPTED, batch.answer(|messages| web.intake.submit(&caller.fanfare, messages)).await?))
}

/// Show what has become of a message
#[utoipa::path(get, path = "/messages/{id}", params(WhichApp), responses((status = OK, body = Message)))]
async fn show_message(
    caller: Caller,
    Path(id): Path<String>,
    Query(WhichApp { app }): Query<WhichApp>,
) -> Result<Json<Message>> {
    Ok(Json(message::find(&caller.fanfare, app.as_deref(), &id).await?))
}
