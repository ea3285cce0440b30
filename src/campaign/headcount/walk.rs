//! Goes through a campaign's list as sending would, and sends nothing.

use std::collections::{BTreeMap, HashSet};

use crate::{
    Fanfare, Msisdn, Provider,
    campaign::{CompiledContent, Composer, RecipientRow, preview::PAGE},
    jobs::Progress,
    model::{Campaign, DeliveryState, Headcount, RuleSet, Sending, Unrenderable, of_number, recipient_state},
    rules,
};

const NUMBERS_PER_PAGE: usize = 10_000;

struct Walk<'a> {
    fanfare: &'a Fanfare,
    campaign: &'a Campaign,
    rules: RuleSet,
    providers: Vec<Provider>,
    compiled: CompiledContent,
    composers: Vec<Composer>,
    headcount: Headcount,
    /// Of all the list's rows, by reason.
    unrenderable: BTreeMap<String, u64>,
}

pub async fn walk(
    fanfare: &Fanfare,
    campaign: &Campaign,
    progress: &Progress,
) -> anyhow::Result<(Headcount, Vec<Unrenderable>)> {
    let (_, app) = fanfare.config.app(Some(&campaign.app))?;
    let compiled = campaign.compile(fanfare).await?;
    let message = campaign.message(&fanfare.config, fanfare.store.now())?;
    let mut walk = Walk {
        fanfare,
        campaign,
        rules: campaign.rules(&fanfare.config),
        providers: app.providers(),
        composers: app
            .settings()
            .map(|settings| Composer::new(compiled.clone(), &settings, &message))
            .collect(),
        compiled,
        headcount: Headcount {
            revision: campaign.status.revision,
            audit_entry: fanfare.store.last_audit_entry().await?,
            languages: campaign.content.translations.keys().map(|name| (name.clone(), 0)).collect(),
            ..Headcount::default()
        },
        unrenderable: BTreeMap::new(),
    };
    let mut after = Msisdn::BEFORE_ALL;
    let mut done = 0;
    loop {
        progress.report("counting", done, Some(campaign.total as u64))?;
        let (mut numbers, failing) = walk.try_text(after).await?;
        let Some(&last) = numbers.last() else { break };
        after = last;
        done += numbers.len() as u64;
        walk.keep_unsent(&mut numbers).await?;
        walk.add(numbers, &failing).await?;
    }
    let unrenderable =
        walk.unrenderable.into_iter().map(|(reason, recipients)| Unrenderable { reason, recipients });
    Ok((Headcount { counted_at: fanfare.store.now(), ..walk.headcount }, unrenderable.collect()))
}

impl Walk<'_> {
    /// The next numbers of the list, and those of them whose text cannot be sent.
    async fn try_text(&mut self, after: Msisdn) -> anyhow::Result<(Vec<Msisdn>, HashSet<Msisdn>)> {
        let store = &self.fanfare.store;
        let list = self.campaign.list_id;
        let mut failing = HashSet::new();
        if !self.compiled.is_personal() {
            return Ok((store.recipients_after(list, after, NUMBERS_PER_PAGE).await?, failing));
        }
        let rows = store.rows_after(list, after, PAGE, &self.compiled.columns()).await?;
        for row in rows.iter().map(RecipientRow::of) {
            if let Some(reason) = self.composers.iter().find_map(|composer| composer.payload(row).err()) {
                *self.unrenderable.entry(reason).or_default() += 1;
                failing.insert(row.msisdn);
            }
            if let Some(rows) =
                self.compiled.language_of(row).and_then(|it| self.headcount.languages.get_mut(it))
            {
                *rows += 1;
            }
        }
        Ok((rows.into_iter().map(|(msisdn, _)| msisdn).collect(), failing))
    }

    /// Leaves those who are still waiting, or whom a retry is for.
    async fn keep_unsent(&self, numbers: &mut Vec<Msisdn>) -> anyhow::Result<()> {
        let status = &self.campaign.status;
        let (Some(&first), Some(&last), Some(_)) = (numbers.first(), numbers.last(), status.started_at)
        else {
            return Ok(());
        };
        let deliveries = self.fanfare.store.deliveries_between(self.campaign.id, first, last).await?;
        numbers.retain(|&number| match recipient_state(of_number(&deliveries, number)) {
            DeliveryState::Waiting => status.resending().is_none(),
            DeliveryState::Failed => status.resend.failed,
            DeliveryState::Unconfirmed => status.resend.unconfirmed,
            _ => false,
        });
        Ok(())
    }

    /// Each is left out for the first reason that sending would find.
    async fn add(&mut self, mut numbers: Vec<Msisdn>, failing: &HashSet<Msisdn>) -> anyhow::Result<()> {
        let recipients = numbers.len() as u64;
        let unrenderable = Vec::from_iter(numbers.extract_if(.., |number| failing.contains(number)));
        let by = Sending::Campaign(self.campaign.id);
        let (opted_out, capped) =
            rules::would_suppress(self.fanfare, &numbers, &self.rules, Some(by)).await?;
        let suppressed = HashSet::<_>::from_iter(opted_out.iter().chain(&capped));
        numbers.retain(|number| !suppressed.contains(number));

        let (unrenderable, _) = self.reachable(&unrenderable).await?;
        let (opted_out, _) = self.reachable(&opted_out).await?;
        let (capped, capped_devices) = self.reachable(&capped).await?;
        let (will_be_sent, devices) = self.reachable(&numbers).await?;

        let headcount = &mut self.headcount;
        headcount.recipients += recipients;
        headcount.no_device += recipients - unrenderable - opted_out - capped - will_be_sent;
        headcount.unrenderable += unrenderable;
        headcount.opted_out += opted_out;
        headcount.capped += capped;
        headcount.will_be_sent += will_be_sent;
        headcount.capped_devices += capped_devices.iter().map(|(_, count)| count).sum::<u64>();
        for (provider, count) in devices {
            *headcount.devices.entry(provider).or_default() += count;
        }
        Ok(())
    }

    /// How many of `numbers` have a device that can be sent to, and those devices by provider.
    async fn reachable(&self, numbers: &[Msisdn]) -> anyhow::Result<(u64, Vec<(Provider, u64)>)> {
        if numbers.is_empty() {
            return Ok((0, Vec::new()));
        }
        let (reachable, mut devices) =
            self.fanfare.store.count_reachable(&self.campaign.app, numbers, &self.providers).await?;
        devices.retain(|(provider, _)| self.providers.contains(provider));
        Ok((reachable, devices))
    }
}
