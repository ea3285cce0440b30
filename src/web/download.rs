//! Exports, as files that a browser saves.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt, TryStreamExt, channel::mpsc, stream};

use super::Web;
use crate::{
    Fanfare,
    jobs::{Cancelled, Progress},
};

impl Web {
    /// A large export, run as a job of the `kind` so that it can be watched and cancelled. The job goes
    /// no faster than the client reads, and ends when the client hangs up.
    pub fn export(
        &self,
        fanfare: &Fanfare,
        (kind, name): (&'static str, &str),
        chunks: impl Stream<Item = anyhow::Result<Bytes>> + Send + 'static,
    ) -> Response {
        let (worker, actor, chunks) = (self.worker.clone(), fanfare.actor.clone(), chunks.boxed());
        let (client, sent) = mpsc::channel(1);
        let job = tokio::spawn(async move {
            let work = async |progress: &Progress| forward(chunks, client, progress).await;
            worker.run_here(kind, &actor, Progress::default(), work).await
        });
        let ending = stream::once(async { job.await?.map(|()| Bytes::new()) });
        csv(name, sent.map(Ok).chain(ending))
    }
}

async fn forward(
    mut chunks: stream::BoxStream<'static, anyhow::Result<Bytes>>,
    mut client: mpsc::Sender<Bytes>,
    progress: &Progress,
) -> anyhow::Result<()> {
    let mut lines = 0;
    while let Some(chunk) = chunks.try_next().await? {
        lines += memchr::memchr_iter(b'\n', &chunk).count() as u64;
        progress.until_cancelled(client.send(chunk)).await?.map_err(|_| Cancelled)?;
        progress.report("exporting", lines, None)?;
    }
    Ok(())
}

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
