//! A run's one writer. It stores claims, outcomes and counts together, a batch to a transaction.
//!
//! It never drops a batch, and tries again for as long as the database fails. No claim is granted in the
//! meantime, so sending stops, and what is pending cannot outgrow the lanes' windows.

use std::{convert::Infallible, mem, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tracing::warn;

use super::run::Run;
use crate::{
    Msisdn, Provider,
    campaign::{
        CampaignId, Fate, Locked, Stage,
        delivery::{Delivery, of_device},
        share::{Claim, Share},
    },
    jobs::LeaseId,
    metrics,
    rules::{self, Suppressed},
    vitals,
};

/// How long outcomes wait for a claim to share a commit with.
const LINGER: Duration = Duration::from_millis(20);
const BEFORE_TRYING_AGAIN: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Recorder {
    pending: Mutex<Batch>,
    noted: Notify,
    asked: Notify,
}

#[derive(Default)]
struct Batch {
    notes: Vec<Note>,
    requests: Vec<(Request, oneshot::Sender<Option<Suppressed>>)>,
}

/// An outcome to store.
pub struct Note {
    pub lease: LeaseId,
    pub delivery: Delivery,
    pub is_dead: bool,
}

/// A write that somebody waits for. It commits with every note that came before it.
pub enum Request {
    /// With the numbers that are about to be sent to.
    Claim(LeaseId, Claim, Vec<Msisdn>),
    PutBack(LeaseId, Share),
    Hold(Provider, String),
    Prove {
        fingerprint: String,
    },
    Flush,
}

impl Recorder {
    pub fn note(&self, note: Note) {
        let mut pending = self.pending.lock();
        if pending.notes.is_empty() {
            self.noted.notify_one();
        }
        pending.notes.push(note);
    }

    /// Resolves once the request is on disk, with the numbers of a claim that must be left out, or to
    /// `None` if its lease or its run has been overtaken. It is made whether or not the future is awaited.
    pub fn ask(&self, request: Request) -> impl Future<Output = Option<Suppressed>> + use<> {
        let (reply, granted) = oneshot::channel();
        self.pending.lock().requests.push((request, reply));
        self.asked.notify_one();
        async { granted.await.ok().flatten() }
    }

    pub async fn write(&self, run: &Run) -> Infallible {
        loop {
            tokio::select! {
                () = self.asked.notified() => {}
                () = async { self.noted.notified().await; tokio::time::sleep(LINGER).await } => {}
            }
            let batch = mem::take(&mut *self.pending.lock());
            if batch.notes.is_empty() && batch.requests.is_empty() {
                continue;
            }
            let _timer = run.stopwatch.start(Stage::Record);
            let grants = insist(Some(run.campaign.id), |is_repeat| batch.commit(run, is_repeat)).await;
            let outcomes = batch.notes.iter().map(|note| &note.delivery.outcome);
            metrics::count_sends(&run.campaign.app, outcomes.filter_map(|it| Some((it.provider?, it.state))));
            for ((_, reply), granted) in batch.requests.into_iter().zip(grants) {
                let _ = reply.send(granted);
            }
        }
    }
}

/// Commits outcomes, for as long as the database fails. `commit` is told whether it has been tried before.
pub async fn insist<T, F>(campaign: Option<CampaignId>, commit: impl Fn(bool) -> F) -> T
where
    F: Future<Output = anyhow::Result<T>>,
{
    let mut is_repeat = false;
    loop {
        match vitals::turn("writer", commit(is_repeat)).await {
            Ok(committed) => return committed,
            Err(_) if is_repeat => {}
            Err(error) => warn!(campaign, "sending waits for the database: {error:#}"),
        }
        is_repeat = true;
        tokio::time::sleep(BEFORE_TRYING_AGAIN).await;
    }
}

impl Batch {
    /// A commit that reported an error may still have happened, so a repeat must be harmless.
    async fn commit(&self, run: &Run, is_repeat: bool) -> anyhow::Result<Vec<Option<Suppressed>>> {
        let (id, status) = (run.campaign.id, &run.campaign.status);
        let mut locked = Locked::new(&run.fanfare.store, id).await?;
        // Taking a lease over needs the lock that is now held, so these cannot be lost before the commit.
        let leases = locked.tx.leases_of(run.worker.id()).await?;
        let is_current = locked.campaign.status.revision == status.revision;
        if !is_current {
            run.stop.cancel();
        }
        self.store_notes(&mut locked, &leases, is_repeat).await?;
        if !run.fanfare.config.caps(&run.kind).is_empty() {
            self.release_caps(&mut locked).await?;
        }

        let mut grants = Vec::new();
        for (request, _) in &self.requests {
            let is_granted = match request {
                Request::Claim(lease, ..) => is_current && leases.contains(lease),
                Request::PutBack(lease, _) => leases.contains(lease),
                Request::Hold(..) => is_current,
                Request::Prove { .. } | Request::Flush => true,
            };
            let mut suppressed = Suppressed::new();
            match request {
                _ if !is_granted => {}
                Request::Claim(lease, claim, numbers) => {
                    locked.tx.claim(lease.id, *claim).await?;
                    suppressed = rules::screen(
                        &mut locked.tx,
                        &run.fanfare.config,
                        &run.kind,
                        id,
                        numbers.clone(),
                        locked.now,
                    )
                    .await?;
                }
                Request::PutBack(lease, rest) => locked.put_back(*lease, rest).await?,
                Request::Hold(provider, reason) => locked.tx.add_hold(id, *provider, reason).await?,
                Request::Prove { fingerprint } => {
                    locked.tx.add_proof(fingerprint, id, status.version).await?
                }
                Request::Flush => {}
            }
            grants.push(is_granted.then_some(suppressed));
        }
        locked.tx.add_stages(id, run.stopwatch.take()).await?;
        locked.commit().await?;
        Ok(grants)
    }

    /// A number whose only delivery came to nothing has its place under the caps back.
    async fn release_caps(&self, locked: &mut Locked) -> anyhow::Result<()> {
        let came_to_nothing = |Delivery { outcome, .. }: &&Delivery| {
            outcome.siblings == 1 && matches!(outcome.state, Fate::Waiting | Fate::Failed)
        };
        let deliveries = self.notes.iter().map(|note| &note.delivery);
        let numbers: Vec<_> = deliveries.filter(came_to_nothing).map(|delivery| delivery.msisdn).collect();
        if !numbers.is_empty() {
            locked.tx.release_caps(&numbers, locked.campaign.id).await?;
        }
        Ok(())
    }

    async fn store_notes(
        &self,
        locked: &mut Locked,
        leases: &[LeaseId],
        is_repeat: bool,
    ) -> anyhow::Result<()> {
        // Under its lease, a number's only delivery is known to be waiting. The rest must be read.
        let is_unsure =
            |note: &&Note| is_repeat || note.delivery.outcome.siblings > 1 || !leases.contains(&note.lease);
        let unsure: Vec<_> = self.notes.iter().filter(is_unsure).map(|note| note.delivery.msisdn).collect();
        let old = locked.tx.deliveries_to(locked.campaign.id, &unsure).await?;

        let in_force = |note: &Note| {
            if leases.contains(&note.lease) { Some(note.delivery.clone()) } else { late(note, &old) }
        };
        let new: Vec<_> = self.notes.iter().filter_map(in_force).collect();
        if new.iter().any(|delivery| matches!(delivery.outcome.state, Fate::Accepted | Fate::Failed)) {
            locked.note_sending().await?;
        }
        locked.record(&old, new).await?;

        let mut dead: Vec<_> =
            self.notes.iter().filter(|note| note.is_dead).map(|note| &note.delivery).collect();
        let cause = |delivery: &Delivery| (delivery.outcome.provider, delivery.outcome.reason.clone());
        dead.sort_by_key(|delivery| cause(delivery));
        for alike in dead.chunk_by(|a, b| cause(a) == cause(b)) {
            let (provider, reason) = cause(alike[0]);
            let devices: Vec<_> = alike.iter().map(|delivery| delivery.device).collect();
            locked
                .tx
                .retire_dead(&devices, provider, reason.as_deref(), Some(locked.campaign.id), locked.now)
                .await?;
        }
        Ok(())
    }
}

/// What to store of an answer whose lease was lost: it replaces the `unconfirmed` that the takeover wrote.
fn late(note: &Note, old: &[Delivery]) -> Option<Delivery> {
    let mut delivery = note.delivery.clone();
    let recorded = &of_device(old, delivery.msisdn, delivery.device)?.outcome;
    // No share holds it any more, so it cannot wait; as failed, it can be retried without risk.
    if delivery.outcome.state == Fate::Waiting {
        delivery.outcome.state = Fate::Failed;
    }
    (recorded.state == Fate::Unconfirmed && recorded.lease == note.lease.attempt).then_some(delivery)
}
