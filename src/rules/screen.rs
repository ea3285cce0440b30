//! Applies opt-outs and caps to a whole claim at once, inside the claim's transaction.
//!
//! So an opt-out counts from the next claim of a running campaign, and two campaigns cannot both take a
//! number's last place under a cap.

use std::collections::HashMap;

use crate::{
    Fanfare, Msisdn, Time,
    model::{Cap, CapUse, RuleSet, Sending},
    store::{self, Tx},
};

const OPTED_OUT: &str = "the number has opted out";
const CAPPED: &str = "the number has reached a frequency cap";

/// A number that something is about to be sent to.
pub struct Candidate<'a> {
    pub msisdn: Msisdn,
    pub by: Sending,
    pub rules: &'a RuleSet,
}

/// What is held back, and why.
pub type Suppressed = HashMap<(Msisdn, Sending), &'static str>;

/// Decides which candidates to suppress, and counts the others against their caps.
pub async fn screen(tx: &mut Tx, mut candidates: Vec<Candidate<'_>>, now: Time) -> store::Result<Suppressed> {
    candidates.sort_unstable_by_key(Candidate::key);
    candidates.dedup_by_key(|candidate| candidate.key());
    let mut suppressed = Suppressed::new();

    let may_opt_out = numbers(candidates.iter().filter(|candidate| candidate.rules.opt_outs));
    if !may_opt_out.is_empty() {
        let mut opted_out = tx.opted_out(&may_opt_out).await?;
        opted_out.sort_unstable();
        let is_out = |it: &mut Candidate| it.rules.opt_outs && opted_out.binary_search(&it.msisdn).is_ok();
        suppressed.extend(candidates.extract_if(.., is_out).map(|candidate| (candidate.key(), OPTED_OUT)));
    }

    candidates.retain(|candidate| !candidate.rules.caps.is_empty());
    if let Some(longest) = candidates.iter().filter_map(|candidate| longest(&candidate.rules.caps)).max() {
        tx.lock_caps().await?;
        let uses = tx.cap_uses(&numbers(candidates.iter()), now - longest).await?;
        let (allowed, capped) = apply_caps(&candidates, &uses, now);
        suppressed.extend(capped.into_iter().map(|key| (key, CAPPED)));
        tx.use_caps(&allowed, now).await?;
    }
    Ok(suppressed)
}

/// Those of `numbers` that the rules would now leave out: as opted out, and otherwise as capped.
pub async fn would_suppress(
    fanfare: &Fanfare,
    numbers: &[Msisdn],
    RuleSet { opt_outs, caps, .. }: &RuleSet,
    by: Option<Sending>,
) -> store::Result<(Vec<Msisdn>, Vec<Msisdn>)> {
    let mut opted_out = if *opt_outs { fanfare.store.opted_out(numbers).await? } else { Vec::new() };
    opted_out.sort_unstable();
    let Some(longest) = longest(caps) else { return Ok((opted_out, Vec::new())) };
    let now = fanfare.store.now();
    let mut uses = fanfare.store.cap_uses(numbers, now - longest).await?;
    uses.retain(|it| Some(it.by) != by);
    let capped = uses.chunk_by(|a, b| a.msisdn == b.msisdn).filter(|uses| is_full(caps, uses.iter(), now));
    let capped = capped.map(|uses| uses[0].msisdn).filter(|number| opted_out.binary_search(number).is_err());
    let capped = capped.collect();
    Ok((opted_out, capped))
}

impl Candidate<'_> {
    fn key(&self) -> (Msisdn, Sending) {
        (self.msisdn, self.by)
    }
}

fn numbers<'a>(in_order: impl Iterator<Item = &'a Candidate<'a>>) -> Vec<Msisdn> {
    let mut numbers: Vec<_> = in_order.map(|candidate| candidate.msisdn).collect();
    numbers.dedup();
    numbers
}

fn longest(caps: &[Cap]) -> Option<std::time::Duration> {
    caps.iter().map(|cap| cap.per).max()
}

fn is_full<'a>(caps: &[Cap], uses: impl Iterator<Item = &'a CapUse> + Clone, now: Time) -> bool {
    caps.iter().any(|cap| uses.clone().filter(|it| it.at > now - cap.per).count() >= cap.limit.get() as usize)
}

type Keys = Vec<(Msisdn, Sending)>;

/// The candidates that their caps allow, and those that they do not. Both lists come in order of number.
fn apply_caps(candidates: &[Candidate], uses: &[CapUse], now: Time) -> (Keys, Keys) {
    let mut allowed = Vec::new();
    let mut capped = Vec::new();
    let mut taken = Vec::new();
    for same_number in candidates.chunk_by(|a, b| a.msisdn == b.msisdn) {
        let msisdn = same_number[0].msisdn;
        let stored = &uses[uses.partition_point(|it| it.msisdn < msisdn)..];
        taken.clear();
        taken.extend(stored.iter().take_while(|it| it.msisdn == msisdn));
        for candidate in same_number {
            if is_full(&candidate.rules.caps, taken.iter().filter(|it: &&CapUse| it.by != candidate.by), now)
            {
                capped.push(candidate.key());
            } else {
                allowed.push(candidate.key());
                taken.retain(|it| it.by != candidate.by);
                taken.push(CapUse { msisdn, by: candidate.by, at: now });
            }
        }
    }
    (allowed, capped)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::MessageId;

    #[test]
    fn messages_in_one_claim_use_up_a_cap_in_turn_and_a_second_attempt_counts_once() {
        let cap = Cap { limit: 3.try_into().unwrap(), per: Duration::from_secs(60) };
        let rules = RuleSet { caps: vec![cap], ..RuleSet::default() };
        let msisdn = Msisdn(7);
        let by = |id| Sending::Message(MessageId(id));
        let uses =
            [(1, 0), (2, 90_000), (3, 90_000)].map(|(id, at)| CapUse { msisdn, by: by(id), at: Time(at) });
        let candidates = [3, 4, 5].map(|id| Candidate { msisdn, by: by(id), rules: &rules });
        let (allowed, capped) = apply_caps(&candidates, &uses, Time(100_000));
        assert_eq!(allowed, [(msisdn, by(3)), (msisdn, by(4))]);
        assert_eq!(capped, [(msisdn, by(5))]);
    }
}
