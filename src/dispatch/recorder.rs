//! A run's one writer. It stores claims, outcomes and counts together, a batch to a transaction.
//!
//! It never drops a batch, and tries again for as long as the database fails. No claim is granted in the
//! meantime, so sending stops, and what is pending cannot outgrow the lanes' windows.

use std::{convert::Infallible, mem, sync::Weak, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tracing::warn;

use super::{feed::Feed, run::Run};
use crate::{
    Msisdn, Provider, Time,
    campaign::{
        CampaignId, Fate, Locked, Stage,
        delivery::{DeadToken, Delivery, merged, of_device, of_number, recipient_state},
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
    pub is_resend: bool,
    pub delivery: Delivery,
    pub token: Token,
}

/// What an outcome says of its device's token.
pub enum Token {
    Good,
    Dead {
        since: Option<Time>,
    },
    /// With the feed to stop if there are too many. It is weak because the feed's run holds this note.
    Suspect(Weak<Feed>),
}

/// A write that somebody waits for. It commits with every note that came before it.
pub enum Request {
    /// With the numbers that are about to be sent to.
    Claim(LeaseId, Claim, Vec<Msisdn>),
    PutBack(LeaseId, Share),
    /// `refused` is the fingerprint, if an operator may accept the refusals.
    Hold {
        provider: Provider,
        reason: String,
        refused: Option<String>,
    },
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
        self.store_notes(run, &mut locked, &leases, is_repeat).await?;

        let mut grants = Vec::new();
        for (request, _) in &self.requests {
            let is_granted = match request {
                Request::Claim(lease, ..) => is_current && leases.contains(lease),
                Request::PutBack(lease, _) => leases.contains(lease),
                Request::Hold { .. } => is_current,
                Request::Prove { .. } | Request::Flush => true,
            };
            let mut suppressed = Suppressed::new();
            match request {
                _ if !is_granted => {}
                Request::Claim(lease, claim, numbers) => {
                    locked.tx.claim(lease.id, *claim).await?;
                    suppressed =
                        rules::screen(&mut locked.tx, &run.rules, id, numbers.clone(), locked.now).await?;
                }
                Request::PutBack(lease, rest) => locked.put_back(*lease, rest).await?,
                Request::Hold { provider, reason, refused } => {
                    let refused = refused.as_deref().map(|fingerprint| (fingerprint, status.version));
                    locked.tx.add_hold(id, *provider, reason, refused).await?
                }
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

    async fn store_notes(
        &self,
        run: &Run,
        locked: &mut Locked,
        leases: &[LeaseId],
        is_repeat: bool,
    ) -> anyhow::Result<()> {
        let id = locked.campaign.id;
        // Under its lease, the first send to a number's only device is known to be waiting. The rest must be read.
        let is_unsure = |note: &&Note| {
            is_repeat || note.is_resend || note.delivery.outcome.siblings > 1 || !leases.contains(&note.lease)
        };
        let unsure: Vec<_> = self.notes.iter().filter(is_unsure).map(|note| note.delivery.msisdn).collect();
        let old = locked.tx.deliveries_to(id, &unsure).await?;

        let mut new = Vec::with_capacity(self.notes.len());
        let (mut dead, mut suspects) = (Vec::new(), Vec::new());
        for note in &self.notes {
            let Some(delivery) = note.to_store(&old, leases.contains(&note.lease)) else { continue };
            match &note.token {
                Token::Dead { since } => dead.push(DeadToken::of(&note.delivery, *since)),
                Token::Suspect(feed) if delivery.outcome.state == Fate::Failed => {
                    suspects.extend(feed.upgrade().map(|feed| (feed, delivery.clone())))
                }
                Token::Suspect(_) | Token::Good => {}
            }
            new.push(delivery);
        }
        if self.notes.iter().any(|note| matches!(note.delivery.outcome.state, Fate::Accepted | Fate::Failed))
        {
            locked.note_sending().await?;
        }
        if !run.rules.caps.is_empty() {
            locked.tx.release_caps(&came_to_nothing(&old, &mut new), id).await?;
        }
        locked.record(&old, new).await?;
        locked.tx.retire_dead(&dead, Some(id), locked.now).await?;

        suspects.sort_by_key(|(feed, _)| feed.lane.provider);
        for alike in suspects.chunk_by(|(a, _), (b, _)| a.lane.provider == b.lane.provider) {
            let feed = &alike[0].0;
            let failed: Vec<_> = alike.iter().map(|(_, delivery)| delivery.clone()).collect();
            if let Some(reason) = locked.add_suspects(feed.lane.provider, &feed.fingerprint, &failed).await? {
                feed.stop_because(&reason);
            }
        }
        Ok(())
    }
}

impl Note {
    /// The delivery as it is to be stored over the `old` ones, if at all.
    fn to_store(&self, old: &[Delivery], has_lease: bool) -> Option<Delivery> {
        let mut delivery = self.delivery.clone();
        if has_lease && !self.is_resend {
            return Some(delivery);
        }
        let recorded = &of_device(old, delivery.msisdn, delivery.device)?.outcome;
        if !has_lease {
            // A late answer replaces only the `unconfirmed` that the takeover of its lease wrote.
            if recorded.state != Fate::Unconfirmed || recorded.lease != self.lease.attempt {
                return None;
            }
            // No share holds it any more, so it cannot wait; as failed, it can be retried without risk.
            if delivery.outcome.state == Fate::Waiting {
                delivery.outcome.state = Fate::Failed;
            }
        }
        if self.is_resend {
            delivery.outcome = delivery.outcome.over(recorded);
        }
        Some(delivery)
    }
}

/// The numbers that have been given nothing and have nothing in flight, once `new` is stored over `old`.
fn came_to_nothing(old: &[Delivery], new: &mut [Delivery]) -> Vec<Msisdn> {
    new.sort_unstable_by_key(|delivery| delivery.msisdn);
    let has_nothing = |new: &&[Delivery]| {
        let all = || merged(of_number(old, new[0].msisdn), new);
        // Of several devices, one that is queued may be in flight.
        let is_alone = new[0].outcome.siblings == 1;
        match recipient_state(all()) {
            Fate::Accepted | Fate::Unconfirmed => false,
            Fate::Waiting => is_alone,
            Fate::Failed | Fate::Suppressed | Fate::NoDevice => {
                is_alone || !all().any(|it| it.outcome.will_resend)
            }
        }
    };
    new.chunk_by(|a, b| a.msisdn == b.msisdn).filter(has_nothing).map(|new| new[0].msisdn).collect()
}
