//! Exports, as files that a browser saves.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};

/// Streams `name.csv`, where the name is ours and not a user's. A failure on the way cuts the connection,
/// so that half a file cannot pass for a whole one.
pub fn csv(name: &str, chunks: impl Stream<Item = anyhow::Result<Bytes>> + Send + 'static) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\"")),
    ];
    let chunks = chunks.inspect_err(|error| tracing::warn!("an export was cut short: {error:#}"));
    (headers, Body::from_stream(chunks)).into_response()
}
