//! The devices that one transaction may change: loaded together, changed in memory, saved together.
//!
//! Such transactions take turns, which is what keeps a token on one device.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Merged, Registration, merge::Rivalry};
use crate::{
    Msisdn, Time,
    model::{Device, Retirement, token_hash},
    store::Tx,
};

pub(super) struct DeviceChanges<'a> {
    app: &'a str,
    now: Time,
    /// This transaction's number among those that change registrations.
    pub clock: i64,
    devices: Vec<Device>,
    by_token: HashMap<String, usize>,
    /// A device that has moved is under its old number too.
    by_number: HashMap<Msisdn, Vec<usize>>,
    /// Each changed device, with the number that it is stored under, if it is stored.
    changed: BTreeMap<usize, Option<Msisdn>>,
    /// The caller knows that every token that it registers is new, and is in the index already.
    pub is_foreseen: bool,
    /// How many devices have lost their place to a later one.
    displaced: u64,
}

impl<'a> DeviceChanges<'a> {
    pub async fn open(tx: &mut Tx, app: &'a str, now: Time) -> anyhow::Result<Self> {
        let clock = tx.advance_device_clock().await?;
        Ok(Self {
            app,
            now,
            clock,
            devices: Vec::new(),
            by_token: HashMap::new(),
            by_number: HashMap::new(),
            changed: BTreeMap::new(),
            is_foreseen: false,
            displaced: 0,
        })
    }

    pub async fn load_tokens(
        &mut self,
        tx: &mut Tx,
        tokens: impl Iterator<Item = &str>,
    ) -> anyhow::Result<()> {
        let mut hashes: Vec<_> = tokens.map(|token| token_hash(self.app, token)).collect();
        hashes.sort_unstable();
        self.hold(tx.devices_by_hash(self.app, &hashes).await?);
        Ok(())
    }

    pub async fn load_numbers(&mut self, tx: &mut Tx, mut numbers: Vec<Msisdn>) -> anyhow::Result<()> {
        numbers.sort_unstable();
        numbers.dedup();
        self.hold(tx.devices_by_number(self.app, &numbers).await?);
        Ok(())
    }

    fn hold(&mut self, devices: Vec<Device>) {
        for device in devices {
            if !self.by_token.contains_key(&device.token) {
                self.place(device);
            }
        }
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn get(&self, token: &str) -> Option<&Device> {
        self.by_token.get(token).map(|&index| &self.devices[index])
    }

    /// Applies registrations in their order, and says what came of each.
    pub async fn register(&mut self, tx: &mut Tx, batch: &[&Registration]) -> anyhow::Result<Vec<Merged>> {
        if !self.is_foreseen {
            self.load_tokens(tx, batch.iter().map(|registration| registration.token.as_str())).await?;
        }
        // Only a device with a customer or a phone id can have rivals. One that is known, or that came
        // earlier in the batch, may keep its own.
        let has_ids = |new: &Registration| new.customer_id.is_some() || new.device_id.is_some();
        let with_ids: HashSet<_> = batch.iter().filter(|new| has_ids(new)).map(|new| &new.token).collect();
        let may_have_rivals = batch
            .iter()
            .filter(|new| with_ids.contains(&new.token) || self.by_token.contains_key(&new.token));
        let numbers = may_have_rivals.map(|registration| registration.msisdn).collect();
        self.load_numbers(tx, numbers).await?;
        Ok(batch.iter().map(|registration| self.apply(registration)).collect())
    }

    fn apply(&mut self, registration: &Registration) -> Merged {
        let known = self.get(&registration.token);
        let (outcome, changed) = registration.merge(known, self.now);
        let Some(mut device) = changed else { return outcome };
        let missing = known.filter(|known| known.is_missing());
        let has_moved =
            outcome == Merged::Moved || missing.is_some_and(|known| known.msisdn != device.msisdn);
        // Whoever took its place while it was missing came later, even without a date to show it.
        let loses_ties =
            !has_moved && missing.is_some_and(|known| known.registered_at == device.registered_at);
        let is_later = |rival: &Device| {
            rival.registered_at > device.registered_at
                || loses_ties && rival.registered_at == device.registered_at
        };
        let rivals = self.rivals(&device);
        if let Some((_, rivalry)) = rivals.iter().find(|(rival, _)| is_later(rival)) {
            // It has no place under its new number, but must leave the old one all the same.
            if has_moved {
                device.retired = Some(Retirement::new(rivalry.cause(), self.now));
                self.put(device);
            }
            return Merged::Conflict(rivalry.conflict());
        }
        for (rival, rivalry) in rivals {
            self.put(Device { retired: Some(Retirement::new(rivalry.cause(), self.now)), ..rival });
            self.displaced += 1;
        }
        self.put(device);
        outcome
    }

    /// The active devices that cannot be so beside this one.
    pub fn rivals(&self, device: &Device) -> Vec<(Device, Rivalry)> {
        if device.retired.is_some() || device.customer_id.is_none() && device.device_id.is_none() {
            return Vec::new();
        }
        let others =
            self.by_number.get(&device.msisdn).into_iter().flatten().map(|&index| &self.devices[index]);
        others.filter_map(|other| Rivalry::between(device, other).map(|why| (other.clone(), why))).collect()
    }

    /// Adds a device, or replaces the one with its token.
    pub fn put(&mut self, device: Device) {
        let stored_under = self.get(&device.token).map(|known| known.msisdn);
        let index = self.place(device);
        self.changed.entry(index).or_insert(stored_under);
    }

    fn place(&mut self, device: Device) -> usize {
        let index = *self.by_token.entry(device.token.clone()).or_insert(self.devices.len());
        let neighbours = self.by_number.entry(device.msisdn).or_default();
        if !neighbours.contains(&index) {
            neighbours.push(index);
        }
        match self.devices.get_mut(index) {
            Some(known) => *known = device,
            None => self.devices.push(device),
        }
        index
    }

    /// Returns how many devices have lost their place to later ones.
    pub async fn save(self, tx: &mut Tx) -> anyhow::Result<u64> {
        let mut added = Vec::new();
        let mut updated = Vec::new();
        let mut arrived = Vec::new();
        let mut left = Vec::new();
        for (&index, &stored_under) in &self.changed {
            let device = &self.devices[index];
            if stored_under.is_some() { &mut updated } else { &mut added }.push(device);
            if stored_under != Some(device.msisdn) && !self.is_foreseen {
                let hash = token_hash(self.app, &device.token);
                arrived.push((hash, device.msisdn));
                left.extend(stored_under.map(|number| (hash, number)));
            }
        }
        arrived.sort_unstable();
        tx.index_tokens(&arrived).await?;
        tx.unindex_tokens(&left).await?;
        tx.add_devices(self.app, &added).await?;
        tx.update_devices(&updated, self.clock).await?;

        let active = added.iter().chain(&updated).filter(|device| device.retired.is_none());
        let numbers = Vec::from_iter(BTreeSet::from_iter(active.map(|device| device.msisdn)));
        Ok(self.displaced + tx.retire_surplus_devices(self.app, &numbers, self.now).await?)
    }
}
