//! A batch is one provider's part of one chunk, and the unit of work that is leased.
//!
//! It lists its deliveries, and a claim is a count: the first so many may have been sent. When its lease
//! ends, it is rewritten to hold what is still to send, until nothing is. So a device is in one batch
//! at most, and whoever finds a dead worker's batch can tell which sends went unanswered.

use std::time::Duration;

use bytes::{Buf, BufMut};

use super::{CampaignId, Delivery, DeviceId, Msisdn, Outcome, Provider, Time};

/// Gateway errors are outages, and free. But a device that keeps drawing them alone must end some day.
pub const FREE_GATEWAY_ERRORS: u8 = 3;

#[derive(Clone, Debug)]
pub struct Batch {
    pub campaign: CampaignId,
    pub provider: Provider,
    /// First attempts come before retries, which wait for the retry pass.
    pub entries: Vec<PendingDelivery>,
    pub wait: Wait,
    /// Its deliveries already have an outcome, and somebody asked for them to be sent again.
    pub is_resend: bool,
}

/// What must pass before a batch's failures are tried again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wait {
    pub until: Time,
    /// Bounds the wait if the clock goes back.
    pub length: Duration,
}

/// The first `entries` of a batch may have been sent under its present lease, in that `version`.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub entries: usize,
    pub version: i64,
}

/// A delivery that is still to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PendingDelivery {
    pub msisdn: Msisdn,
    pub device: DeviceId,
    pub siblings: u16,
    pub attempts: u16,
    pub failed_once: bool,
    /// Gateway errors that it drew while the provider was answering others.
    pub gateway_errors: u8,
}

impl Wait {
    pub fn starting(at: Time, length: Duration) -> Self {
        Self { until: at + length, length }
    }

    /// A wait that covers both.
    pub fn and(self, other: Self) -> Self {
        Self { until: self.until.max(other.until), length: self.length.max(other.length) }
    }
}

impl Batch {
    pub fn new(campaign: CampaignId, provider: Provider, entries: Vec<PendingDelivery>) -> Self {
        Self { campaign, provider, entries: Vec::new(), wait: Wait::default(), is_resend: false }
            .with(entries, Wait::default())
    }

    /// The same batch with other entries, and a wait on top of its own.
    pub fn with(&self, mut entries: Vec<PendingDelivery>, wait: Wait) -> Self {
        // Those that drew a gateway error go last, so that a provider is not tested on the same devices each time.
        entries.sort_by_key(|entry| (entry.failed_once, entry.gateway_errors, entry.msisdn));
        Self { entries, wait: self.wait.and(wait), ..*self }
    }

    /// Whether it is left alone until its wait is over.
    pub fn is_delayed(&self) -> bool {
        self.is_retry() || self.entries.iter().any(|entry| entry.gateway_errors > 0)
    }

    pub fn is_retry(&self) -> bool {
        self.entries.first().is_some_and(|entry| entry.failed_once)
    }

    /// How many entries, from the first, belong to the present pass.
    pub fn due(&self) -> usize {
        self.entries.partition_point(|entry| entry.failed_once == self.is_retry())
    }
}

impl PendingDelivery {
    const SIZE: usize = 22;

    pub fn new(msisdn: Msisdn, device: DeviceId, siblings: u16) -> Self {
        Self { msisdn, device, siblings, attempts: 0, failed_once: false, gateway_errors: 0 }
    }

    /// Whether its next failure counts, so that it must not share a request with a device that causes one.
    pub fn goes_alone(&self) -> bool {
        self.gateway_errors >= FREE_GATEWAY_ERRORS
    }

    pub fn attempted(self) -> Self {
        Self { attempts: self.attempts.saturating_add(1), ..self }
    }

    /// What is left to do about a delivery that is waiting.
    pub fn resuming(Delivery { msisdn, device, outcome }: &Delivery) -> Option<Self> {
        let fresh = Self::new(*msisdn, (*device)?, outcome.siblings);
        Some(Self { attempts: outcome.attempts, failed_once: outcome.failed_once, ..fresh })
    }

    /// The delivery as this entry stands, in the circumstances that `like` gives.
    pub fn delivery(&self, like: Outcome) -> Delivery {
        let Self { msisdn, device, siblings, attempts, failed_once, .. } = *self;
        Delivery {
            msisdn,
            device: Some(device),
            outcome: Outcome { siblings, attempts, failed_once, ..like },
        }
    }

    /// The stored form: each entry's fields in order, big-endian.
    pub fn encode(entries: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(entries.len() * Self::SIZE);
        for entry in entries {
            bytes.put_i64(entry.msisdn.0);
            bytes.put_i64(entry.device.0);
            bytes.put_u16(entry.siblings);
            bytes.put_u16(entry.attempts);
            bytes.put_u8(entry.failed_once.into());
            bytes.put_u8(entry.gateway_errors);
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
            device: DeviceId(bytes.get_i64()),
            siblings: bytes.get_u16(),
            attempts: bytes.get_u16(),
            failed_once: bytes.get_u8() != 0,
            gateway_errors: bytes.get_u8(),
        };
        bytes.chunks_exact(Self::SIZE).map(decode).collect()
    }
}

/// The numbers of a batch's entries, each once.
pub fn numbers_of(entries: &[PendingDelivery]) -> Vec<Msisdn> {
    entries.chunk_by(|a, b| a.msisdn == b.msisdn).map(|siblings| siblings[0].msisdn).collect()
}
