//! Which numbers a message must not go to, and when it must not go at all.
//!
//! Opt-outs and caps are decided inside the claim's transaction. So an opt-out counts from the next claim
//! of a running campaign, and two campaigns cannot both take a number's last place under a cap.

mod set;

use std::{collections::HashMap, time::Duration};

pub use self::set::{NO_ZONE, RuleSet};
use crate::{
    Fanfare, Msisdn, Time,
    import::bulk::Pace,
    store::{self, Tx},
};

pub const OPTED_OUT: &str = "the number has opted out";
pub const CAPPED: &str = "the number has reached a frequency cap";

const BETWEEN_SWEEPS: Duration = Duration::from_hours(24);

/// Numbers that are held back, and why.
pub type Suppressed = HashMap<Msisdn, &'static str>;

/// Decides which of `numbers` to suppress, and counts the message against the others' caps.
///
/// `sender` is a campaign's id, or a single message's id negated. One sender counts once against a number,
/// however many devices and attempts it takes.
pub(crate) async fn screen(
    tx: &mut Tx,
    rules: &RuleSet,
    sender: i64,
    mut numbers: Vec<Msisdn>,
    now: Time,
) -> store::Result<Suppressed> {
    let mut suppressed = Suppressed::new();
    numbers.sort_unstable();
    numbers.dedup();
    if rules.opt_outs {
        suppressed.extend(tx.opted_out(&numbers).await?.into_iter().map(|number| (number, OPTED_OUT)));
    }
    if rules.caps.is_empty() {
        return Ok(suppressed);
    }
    tx.lock_caps().await?;
    for cap in &rules.caps {
        for number in tx.capped(&numbers, sender, cap, now).await? {
            suppressed.entry(number).or_insert(CAPPED);
        }
    }
    numbers.retain(|number| !suppressed.contains_key(number));
    tx.use_caps(&numbers, sender, now).await?;
    Ok(suppressed)
}

/// Those of `numbers` that a promotion would now leave out: as opted out, and otherwise as capped.
pub(crate) async fn would_suppress(
    fanfare: &Fanfare,
    numbers: &[Msisdn],
) -> store::Result<(Vec<Msisdn>, Vec<Msisdn>)> {
    let mut opted_out = fanfare.store.opted_out(numbers).await?;
    opted_out.sort_unstable();
    let mut capped = Vec::new();
    for cap in &fanfare.config.rules.caps {
        capped.extend(fanfare.store.capped(numbers, cap, fanfare.store.now()).await?);
    }
    capped.retain(|number| opted_out.binary_search(number).is_err());
    capped.sort_unstable();
    capped.dedup();
    Ok((opted_out, capped))
}

pub(crate) async fn needs_clean_up(fanfare: &Fanfare) -> store::Result<bool> {
    fanfare.store.has_caps_unswept_since(fanfare.store.now() - BETWEEN_SWEEPS).await
}

/// Forgets what no cap looks back to any more. It walks every use, so it runs once a day.
pub(crate) async fn clean_up(fanfare: &Fanfare) -> anyhow::Result<()> {
    if !needs_clean_up(fanfare).await? {
        return Ok(());
    }
    // This worker's settings may lack a cap that campaigns are made under.
    let stored = fanfare.store.campaign_rules().await?;
    let caps = stored.iter().flat_map(|rules| &rules.caps).chain(&fanfare.config.rules.caps);
    let longest = caps.map(|cap| cap.per).max().unwrap_or_default();
    let (now, mut pace, mut after) = (fanfare.store.now(), Pace::new(&fanfare.store), Some(Msisdn(0)));
    while let Some(from) = after {
        let mut tx = pace.begin().await?;
        after = tx.sweep_caps(from, pace.rows(), now - longest.max(BETWEEN_SWEEPS)).await?;
        if after.is_none() {
            tx.caps_swept(now).await?;
        }
        pace.commit(tx).await?;
    }
    Ok(())
}
