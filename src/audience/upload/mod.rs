//! Files that arrive over HTTP. One is kept in the database until its import has ended, so that any
//! worker can read it, and a doubt about how to read it needs no second upload.

mod jobs;
mod reader;
mod rerun;
mod search;

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use bytes::Bytes;
use fanfare_reader::Watcher;
use futures::{Stream, TryStreamExt};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::jobs::{
    ImportDevices, ImportList, ImportOptOuts, import_devices, import_list, import_opt_outs,
};
pub use self::rerun::{Requested, expect_idle, open_imports};
pub(crate) use self::search::may_hold;
use super::{
    device::ImportOptions,
    preview::{self, FilePreview, Purpose},
};
use crate::{
    Fanfare, Refusal,
    jobs::Cancelled,
    model::{Upload, UploadId},
    store::Unwanted,
};

/// Small enough to hold SQLite's lock for a few milliseconds.
const PART: usize = 512 * 1024;
pub const LARGEST: i64 = 4 << 30;
const LONGEST_NAME: usize = 200;
/// An upload that nobody has imported by then counts as abandoned.
const KEPT: Duration = Duration::from_hours(24);

/// Each preview has a thread, a sample and perhaps a temporary file. Those that wait here have none.
static PREVIEWS: Semaphore = Semaphore::const_new(4);

/// Stops a read that nobody is waiting for any more.
struct UntilCancelled(CancellationToken);

impl Watcher for UntilCancelled {
    fn report(&self, _: &str, _: u64, _: Option<u64>) -> anyhow::Result<()> {
        if self.0.is_cancelled() { Err(Cancelled.into()) } else { Ok(()) }
    }
}

/// Stores a file as it arrives. One that breaks off can never be imported.
pub async fn store(
    fanfare: &Fanfare,
    name: &str,
    body: impl Stream<Item = anyhow::Result<Bytes>>,
) -> anyhow::Result<Upload> {
    let name: String = name.chars().filter(|c| !c.is_control()).take(LONGEST_NAME).collect();
    let mut tx = fanfare.store.begin().await?;
    let id = tx.add_upload(&name, fanfare.store.now()).await?;
    tx.commit().await?;
    if let Err(error) = receive(fanfare, id, body).await {
        abandon(fanfare, id).await?;
        return Err(error);
    }
    find(fanfare, id).await
}

async fn receive(
    fanfare: &Fanfare,
    id: UploadId,
    body: impl Stream<Item = anyhow::Result<Bytes>>,
) -> anyhow::Result<()> {
    let mut body = pin!(body);
    let mut size = 0;
    let mut has_ended = false;
    while !has_ended {
        let mut part = Vec::with_capacity(PART);
        while part.len() < PART && !has_ended {
            let bytes = body.try_next().await?;
            has_ended = bytes.is_none();
            part.extend_from_slice(&bytes.unwrap_or_default());
        }
        let start = size;
        size += part.len() as i64;
        if size > LARGEST {
            return Err(
                Refusal::invalid("file", format!("the file is over {} GiB; gzip it", LARGEST >> 30)).into()
            );
        }
        let mut tx = fanfare.store.begin().await?;
        let began = Instant::now();
        if !tx.is_upload_wanted(id).await? {
            let message = "the file was dropped as it arrived, because a number was erased; upload it again";
            return Err(Refusal::Conflict(message.into()).into());
        }
        tx.add_upload_part(id, start, part).await?;
        if has_ended {
            tx.complete_upload(id, size).await?;
        }
        tx.commit().await?;
        fanfare.store.bulk_pause(began.elapsed()).await?;
    }
    Ok(())
}

pub async fn find(fanfare: &Fanfare, id: UploadId) -> anyhow::Result<Upload> {
    Ok(fanfare.store.upload(id).await?.ok_or(Refusal::NotFound(format!("upload {id}")))?)
}

/// The start of an upload, as an import with these options would read it.
pub async fn preview(
    fanfare: &Fanfare,
    id: UploadId,
    purpose: Purpose,
    options: ImportOptions,
) -> anyhow::Result<FilePreview> {
    let turn = PREVIEWS.acquire().await?;
    let source = reader::source(fanfare, id).await?;
    let fanfare = fanfare.clone();
    let cancellation = CancellationToken::new();
    let _cancel_on_drop = cancellation.clone().drop_guard();
    tokio::task::spawn_blocking(move || {
        // The thread can outlive the request, so it is the one to hold the turn.
        let _turn = turn;
        preview::read(&fanfare, source, purpose, &options, UntilCancelled(cancellation))
    })
    .await?
}

/// Deletes an upload, if it is there.
pub async fn abandon(fanfare: &Fanfare, id: UploadId) -> anyhow::Result<()> {
    let mut tx = fanfare.store.begin().await?;
    tx.abandon_upload(id).await?;
    tx.commit().await?;
    Ok(fanfare.store.delete_in_batches(Unwanted::OfUpload(id)).await?)
}

pub(crate) async fn abandoned(fanfare: &Fanfare) -> anyhow::Result<Vec<UploadId>> {
    Ok(fanfare.store.uploads_before(fanfare.store.now() - KEPT).await?)
}
