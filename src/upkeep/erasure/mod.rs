//! Removes one person: their devices and single messages, their row in every list, and what became of it
//! in every campaign, with the uploads that have them and the traces in SQLite's file.
//!
//! They leave each campaign's total along with its counts, so the counts still add up and an export
//! still has a row for each. An opt-out stays. An erasure that is cut short is finished by repeating it.

mod file;
mod memory;
mod uploads;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fanfare_reader::msisdn;
use serde::Serialize;

use self::memory::remember;
pub(crate) use self::memory::repeat;
use crate::{
    Fanfare, Msisdn, Refusal, Store,
    campaign::{Change, outcomes, take_over_orphans},
    config::Database,
    jobs::Worker,
    message::redis::DEAD_KEPT_DAYS,
    model::{Campaign, CampaignId, ListId, Reason, State, UploadId, recipient_state},
    store::{Topic, Tx},
};

/// A rejected cell or an upload is the person's if it has these last digits of their number, however it spaces them.
const TELLING_DIGITS: usize = 8;
const PAGE: usize = 5000;
/// Beyond the request timeout, for the lease of a frozen worker to run out.
const PATIENCE: Duration = Duration::from_secs(30);
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

const LEFT_ON_POSTGRES: &str = "PostgreSQL keeps deleted rows in its files. To remove them, run VACUUM FULL and \
                                then ANALYZE in this database, at a time when sending may stop. Its log, its \
                                archives and its backups keep the number until they expire.";

#[derive(Debug, Serialize)]
pub struct Erased {
    #[serde(flatten)]
    pub removed: Removed,
    /// Where the number still is, and what to do about it.
    pub left: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Removed {
    pub devices: u64,
    pub lists: u64,
    pub campaigns: u64,
    pub messages: u64,
    pub rejected_rows: u64,
    /// Each is deleted whole, and its import cancelled.
    pub uploads: Vec<UploadId>,
}

struct Erasure<'a> {
    fanfare: &'a Fanfare,
    number: Msisdn,
    erased: Removed,
    /// The campaigns that it has paused, with the revision that shows that nobody has changed them since.
    paused: BTreeMap<CampaignId, i64>,
}

/// Once it has returned, nothing more is sent to a number until a device is registered for it again.
pub async fn erase(fanfare: &Fanfare, numbers: &[Msisdn]) -> anyhow::Result<Erased> {
    let mut removed = Removed::default();
    for &number in numbers {
        // Before, in case it is cut short; and after, in case a backup is made meanwhile.
        remember(fanfare, number).await?;
        removed.add(remove(fanfare, number).await?);
        remember(fanfare, number).await?;
    }

    let mut left = Vec::from_iter(match &fanfare.config.database {
        Database::Sqlite(path) => file::clear(&fanfare.store, &path.canonicalize()?).await,
        Database::Postgres(_) => Some(LEFT_ON_POSTGRES.into()),
    });
    for upload in uploads::of_opt_outs(fanfare).await? {
        left.push(format!(
            "Upload {upload} has opt-outs, and perhaps the number. It goes when it is imported."
        ));
    }
    if !fanfare.store.opted_out(numbers).await?.is_empty() {
        left.push(
            "An opt-out stays, and has the number. To remove that too, remove it and erase again.".into(),
        );
    }
    if fanfare.config.redis.is_some() {
        left.push(format!("An entry on Redis's dead list stays for {DEAD_KEPT_DAYS} days."));
    }
    Ok(Erased { removed, left })
}

async fn remove(fanfare: &Fanfare, number: Msisdn) -> anyhow::Result<Removed> {
    let mut erasure = Erasure { fanfare, number, erased: Removed::default(), paused: BTreeMap::new() };
    let ending = ending(number);
    let uploads = fanfare.store.upload_ids().await?;
    // Devices go first, so that sending to them ends even if a later step fails.
    erasure.devices().await?;
    if !uploads.is_empty() {
        erasure.erased.uploads = uploads::delete(fanfare, &uploads, &ending).await?;
        // An import may have brought them back meanwhile.
        erasure.devices().await?;
    }
    for list in fanfare.store.lists_with(number).await? {
        let left = erasure.leave(list).await;
        left.and(erasure.resume().await)?;
    }
    let rejected = rejected_rows(&fanfare.store, |cell| msisdn::digits_in(cell).contains(&ending)).await?;

    let mut tx = fanfare.store.begin().await?;
    erasure.erased.rejected_rows = tx.blank_rejected_cells(&rejected).await?;
    // Last, because a claim that was under way at the start may have added one.
    tx.delete_cap_uses_of(number).await?;
    tx.delete_test_sends_to(number).await?;
    tx.set_test_phone(number, false).await?;
    // By the new value a restore tells this from an erasure of the first release, which it cannot repeat.
    fanfare.audit(&mut tx, "number.erase", &format!("number {number:?}"), &erasure.erased, "erased").await?;
    tx.commit().await?;
    Ok(erasure.erased)
}

impl Removed {
    fn add(&mut self, other: Self) {
        self.devices += other.devices;
        self.lists += other.lists;
        self.campaigns += other.campaigns;
        self.messages += other.messages;
        self.rejected_rows += other.rejected_rows;
        self.uploads.extend(other.uploads);
    }
}

