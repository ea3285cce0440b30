//! Exports, as files that a browser saves.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::Web;
use crate::{
    Fanfare,
    installation::Export,
    jobs::{Cancelled, Progress},
};

impl Web {
    /// The export ends when the client hangs up. A failure on the way cuts the connection, so that half a
    /// file cannot pass for a whole one.
    pub fn download(&self, fanfare: &Fanfare, export: Export) -> Response {
        let headers = [
            (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
            (CONTENT_DISPOSITION, format!("attachment; filename=\"{}.csv\"", export.name)),
        ];
        let worker = self.worker.clone();
        let actor = fanfare.actor.clone();
        let (client, mut sent) = mpsc::channel(1);
        let job = tokio::spawn(async move {
            let client = &client;
            let send = |page| async move { Ok(client.send(page).await.map_err(|_| Cancelled)?) };
            export.run(&worker, &actor, Progress::default(), send).await
        });
        let ending = stream::once(async { job.await?.map(|()| Bytes::new()) });
        let pages = stream::poll_fn(move |context| sent.poll_recv(context)).map(Ok).chain(ending);
        let pages = pages.inspect_err(|error| tracing::warn!("an export was cut short: {error:#}"));
        (headers, Body::from_stream(pages)).into_response()
    }
}
