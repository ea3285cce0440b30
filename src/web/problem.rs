//! Errors as RFC 9457 describes them. The caller hears what is theirs to fix; the rest goes to the log.

use std::time::Duration;

use axum::{
    Extension, Json,
    body::{Body, to_bytes},
    http::{
        StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use fanfare_reader::Unreadable;
use serde::Serialize;
use utoipa::ToSchema;

use super::{api, pages};
use crate::{Refusal, access::Denied, message::Busy, model::Explain};

pub const MEDIA_TYPE: &str = "application/problem+json";

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(serialize_with = "as_number")]
    #[schema(value_type = u16)]
    pub status: StatusCode,
    pub title: &'static str,
    /// What is wrong and what to do about it, for people.
    pub detail: String,
    /// The field or option to change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<&'static str>,
    /// Why a file was refused, as a `cause` and its `detail`, such as the columns to choose from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub unreadable: Option<Box<Unreadable>>,
    #[serde(skip)]
    retry_after: Option<Duration>,
    /// The detail as the pages word it.
    #[serde(skip)]
    pub for_pages: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        let detail = detail.to_string();
        Self {
            status,
            title,
            for_pages: detail.clone(),
            detail,
            field: None,
            unreadable: None,
            retry_after: None,
        }
    }

    fn explaining(status: StatusCode, fault: &impl Explain) -> Self {
        Self { for_pages: fault.explain(pages::wording), ..Self::new(status, fault.explain(api::wording)) }
    }

    fn too_many(detail: impl ToString, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after), ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail) }
    }

    /// One of axum's own refusals, which come as plain text or with no body.
    pub(super) async fn of_rejection(status: StatusCode, body: Body, is_api: bool) -> Self {
        let text = to_bytes(body, 4096).await.unwrap_or_default();
        let nothing_here = || Self::new(StatusCode::NOT_FOUND, "there is nothing at this address");
        // Axum's own words for it name Rust's types.
        let is_bad_path = text.starts_with(b"Invalid URL");
        match status {
            _ if is_bad_path && is_api => Self::new(status, "an id or a name in the address is malformed"),
            _ if is_bad_path => nothing_here(),
            StatusCode::NOT_FOUND => nothing_here(),
            StatusCode::METHOD_NOT_ALLOWED => Self::new(status, "this address does not take that method"),
            _ => Self::new(status, String::from_utf8_lossy(&text)),
        }
    }

    fn of_refusal(refusal: &Refusal) -> Self {
        match refusal {
            Refusal::Invalid { field, .. } => {
                Self { field: Some(field), ..Self::explaining(StatusCode::UNPROCESSABLE_ENTITY, refusal) }
            }
            Refusal::InTranslation { .. } => Self {
                field: Some("translations"),
                ..Self::explaining(StatusCode::UNPROCESSABLE_ENTITY, refusal)
            },
            Refusal::NotFound(_) => Self::explaining(StatusCode::NOT_FOUND, refusal),
            Refusal::Conflict(_) => Self::explaining(StatusCode::CONFLICT, refusal),
        }
    }

    fn of_unreadable(unreadable: &Unreadable) -> Self {
        Self {
            field: unreadable.option(),
            unreadable: Some(Box::new(unreadable.clone())),
            ..Self::explaining(StatusCode::UNPROCESSABLE_ENTITY, unreadable)
        }
    }

    fn of_denial(denied: &Denied) -> Self {
        match denied {
            Denied::Wrong => Self::new(StatusCode::UNAUTHORIZED, denied),
            Denied::TooManyAttempts { retry_after } => Self::too_many(denied, *retry_after),
        }
    }

    /// PostgreSQL keeps no NUL in text, wherever in a request that was.
    fn of_unstorable_text(error: &sqlx::Error) -> Option<Self> {
        let code = error.as_database_error()?.code()?;
        matches!(&*code, "22021" | "22P05")
            .then(|| Self::new(StatusCode::UNPROCESSABLE_ENTITY, "text cannot hold a NUL character"))
    }

    fn internal(error: &anyhow::Error) -> Self {
        let reference = format!("{:08x}", rand::random::<u32>());
        tracing::error!(%reference, "a request failed: {error:#}");
        let detail = format!("Fanfare could not do this; its log has the cause under {reference}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        let error = error.into();
        (error.downcast_ref().map(Self::of_refusal))
            .or_else(|| error.downcast_ref().map(Self::of_unreadable))
            .or_else(|| error.downcast_ref().map(Self::of_denial))
            .or_else(|| error.downcast_ref().map(|busy: &Busy| Self::too_many(busy, Duration::from_secs(1))))
            .or_else(|| error.downcast_ref().and_then(Self::of_unstorable_text))
            .unwrap_or_else(|| Self::internal(&error))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let retry_after = self.retry_after.map(|wait| [(RETRY_AFTER, wait.as_secs().max(1))]);
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let media_type = [(CONTENT_TYPE, MEDIA_TYPE)];
        (self.status, media_type, retry_after, challenge, Extension(self.clone()), Json(self)).into_response()
    }
}

fn as_number<S: serde::Serializer>(status: &StatusCode, to: S) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_u16(status.as_u16())
}
