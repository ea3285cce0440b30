//! Recent counts of the devices, for callers who cannot wait while millions of them are read.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::counts;
use crate::{Fanfare, Provider, Time, model::DeviceCount};

/// A small installation is counted within this, and so never shows old figures.
const PATIENCE: Duration = Duration::from_millis(30);
/// However often it is asked, the database rests this many times as long as a count took.
const REST: u32 = 50;

#[derive(Clone, Default)]
pub struct CountCache {
    counted: watch::Sender<Counted>,
    /// It lasts for a count and for the rest after it.
    counter: Arc<Mutex<Option<AbortOnDropHandle<()>>>>,
}

#[derive(Clone, Default)]
pub struct Counted {
    /// `None` until the first count has ended.
    pub at: Option<Time>,
    /// Newer figures are on their way.
    pub is_counting: bool,
    by_app: BTreeMap<String, Vec<DeviceCount>>,
}

impl CountCache {
    /// Starts a count unless one is recent, and returns the last figures without waiting long for it.
    pub async fn latest(&self, fanfare: &Fanfare) -> Counted {
        self.start(fanfare);
        let mut counted = self.counted.subscribe();
        tokio::time::timeout(PATIENCE, counted.wait_for(|counted| !counted.is_counting)).await.ok();
        self.counted.borrow().clone()
    }

    fn start(&self, fanfare: &Fanfare) {
        let mut counter = self.counter.lock();
        if counter.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
            self.counted.send_modify(|counted| counted.is_counting = true);
            let task = tokio::spawn(count_and_rest(fanfare.clone(), self.counted.clone()));
            *counter = Some(AbortOnDropHandle::new(task));
        }
    }
}

async fn count_and_rest(fanfare: Fanfare, counted: watch::Sender<Counted>) {
    let began = Instant::now();
    match count(&fanfare).await {
        Ok(fresh) => drop(counted.send_replace(fresh)),
        Err(error) => {
            tracing::warn!("cannot count the devices: {error:#}");
            counted.send_modify(|counted| counted.is_counting = false);
        }
    }
    tokio::time::sleep(began.elapsed().saturating_sub(PATIENCE) * REST).await;
}

async fn count(fanfare: &Fanfare) -> anyhow::Result<Counted> {
    let mut counted = Counted { at: Some(fanfare.store.now()), ..Counted::default() };
    for app in fanfare.config.apps.keys() {
        counted.by_app.insert(app.clone(), counts(fanfare, app).await?);
    }
    Ok(counted)
}

impl Counted {
    /// `None` if the app has not been counted yet.
    pub fn of(&self, app: &str, provider: Provider) -> Option<DeviceCount> {
        let found = self.by_app.get(app)?.iter().find(|count| count.provider == provider);
        Some(found.cloned().unwrap_or(DeviceCount { provider, active: 0, retired: 0 }))
    }
}
