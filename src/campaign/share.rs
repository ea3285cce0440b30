//! A share is one provider's part of one chunk, and the unit of work that is leased.
//!
//! It lists its deliveries, and a claim is a count: the first so many may have been sent. When its lease
//! ends, it is rewritten to hold what is still to send, until nothing is. So a device is in one share
//! at most, and whoever finds a dead worker's share can tell which sends went unanswered.

use bytes::{Buf, BufMut};

use super::{
    CampaignId, Fate, Locked,
    delivery::{Delivery, Outcome},
};
use crate::{
    Msisdn, Provider, Time,
    device::DeviceId,
    jobs::{JobId, LeaseId, NewJob, OnDeath},
};

/// The kind of a share's job.
pub const JOB_KIND: &str = "send";

#[derive(Clone, Debug)]
pub struct Share {
    pub campaign: CampaignId,
    pub provider: Provider,
    /// First attempts come before retries, which wait for the retry pass.
    pub entries: Vec<Entry>,
    /// No retry goes out before this time.
    pub retry_at: Time,
}

/// The first `entries` of a share may have been sent under its present lease, in that `version`.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub entries: usize,
    pub version: i64,
}

/// A delivery that is still to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub msisdn: Msisdn,
    pub device: DeviceId,
    pub siblings: u16,
    pub attempts: u16,
    pub failed_once: bool,
    /// Gateway errors that it drew while the provider was answering others.
    pub bounces: u8,
}

pub fn queue(campaign: CampaignId, provider: Provider, is_retry: bool) -> String {
    format!("campaign/{campaign}/{provider}{}", if is_retry { "/retry" } else { "" })
}

impl Share {
    pub fn new(campaign: CampaignId, provider: Provider, mut entries: Vec<Entry>, retry_at: Time) -> Self {
        entries.sort_by_key(|entry| (entry.failed_once, entry.msisdn));
        Self { campaign, provider, entries, retry_at }
    }

    pub fn is_retry(&self) -> bool {
        self.entries.first().is_some_and(|entry| entry.failed_once)
    }

    /// How many entries, from the first, belong to the present pass.
    pub fn due(&self) -> usize {
        self.entries.partition_point(|entry| entry.failed_once == self.is_retry())
    }

    fn queue(&self) -> String {
        queue(self.campaign, self.provider, self.is_retry())
    }
}

impl Locked {
    pub async fn add_share(&mut self, share: &Share) -> anyhow::Result<JobId> {
        let queue = share.queue();
        let job = NewJob::new(&queue, JOB_KIND, &self.campaign.created_by, OnDeath::Managed);
        let job = self.tx.add_job(&job, "null", self.now).await?;
        self.tx.save_share(job, share).await?;
        Ok(job)
    }

    /// Ends a lease that still holds, leaving `rest` for a later one.
    pub async fn put_back(&mut self, lease: LeaseId, rest: &Share) -> anyhow::Result<()> {
        if rest.entries.is_empty() {
            return Ok(self.tx.delete_job(lease).await?);
        }
        let mut not_before = self.now;
        if rest.is_retry() || rest.entries.iter().any(|entry| entry.bounces > 0) {
            not_before = rest.retry_at;
            // Waiting for a retry is not a stall.
            self.campaign.status.active_at = self.campaign.status.active_at.max(not_before);
        }
        self.tx.save_share(lease.id, rest).await?;
        Ok(self.tx.requeue_job(lease, &rest.queue(), not_before).await?)
    }
}

impl Entry {
    const SIZE: usize = 22;

    pub fn new(msisdn: Msisdn, device: DeviceId, siblings: u16) -> Self {
        Self { msisdn, device, siblings, attempts: 0, failed_once: false, bounces: 0 }
    }

    pub fn attempted(self) -> Self {
        Self { attempts: self.attempts.saturating_add(1), ..self }
    }

    /// What is left to do about a delivery that is waiting.
    pub fn resuming(Delivery { msisdn, device, outcome }: &Delivery) -> Self {
        let fresh = Self::new(*msisdn, *device, outcome.siblings);
        Self { attempts: outcome.attempts, failed_once: outcome.failed_once, ..fresh }
    }

    /// The delivery as this entry stands, in the circumstances that `like` gives.
    pub fn delivery(&self, like: Outcome) -> Delivery {
        let Self { msisdn, device, siblings, attempts, failed_once, .. } = *self;
        Delivery { msisdn, device, outcome: Outcome { siblings, attempts, failed_once, ..like } }
    }

    /// The stored form: each entry's fields in order, big-endian.
    pub fn encode(entries: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(entries.len() * Self::SIZE);
        for entry in entries {
            bytes.put_i64(entry.msisdn.0);
            bytes.put_i64(entry.device);
            bytes.put_u16(entry.siblings);
            bytes.put_u16(entry.attempts);
            bytes.put_u8(entry.failed_once.into());
            bytes.put_u8(entry.bounces);
        }
        bytes
    }

    /// The bytes by which a number can be found in the stored form.
    pub fn encode_number(msisdn: Msisdn) -> Vec<u8> {
        msisdn.0.to_be_bytes().into()
    }

    pub fn decode(bytes: &[u8]) -> Vec<Self> {
        let decode = |mut bytes: &[u8]| Self {
            msisdn: Msisdn(bytes.get_i64()),
            device: bytes.get_i64(),
            siblings: bytes.get_u16(),
            attempts: bytes.get_u16(),
            failed_once: bytes.get_u8() != 0,
            bounces: bytes.get_u8(),
        };
        bytes.chunks_exact(Self::SIZE).map(decode).collect()
    }
}

impl Outcome {
    /// An outcome that no provider had a part in, and that [`Entry::delivery`] completes.
    pub fn new(state: Fate, reason: Option<&str>, version: i64, at: Time) -> Self {
        Self {
            at,
            state,
            provider: None,
            siblings: 1,
            attempts: 0,
            failed_once: false,
            lease: 0,
            version,
            reason: reason.map(Into::into),
            request_id: None,
        }
    }
}
