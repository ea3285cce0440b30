//! Keeps uploads from holding an erased number, and their imports from bringing it back.

use std::time::{Duration, Instant};

use super::{BETWEEN_TRIES, PATIENCE};
use crate::{
    Fanfare, Refusal,
    audience::upload::{self, ImportOptOuts, open_imports},
    jobs::{Job, JobState, Worker},
    model::UploadId,
};

/// Deletes those of the uploads that may hold a number with this ending, and returns them.
pub async fn delete(fanfare: &Fanfare, uploads: &[UploadId], ending: &str) -> anyhow::Result<Vec<UploadId>> {
    let mut deleted = Vec::new();
    let spared = of_opt_outs(fanfare).await?;
    for &id in uploads {
        if spared.contains(&id) || !upload::may_hold(fanfare, id, ending).await? {
            continue;
        }
        // Before, so that a repeat finds the import by its upload; and after, for one that began in between.
        stop_imports(fanfare, id).await?;
        upload::abandon(fanfare, id).await?;
        stop_imports(fanfare, id).await?;
        deleted.push(id);
    }
    Ok(deleted)
}

/// The uploads whose opt-outs are about to be imported. They stay, since other people's must not be lost.
pub async fn of_opt_outs(fanfare: &Fanfare) -> anyhow::Result<Vec<UploadId>> {
    let mut uploads = Vec::new();
    for id in fanfare.store.upload_ids().await? {
        if open_imports(fanfare, id).await?.iter().any(|job| job.kind == ImportOptOuts::KIND) {
            uploads.push(id);
        }
    }
    Ok(uploads)
}

/// A running import has read the file already, so its end must be waited for.
async fn stop_imports(fanfare: &Fanfare, upload: UploadId) -> anyhow::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while let imports @ [first, ..] = &open_imports(fanfare, upload).await?[..] {
        if Instant::now() > deadline {
            let message = format!("job {} is still importing the number; erase it again", first.id);
            return Err(Refusal::Conflict(message).into());
        }
        for job in imports.iter().filter(|job| job.state != JobState::CancelRequested) {
            match fanfare.cancel_job(job.id, Duration::ZERO).await {
                // A refusal says that it has just ended.
                Err(error) if !error.is::<Refusal>() => return Err(error),
                _ => {}
            }
        }
        // Its worker may be dead, with no other running to notice.
        Worker::join(&fanfare.store).await?.recover_orphans().await?;
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
    Ok(())
}
