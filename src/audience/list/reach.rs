//! How many of a list's numbers an app can reach, as its devices stand now.

use std::pin::pin;

use futures::TryStreamExt;

use crate::{
    Fanfare, Msisdn,
    installation::export::pages,
    model::{ListId, Reach, RuleSet},
    rules,
};

const NUMBERS_PER_PAGE: usize = 10_000;

pub async fn reach(fanfare: &Fanfare, app: &str, list: ListId) -> anyhow::Result<Reach> {
    let mut reach = Reach::default();
    let page = |after: Option<_>| {
        fanfare.store.recipients_after(list, after.unwrap_or(Msisdn::BEFORE_ALL), NUMBERS_PER_PAGE)
    };
    let mut pages = pin!(pages(|&number| number, page));
    while let Some(numbers) = pages.try_next().await? {
        reach.add(fanfare, app, &numbers).await?;
    }
    Ok(reach)
}

impl Reach {
    pub(super) async fn add(
        &mut self,
        fanfare: &Fanfare,
        app: &str,
        numbers: &[Msisdn],
    ) -> anyhow::Result<()> {
        let configured = fanfare.config.app(Some(app))?.1.providers();
        let (reachable, devices) = fanfare.store.count_reachable(app, numbers, &configured).await?;
        self.reachable += reachable;
        let promotion =
            RuleSet { opt_outs: true, caps: fanfare.config.rules.caps.clone(), ..RuleSet::default() };
        let (opted_out, capped) = rules::would_suppress(fanfare, numbers, &promotion, None).await?;
        for (count, numbers) in [(&mut self.opted_out, opted_out), (&mut self.capped, capped)] {
            if !numbers.is_empty() {
                *count += fanfare.store.count_reachable(app, &numbers, &configured).await?.0;
            }
        }
        self.no_device += numbers.len() as u64 - reachable;
        for (provider, count) in devices {
            let side =
                if configured.contains(&provider) { &mut self.by_provider } else { &mut self.unconfigured };
            *side.entry(provider).or_default() += count;
        }
        Ok(())
    }
}
