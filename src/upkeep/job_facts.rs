//! What a job is about, in words for people. The queue itself knows only kinds and JSON.

use indicatif::HumanCount;

use crate::{
    audience::upload::{ImportDevices, ImportOptOuts},
    jobs::{Job, JobState, Record},
    model::CampaignId,
};

/// The name of the file that it reads, or whose list it exports.
pub fn file(job: &Record) -> Option<&str> {
    job.input["file"].as_str()
}

pub fn campaign(job: &Record) -> Option<CampaignId> {
    // A webhook's input is the body that it posts.
    let id = job.input["campaign"].as_i64().or(job.input["body"]["campaign"]["id"].as_i64());
    id.map(CampaignId)
}

/// What a cancelled or failed import has left behind. A list is stored whole or not at all.
pub fn left_behind(job: &Record) -> Option<String> {
    let count = HumanCount(job.stored.unwrap_or(0));
    let plural = if count.0 == 1 { "" } else { "s" };
    let stored = match job.kind.as_str() {
        _ if !matches!(job.state, JobState::Cancelled | JobState::Failed) => return None,
        // Jobs from before the count was kept name no file.
        _ if job.stored.is_none() && file(job).is_none() => return None,
        ImportDevices::KIND => format!("changes to {count} device{plural}"),
        ImportOptOuts::KIND => format!("{count} opt-out{plural}"),
        _ => return None,
    };
    Some(match count.0 {
        0 => "nothing was stored".into(),
        _ => format!("it had already stored {stored}, and that is not undone"),
    })
}
