//! Finds and retires the devices that a complete snapshot lacks.
//!
//! A device that is registered or changed while the import runs is spared, as the snapshot is older.

use std::pin::pin;

use futures::{Stream, TryStreamExt};

use crate::{
    Fanfare, Refusal, Time,
    installation::export::pages,
    jobs::Progress,
    model::{Device, DeviceId, Retirement},
    store::Bulk,
};

/// A greater loss is more likely a query that was cut short than so many customers gone overnight.
const MOST_MISSING_PERCENT: u64 = 10;
const IDS_PER_PAGE: usize = 10_000;

pub(super) struct Snapshot<'a> {
    fanfare: &'a Fanfare,
    app: &'a str,
    taken_at: Time,
    /// A bit for each device id: one megabyte for eight million.
    present: Vec<u64>,
}

impl<'a> Snapshot<'a> {
    pub fn new(fanfare: &'a Fanfare, app: &'a str) -> Self {
        Self { fanfare, app, taken_at: fanfare.store.now(), present: Vec::new() }
    }

    pub fn mark(&mut self, devices: &[Device]) {
        for DeviceId(id) in devices.iter().filter_map(|device| device.id) {
            let word = id as usize / 64;
            self.present.resize(self.present.len().max(word + 1), 0);
            self.present[word] |= 1 << (id % 64);
        }
    }

    fn lacks(&self, DeviceId(id): DeviceId) -> bool {
        self.present.get(id as usize / 64).is_none_or(|word| word & (1 << (id % 64)) == 0)
    }

    fn active(&self) -> impl Stream<Item = anyhow::Result<Vec<DeviceId>>> {
        pages(
            |&id| id,
            |after| self.fanfare.store.settled_devices(self.app, self.taken_at, after, IDS_PER_PAGE),
        )
    }

    pub async fn check_loss(&self, progress: &Progress) -> anyhow::Result<()> {
        let mut active = 0;
        let mut missing = 0;
        let mut pages = pin!(self.active());
        while let Some(ids) = pages.try_next().await? {
            active += ids.len() as u64;
            missing += ids.into_iter().filter(|&id| self.lacks(id)).count() as u64;
            progress.report("counting missing devices", active, None)?;
        }
        if missing * 100 > active * MOST_MISSING_PERCENT {
            let message = format!(
                "the file lacks {missing} of the {active} active devices, which is over {MOST_MISSING_PERCENT}%, \
                 so nothing was changed"
            );
            return Err(
                Refusal::advising("confirm", message, "if it really is complete, confirm that").into()
            );
        }
        Ok(())
    }

    pub async fn retire_missing(&self, retired: &mut u64, progress: &Progress) -> anyhow::Result<()> {
        let store = &self.fanfare.store;
        let mut bulk = Bulk::new(store);
        let mut pages = pin!(self.active());
        while let Some(mut ids) = pages.try_next().await? {
            ids.retain(|&id| self.lacks(id));
            while !ids.is_empty() {
                let batch = ids.split_off(ids.len().saturating_sub(bulk.rows()));
                let mut tx = bulk.begin().await?;
                tx.advance_device_clock().await?;
                let count = tx
                    .retire_settled_devices(&batch, self.taken_at, Retirement::MISSING, store.now())
                    .await?;
                progress.count_stored(&mut tx, count).await?;
                bulk.commit(tx).await?;
                *retired += count;
            }
            progress.report("retiring missing devices", *retired, None)?;
        }
        Ok(())
    }
}
