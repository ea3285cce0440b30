//! Makes a chunk into batches, which enter and leave the queue under their campaign's lock.

use std::sync::Arc;

use bytes::Bytes;

use super::Locked;
use crate::{
    Msisdn, Provider,
    jobs::{JobId, LeaseId, NewJob, OnDeath},
    model::{Batch, Delivery, Outcome, PendingDelivery},
    store::Target,
};

/// The kind of a batch's job.
const JOB_KIND: &str = "send";

/// Never polled: batches are found by their own rows.
const QUEUE: &str = "batches";

impl Locked {
    pub async fn add_batch(&mut self, batch: &Batch) -> anyhow::Result<JobId> {
        let job = NewJob::new(QUEUE, JOB_KIND, &self.campaign.created_by, OnDeath::Managed);
        let job = self.tx.add_job(&job, "null", self.now).await?;
        self.tx.save_batch(job, batch).await?;
        Ok(job)
    }

    /// Ends a lease that still holds, leaving `rest` for a later one.
    pub async fn put_back(&mut self, lease: LeaseId, rest: &Batch) -> anyhow::Result<()> {
        if rest.entries.is_empty() {
            return Ok(self.tx.delete_job(lease).await?);
        }
        if rest.is_delayed() {
            // Waiting for a retry is not a stall.
            self.campaign.status.active_at = self.campaign.status.active_at.max(rest.wait.until);
        }
        self.tx.save_batch(lease.id, rest).await?;
        Ok(self.tx.requeue_job(lease).await?)
    }
}

/// A chunk's numbers, sorted by what is to be done about them.
pub struct ByProvider {
    /// In the order of the providers that it was made for.
    pub batches: Vec<(Vec<PendingDelivery>, Vec<Bytes>)>,
    pub unreachable: Vec<Delivery>,
}

impl ByProvider {
    /// `numbers` and `targets` are in key order.
    pub fn new(numbers: &[Msisdn], targets: &[Target], providers: &[Provider], no_device: Outcome) -> Self {
        let mut sorted = Self { batches: vec![Default::default(); providers.len()], unreachable: Vec::new() };
        let batch_of = |target: &Target| providers.iter().position(|&provider| provider == target.provider);
        let unconfigured: Arc<str> = "the device's provider is not configured for this app".into();
        let mut by_number = targets.chunk_by(|a, b| a.msisdn == b.msisdn).peekable();
        for &msisdn in numbers {
            let devices = by_number.next_if(|devices| devices[0].msisdn == msisdn).unwrap_or_default();
            let reachable =
                devices.iter().filter_map(|target| Some((target, batch_of(target)?))).take(u16::MAX.into());
            let siblings = reachable.clone().count() as u16;
            for (target, batch) in reachable {
                sorted.batches[batch].0.push(PendingDelivery::new(msisdn, target.device, siblings));
                sorted.batches[batch].1.push(target.token.clone());
            }
            if siblings == 0 {
                let provider = devices.first().map(|target| target.provider);
                let outcome =
                    Outcome { provider, reason: provider.map(|_| unconfigured.clone()), ..no_device.clone() };
                sorted.unreachable.push(Delivery { msisdn, device: None, outcome });
            }
        }
        sorted
    }
}
