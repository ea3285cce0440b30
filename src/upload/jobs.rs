//! Importing an upload, as a job that any worker may take.

use serde::{Deserialize, Serialize};

use super::{UploadId, abandon, find, reader};
use crate::{
    Fanfare, Refusal,
    device::{self, ImportOptions},
    import::{self, List, Options, Source, Unreadable},
    jobs::{Cancelled, Job, Progress, Record},
};

/// An upload, how to read it, and who wants that.
#[derive(Serialize, Deserialize)]
pub struct Import<O> {
    pub upload: UploadId,
    pub app: String,
    pub options: O,
    pub actor: String,
}

/// Its output is the [`List`].
pub type ImportList = Import<Options>;
/// Its output is the [`device::Import`].
pub type ImportDevices = Import<ImportOptions>;

pub async fn import_list(
    fanfare: &Fanfare,
    upload: UploadId,
    app: Option<&str>,
    options: Options,
) -> anyhow::Result<Record> {
    enqueue(fanfare, upload, app, options).await
}

pub async fn import_devices(
    fanfare: &Fanfare,
    upload: UploadId,
    app: Option<&str>,
    options: ImportOptions,
) -> anyhow::Result<Record> {
    enqueue(fanfare, upload, app, options).await
}

async fn enqueue<O>(
    fanfare: &Fanfare,
    upload: UploadId,
    app: Option<&str>,
    options: O,
) -> anyhow::Result<Record>
where
    Import<O>: Job,
{
    find(fanfare, upload).await?;
    let job =
        Import { upload, app: fanfare.config.app(app)?.0.into(), options, actor: fanfare.actor.to_string() };
    let id = fanfare.jobs().enqueue(&job, Default::default()).await?.id();
    fanfare.jobs().show(id).await
}

impl<O> Import<O> {
    /// The upload, and the installation as the one who asked sees it.
    async fn open(&self, fanfare: Fanfare) -> anyhow::Result<(Source, Fanfare)> {
        Ok((
            reader::source(&fanfare, self.upload).await?,
            Fanfare { actor: self.actor.as_str().into(), ..fanfare },
        ))
    }

    /// Deletes the upload, unless another option or another worker could still make something of it.
    async fn close<T>(&self, fanfare: &Fanfare, result: anyhow::Result<T>) -> anyhow::Result<T> {
        let may_go_on = result.as_ref().is_err_and(|error| {
            let is_ambiguous =
                error.downcast_ref::<Unreadable>().is_some_and(|cause| cause.option().is_some());
            is_ambiguous || error.is::<Refusal>() || error.is::<Cancelled>()
        });
        if !may_go_on {
            abandon(fanfare, self.upload).await?;
        }
        result
    }
}

impl Job for ImportList {
    const KIND: &str = "list.import";
    const QUEUE: &str = "imports";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = List;

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<List> {
        let (source, fanfare) = self.open(fanfare).await?;
        self.close(&fanfare, import::list(&fanfare, &self.app, source, &self.options, &progress).await).await
    }
}

impl Job for ImportDevices {
    const KIND: &str = "device.import";
    const QUEUE: &str = "imports";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = device::Import;

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<device::Import> {
        let (source, fanfare) = self.open(fanfare).await?;
        self.close(&fanfare, device::import(&fanfare, &self.app, source, &self.options, &progress).await)
            .await
    }
}