impl Erasure<'_> {
    async fn devices(&mut self) -> anyhow::Result<()> {
        let store = &self.fanfare.store;
        let hashes = store.token_hashes_of(self.number).await?;
        let mut tx = store.begin().await?;
        tx.advance_device_clock().await?;
        self.erased.devices += tx.delete_devices_of(self.number).await?;
        self.erased.messages += tx.delete_messages_to(self.number).await?;
        tx.unindex_tokens(&Vec::from_iter(hashes.into_iter().map(|hash| (hash, self.number)))).await?;
        Ok(tx.commit().await?)
    }

    /// Leaves a list and its campaigns. A worker that has the number in a batch would write it back, so
    /// that campaign is paused until the batch has been returned.
    async fn leave(&mut self, list: ListId) -> anyhow::Result<()> {
        let deadline = Instant::now() + self.fanfare.config.dispatch.request_timeout + PATIENCE;
        while let Some(busy) = self.try_to_leave(list).await? {
            if Instant::now() > deadline {
                let message = format!("campaign {busy} still has the number in flight; erase it again");
                return Err(Refusal::Conflict(message).into());
            }
            self.pause(busy).await?;
            // The batch's worker may be dead, with no other running to notice.
            take_over_orphans(self.fanfare, &*Worker::join(&self.fanfare.store).await?).await?;
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
        Ok(())
    }

    /// Changes nothing if a campaign has the number in a leased batch, and returns that campaign.
    async fn try_to_leave(&mut self, list: ListId) -> anyhow::Result<Option<CampaignId>> {
        let mut tx = self.fanfare.store.begin().await?;
        if !tx.delete_recipient(list, self.number).await? {
            return Ok(None);
        }
        let campaigns = tx.campaigns_of_list(list).await?;
        for &id in &campaigns {
            let Some(campaign) = tx.lock_campaign(id).await? else { continue };
            if !self.leave_batches(&mut tx, id).await? {
                return Ok(Some(id));
            }
            self.leave_campaign(&mut tx, campaign).await?;
        }
        tx.commit().await?;
        self.fanfare.store.wake(Topic::Campaigns).await;
        self.erased.lists += 1;
        self.erased.campaigns += campaigns.len() as u64;
        Ok(None)
    }

    /// Returns whether it could.
    async fn leave_batches(&self, tx: &mut Tx, id: CampaignId) -> anyhow::Result<bool> {
        for (job, is_leased) in tx.batches_with(id, self.number).await? {
            if is_leased {
                return Ok(false);
            }
            let (mut batch, _) = tx.batch(job).await?;
            batch.entries.retain(|entry| entry.msisdn != self.number);
            if batch.entries.is_empty() {
                tx.delete_jobs(&[job]).await?;
            } else {
                tx.save_batch(job, &batch).await?;
            }
        }
        Ok(true)
    }

    async fn leave_campaign(&self, tx: &mut Tx, mut campaign: Campaign) -> anyhow::Result<()> {
        let old = tx.deliveries_to(campaign.id, &[self.number]).await?;
        tx.delete_deliveries_to(campaign.id, self.number).await?;
        // Retention may already have taken the rows that would say how the number was counted.
        if campaign.pruned_at.is_none() {
            tx.uncount(campaign.id, recipient_state(&old)).await?;
            tx.add_tallies(campaign.id, &outcomes::tallies_without(&old)).await?;
        }
        let status = &mut campaign.status;
        for cursor in [&mut status.walked_to, &mut status.resend.from] {
            if *cursor == Some(self.number) {
                // It goes on with the same recipient, now that this one has left the list.
                *cursor = Some(Msisdn(self.number.0 - 1));
            }
        }
        if status.state == State::Running {
            // A worker may have read the number and not yet put it in a batch. This makes it read again.
            status.revision += 1;
        }
        Ok(tx.save_status(campaign.id, status).await?)
    }

    async fn pause(&mut self, id: CampaignId) -> anyhow::Result<()> {
        let mut change = Change::begin(self.fanfare, id).await?;
        if change.status().state == State::Running {
            change.enter(State::Paused, Reason::Erasure);
            self.paused.insert(id, change.commit("pause").await?.campaign.status.revision);
        }
        Ok(())
    }

    async fn resume(&mut self) -> anyhow::Result<()> {
        while let Some((id, revision)) = self.paused.pop_first() {
            let mut change = Change::begin(self.fanfare, id).await?;
            if change.status().revision == revision {
                change.run().await?;
                change.commit("resume").await?;
            }
        }
        Ok(())
    }
}

fn ending(number: Msisdn) -> String {
    let digits = number.0.to_string();
    digits[digits.len().saturating_sub(TELLING_DIGITS)..].into()
}

/// The list and the line of each whose cell is theirs.
async fn rejected_rows(
    store: &Store,
    is_theirs: impl Fn(&str) -> bool,
) -> anyhow::Result<Vec<(ListId, i64)>> {
    let mut after = None;
    let mut theirs = Vec::new();
    while let page @ [.., (list, line, _)] = &store.rejected_cells(after, PAGE).await?[..] {
        let matching = page.iter().filter(|(.., cell)| is_theirs(cell));
        theirs.extend(matching.map(|&(list, line, _)| (list, line)));
        after = Some((*list, *line));
    }
    Ok(theirs)
}
