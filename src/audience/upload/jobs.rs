//! Importing an upload, as a job that any worker may take.

use fanfare_reader::{Options, Source, Unreadable};
use serde::{Deserialize, Serialize};

use super::{abandon, find, reader};
use crate::{
    Fanfare,
    audience::{
        device::{self, ImportOptions},
        list,
    },
    jobs::{Job, Progress, Record},
    model::{List, UploadId},
    rules::opt_out,
};

/// An upload, how to read it, and who wants that.
#[derive(Serialize, Deserialize)]
pub struct Import<O> {
    pub upload: UploadId,
    /// The upload's name, which the job outlives.
    #[serde(default)]
    pub file: String,
    pub app: String,
    pub options: O,
    pub actor: String,
}

/// Its output is the [`List`].
pub type ImportList = Import<Options>;
/// Its output is the [`device::DeviceImport`].
pub type ImportDevices = Import<ImportOptions>;
/// Its output is the [`opt_out::Imported`]. Opt-outs hold for every app, so it names none.
#[derive(Serialize, Deserialize)]
pub struct ImportOptOuts(Import<Options>);

pub async fn import_list(
    fanfare: &Fanfare,
    upload: UploadId,
    app: Option<&str>,
    options: Options,
) -> anyhow::Result<Record> {
    enqueue(fanfare, Import::new(fanfare, upload, fanfare.app(app)?.0, options).await?).await
}

pub async fn import_devices(
    fanfare: &Fanfare,
    upload: UploadId,
    app: Option<&str>,
    options: ImportOptions,
) -> anyhow::Result<Record> {
    enqueue(fanfare, Import::new(fanfare, upload, fanfare.app(app)?.0, options).await?).await
}

pub async fn import_opt_outs(
    fanfare: &Fanfare,
    upload: UploadId,
    options: Options,
) -> anyhow::Result<Record> {
    enqueue(fanfare, ImportOptOuts(Import::new(fanfare, upload, "", options).await?)).await
}

async fn enqueue(fanfare: &Fanfare, job: impl Job) -> anyhow::Result<Record> {
    let id = fanfare.jobs().enqueue(&job, Default::default()).await?.id();
    fanfare.jobs().show(id).await
}

impl<O> Import<O> {
    async fn new(fanfare: &Fanfare, upload: UploadId, app: &str, options: O) -> anyhow::Result<Self> {
        Ok(Self {
            upload,
            file: find(fanfare, upload).await?.name,
            app: app.into(),
            options,
            actor: fanfare.actor.to_string(),
        })
    }

    /// The upload, and the installation as the one who asked sees it.
    async fn open(&self, fanfare: Fanfare) -> anyhow::Result<(Source, Fanfare)> {
        Ok((reader::source(&fanfare, self.upload).await?, fanfare.acting_as(&self.actor)))
    }

    /// Deletes the upload, unless another option or another run could still make something of it.
    async fn close<T>(&self, fanfare: &Fanfare, result: anyhow::Result<T>) -> anyhow::Result<T> {
        let may_go_on = result.as_ref().is_err_and(|error| {
            error.downcast_ref::<Unreadable>().is_none_or(|cause| cause.option().is_some())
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
        self.close(&fanfare, list::import(&fanfare, &self.app, source, &self.options, &progress).await).await
    }
}

impl Job for ImportDevices {
    const KIND: &str = "device.import";
    const QUEUE: &str = "imports";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = device::DeviceImport;

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<device::DeviceImport> {
        let (source, fanfare) = self.open(fanfare).await?;
        self.close(&fanfare, device::import(&fanfare, &self.app, source, &self.options, &progress).await)
            .await
    }
}

impl Job for ImportOptOuts {
    const KIND: &str = "opt_out.import";
    const QUEUE: &str = "imports";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = opt_out::Imported;

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<opt_out::Imported> {
        let (source, fanfare) = self.0.open(fanfare).await?;
        self.0.close(&fanfare, opt_out::import(&fanfare, source, &self.0.options, &progress).await).await
    }
}
