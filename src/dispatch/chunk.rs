//! Finds a run its next work: shares that were left for later, and the next chunk of the list.

use std::sync::Arc;

use bytes::Bytes;

use super::{feed::Feed, run::Run, sender::Sender};
use crate::{
    Msisdn, Provider,
    campaign::{
        Fate, Locked, Stage,
        delivery::{Delivery, Outcome},
        share::{Entry, Share},
    },
    store::Target,
};

/// A chunk's numbers, sorted by what is to be done about them.
struct Plan {
    /// In the order of the providers that it was made for.
    shares: Vec<(Vec<Entry>, Vec<Bytes>)>,
    unreachable: Vec<Delivery>,
}

/// What came of walking on through the list.
#[derive(Default)]
pub struct Chunk {
    pub senders: Vec<Sender>,
    /// The providers that had a share in it, whether that is sent now or later.
    pub providers: Vec<Provider>,
}

/// Leases the next share that is queued for a feed.
pub async fn sweep(feed: &Arc<Feed>, is_retry: bool) -> anyhow::Result<Option<Sender>> {
    let run = &feed.run;
    let _timer = run.stopwatch.start(Stage::Read);
    let store = &run.fanfare.store;
    let mut tx = store.begin().await?;
    let Some(job) = tx.next_share(run.campaign.id, feed.lane.provider, is_retry, store.now()).await? else {
        return Ok(None);
    };
    let lease = run.worker.lease(&mut tx, job).await?;
    let (share, _) = tx.share(job).await?;
    tx.commit().await?;
    Ok(Some(Sender::new(feed, lease, share, Vec::new())))
}

/// Turns the numbers after `from` into shares. Those of the `hungry` feeds are leased at once, and the
/// others are queued. The chunk is empty if another worker got there first.
pub async fn walk(
    run: &Run,
    from: Msisdn,
    feeds: &[Arc<Feed>],
    hungry: &[Provider],
) -> anyhow::Result<Chunk> {
    let (store, campaign) = (&run.fanfare.store, &run.campaign);
    let size = run.fanfare.config.dispatch.chunk_size.get();
    let numbers =
        run.stopwatch.time(Stage::Read, store.recipients_after(campaign.list_id, from, size)).await?;
    let targets = run.look_up(&numbers).await?;
    let providers: Vec<_> = feeds.iter().map(|feed| feed.lane.provider).collect();
    let plan = Plan::new(
        &numbers,
        &targets,
        &providers,
        Outcome::new(Fate::NoDevice, None, campaign.status.version, store.now()),
    );

    let _timer = run.stopwatch.start(Stage::Record);
    let mut locked = Locked::new(store, campaign.id).await?;
    let status = &mut locked.campaign.status;
    if status.revision != campaign.status.revision || status.walks_from() != Some(from) {
        return Ok(Chunk::default());
    }
    status.walked_to = numbers.get(size - 1).copied();
    locked.record(&[], plan.unreachable).await?;

    let (mut leased, mut providers) = (Vec::new(), Vec::new());
    for (feed, (entries, tokens)) in feeds.iter().zip(plan.shares) {
        if entries.is_empty() {
            continue;
        }
        let share = Share::new(campaign.id, feed.lane.provider, entries);
        let job = locked.add_share(&share).await?;
        providers.push(share.provider);
        if hungry.contains(&share.provider) {
            leased.push((feed, run.worker.lease(&mut locked.tx, job).await?, share, tokens));
        }
    }
    locked.commit().await?;
    let senders =
        leased.into_iter().map(|(feed, lease, share, tokens)| Sender::new(feed, lease, share, tokens));
    Ok(Chunk { senders: senders.collect(), providers })
}

impl Plan {
    /// `numbers` and `targets` are in key order.
    fn new(numbers: &[Msisdn], targets: &[Target], providers: &[Provider], no_device: Outcome) -> Self {
        let mut plan = Self { shares: vec![Default::default(); providers.len()], unreachable: Vec::new() };
        let share_of = |target: &Target| providers.iter().position(|&provider| provider == target.provider);
        let unconfigured: Arc<str> = "the device's provider is not configured for this app".into();
        let mut by_number = targets.chunk_by(|a, b| a.msisdn == b.msisdn).peekable();
        for &msisdn in numbers {
            let devices = by_number.next_if(|devices| devices[0].msisdn == msisdn).unwrap_or_default();
            let reachable =
                devices.iter().filter_map(|target| Some((target, share_of(target)?))).take(u16::MAX.into());
            let siblings = reachable.clone().count() as u16;
            for (target, share) in reachable {
                plan.shares[share].0.push(Entry::new(msisdn, target.device, siblings));
                plan.shares[share].1.push(target.token.clone());
            }
            if siblings == 0 {
                let provider = devices.first().map(|target| target.provider);
                let outcome =
                    Outcome { provider, reason: provider.map(|_| unconfigured.clone()), ..no_device.clone() };
                plan.unreachable.push(Delivery { msisdn, device: 0, outcome });
            }
        }
        plan
    }
}
