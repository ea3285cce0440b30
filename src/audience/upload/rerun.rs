//! What an import's job was asked to do, and whether that can be done again.

use fanfare_reader::Options;
use serde::{Deserialize, de::DeserializeOwned};

use super::{ImportDevices, ImportList, ImportOptOuts, jobs::Import};
use crate::{
    Fanfare, Refusal,
    audience::{device::ImportOptions, preview::Purpose},
    jobs::{Job, JobId, JobState, Record},
    model::UploadId,
};

/// The input of an upload's import, of any kind.
pub struct Requested {
    pub purpose: Purpose,
    pub upload: UploadId,
    /// Opt-outs have none.
    pub app: Option<String>,
    /// A list and opt-outs have only `file`.
    pub options: ImportOptions,
}

impl Requested {
    /// `None` if the job imports no upload.
    pub fn of(job: &Record) -> Option<Self> {
        match job.kind.as_str() {
            ImportList::KIND => Self::read::<Options>(job, Purpose::List),
            ImportOptOuts::KIND => Self::read::<Options>(job, Purpose::OptOuts),
            ImportDevices::KIND => Self::read::<ImportOptions>(job, Purpose::Devices),
            _ => None,
        }
    }

    fn read<O: DeserializeOwned + Into<ImportOptions>>(job: &Record, purpose: Purpose) -> Option<Self> {
        let Import { upload, app, options, .. } = Import::<O>::deserialize(&job.input).ok()?;
        Some(Self { purpose, upload, app: Some(app).filter(|app| !app.is_empty()), options: options.into() })
    }

    /// Refuses if a new job could only fail, or would repeat one that is under way.
    pub async fn expect_possible(&self, fanfare: &Fanfare) -> anyhow::Result<()> {
        if fanfare.store.upload(self.upload).await?.is_none() {
            let message = "the file is no longer kept; to import it again, upload it again";
            return Err(Refusal::Conflict(message.into()).into());
        }
        if let Some(app) = &self.app {
            fanfare.config.app(Some(app))?;
        }
        expect_idle(fanfare, self.upload).await
    }
}

/// Refuses while a job is importing the upload, since the first of two to finish would delete it.
pub async fn expect_idle(fanfare: &Fanfare, upload: UploadId) -> anyhow::Result<()> {
    match open_imports(fanfare, upload).await?.first() {
        Some(job) => Err(Refusal::Conflict(format!("job {} is importing this file", job.id)).into()),
        None => Ok(()),
    }
}

/// An upload's imports that have not ended.
pub async fn open_imports(fanfare: &Fanfare, upload: UploadId) -> anyhow::Result<Vec<Record>> {
    let mut imports = Vec::new();
    // In the order of a job's life, so that one that moves on meanwhile is not missed.
    for state in [JobState::Queued, JobState::Running, JobState::CancelRequested] {
        let jobs = fanfare.store.jobs(Some(state), JobId::MAX, usize::MAX).await?;
        imports.extend(jobs.into_iter().filter(|job| job.input["upload"] == upload.0));
    }
    Ok(imports)
}
