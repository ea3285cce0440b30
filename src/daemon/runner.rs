//! The kinds of job that a daemon runs.

use std::sync::Arc;

use crate::{
    Live,
    audience::upload::{ImportDevices, ImportList, ImportOptOuts},
    campaign::{Count, webhook},
    jobs::{Runner, Worker},
    upkeep::CleanUp,
};

/// A runner for every kind of job that Fanfare enqueues. A job has the settings of the time at which it starts.
pub fn runner(live: &Live, worker: Arc<Worker>) -> Runner {
    let live = live.clone();
    let current = move || live.current();
    Runner::new(worker)
        .register_with::<CleanUp>(current.clone())
        .register_with::<Count>(current.clone())
        .register_with::<ImportList>(current.clone())
        .register_with::<ImportDevices>(current.clone())
        .register_with::<ImportOptOuts>(current.clone())
        .register_with::<webhook::Post>(current)
}
