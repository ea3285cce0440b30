//! A run's one writer. It stores claims, outcomes and counts together, under the campaign's lock.

use std::{convert::Infallible, sync::Arc};

use super::Run;
use crate::{
    Msisdn, Provider,
    campaign::{Locked, answers::PendingOutcome},
    jobs::LeaseId,
    model::{Batch, Claim, Sending, Stage},
    observe::metrics,
    rules::{self, Candidate, Suppressed},
    send::pipeline::insist,
    store::GroupCommit,
};

/// A claim's reply has the numbers that must be left out, or is `None` if its lease or run has been overtaken.
pub type Recorder = GroupCommit<PendingOutcome, Request, Option<Suppressed>>;

/// A write that somebody waits for. It commits with every outcome that came before it.
pub enum Request {
    /// With the numbers that are about to be sent to.
    Claim(LeaseId, Claim, Vec<Msisdn>),
    PutBack(LeaseId, Batch),
    /// `refused` is the fingerprint, if an operator may accept the refusals.
    Hold {
        provider: Provider,
        reason: String,
        refused: Option<Arc<str>>,
    },
    Prove {
        fingerprint: Arc<str>,
    },
}

impl Run {
    pub(super) async fn record(&self) -> Infallible {
        let commit = async |outcomes: Vec<PendingOutcome>, requests: Vec<Request>| {
            let _timer = self.stopwatch.start(Stage::Record);
            let replies = insist(|is_repeat| self.commit(&outcomes, &requests, is_repeat)).await;
            let states = outcomes
                .iter()
                .filter_map(|it| Some((it.delivery.outcome.provider?, it.delivery.outcome.state)));
            metrics::count_sends(&self.campaign.app, states);
            replies
        };
        self.recorder.write(commit).await
    }

    async fn commit(
        &self,
        outcomes: &[PendingOutcome],
        requests: &[Request],
        is_repeat: bool,
    ) -> anyhow::Result<Vec<Option<Suppressed>>> {
        let id = self.campaign.id;
        let status = &self.campaign.status;
        let mut locked = Locked::new(&self.fanfare.store, id).await?;
        // Taking a lease over needs the lock that is now held, so these cannot be lost before the commit.
        let leases = locked.tx.leases_of(self.worker.id()).await?;
        let is_current = locked.campaign.status.revision == status.revision;
        if !is_current {
            self.stop.cancel();
        }
        for (provider, cause) in locked.record_answers(outcomes, &leases, &self.rules, is_repeat).await? {
            self.stop_provider(provider, &cause);
        }

        let mut replies = Vec::new();
        for request in requests {
            replies.push(match request {
                Request::Claim(lease, claim, numbers) if is_current && leases.contains(lease) => {
                    locked.tx.claim(lease.id, *claim).await?;
                    let by = Sending::Campaign(id);
                    let candidates =
                        numbers.iter().map(|&msisdn| Candidate { msisdn, by, rules: &self.rules });
                    Some(rules::screen(&mut locked.tx, candidates.collect(), locked.now).await?)
                }
                Request::PutBack(lease, rest) if leases.contains(lease) => {
                    locked.put_back(*lease, rest).await.map(|()| None)?
                }
                Request::Hold { provider, reason, refused } if is_current => {
                    let refused = refused.as_deref().map(|fingerprint| (fingerprint, status.version));
                    locked.tx.add_hold(id, *provider, reason, refused).await.map(|()| None)?
                }
                Request::Prove { fingerprint } => {
                    locked.tx.add_proof(fingerprint, id, status.version).await.map(|()| None)?
                }
                _ => None,
            });
        }
        locked.tx.add_stages(id, self.stopwatch.take()).await?;
        locked.commit().await?;
        Ok(replies)
    }
}
