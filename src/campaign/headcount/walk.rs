//! Goes through a campaign's list as sending would, and sends nothing.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Instant,
};

use crate::{
    Fanfare, Msisdn, Provider,
    audience::list,
    campaign::{CompiledContent, Composer, RecipientRow, preview::PAGE},
    jobs::Progress,
    model::{
        CampaignId, Content, DeliveryState, Headcount, ListId, RuleSet, Sending, Status, Unrenderable,
        of_number, recipient_state,
    },
    rules,
};

const NUMBERS_PER_PAGE: usize = 10_000;

/// What is counted. A campaign need not exist yet.
pub struct Subject {
    pub app: String,
    pub r#type: String,
    pub content: Content,
    pub rules: RuleSet,
    pub list: ListId,
    /// One that has started has already dealt with some of its list.
    pub started: Option<(CampaignId, Status)>,
}

struct Walk<'a> {
    fanfare: &'a Fanfare,
    subject: &'a Subject,
    providers: Vec<Provider>,
    compiled: CompiledContent,
    /// One for each of the providers.
    composers: Vec<Composer>,
    headcount: Headcount,
    /// Of all the list's rows, by reason.
    unrenderable: BTreeMap<String, u64>,
}

/// The numbers whose text some provider cannot take, each with the providers that can.
type Failing = HashMap<Msisdn, Vec<Provider>>;

pub async fn walk(
    fanfare: &Fanfare,
    subject: &Subject,
    progress: &Progress,
) -> anyhow::Result<(Headcount, Vec<Unrenderable>)> {
    let began = Instant::now();
    let (_, app) = fanfare.config.app(Some(&subject.app))?;
    let list = list::find(fanfare, subject.list).await?.summary;
    let compiled = CompiledContent::compile(&subject.content, Some(&list.columns))?;
    let message = subject.content.clone().message(
        "0".into(),
        fanfare.config.kind(&subject.r#type)?,
        fanfare.store.now(),
    );
    let mut walk = Walk {
        fanfare,
        subject,
        providers: app.settings().map(|settings| settings.provider()).collect(),
        composers: app
            .settings()
            .map(|settings| Composer::new(compiled.clone(), &settings, &message))
            .collect(),
        compiled,
        headcount: Headcount {
            audit_entry: fanfare.store.last_audit_entry().await?,
            languages: subject.content.translations.keys().map(|name| (name.clone(), 0)).collect(),
            ..Headcount::default()
        },
        unrenderable: BTreeMap::new(),
    };
    let mut after = Msisdn::BEFORE_ALL;
    let mut done = 0;
    loop {
        progress.report("counting", done, Some(list.total))?;
        let (mut numbers, failing) = walk.try_text(after).await?;
        let Some(&last) = numbers.last() else { break };
        after = last;
        done += numbers.len() as u64;
        walk.keep_unsent(&mut numbers).await?;
        walk.add(numbers, failing).await?;
    }
    let unrenderable =
        walk.unrenderable.into_iter().map(|(reason, recipients)| Unrenderable { reason, recipients });
    Ok((
        Headcount { counted_at: fanfare.store.now(), took: began.elapsed(), ..walk.headcount },
        unrenderable.collect(),
    ))
}

impl Walk<'_> {
    /// The next numbers of the list, and those of them whose text cannot be sent.
    async fn try_text(&mut self, after: Msisdn) -> anyhow::Result<(Vec<Msisdn>, Failing)> {
        let store = &self.fanfare.store;
        let list = self.subject.list;
        let mut failing = Failing::new();
        if !self.compiled.is_personal() {
            return Ok((store.recipients_after(list, after, NUMBERS_PER_PAGE).await?, failing));
        }
        let rows = store.rows_after(list, after, PAGE, &self.compiled.columns()).await?;
        for row in rows.iter().map(RecipientRow::of) {
            if let Some(reason) = self.composers.iter().find_map(|composer| composer.payload(row).err()) {
                *self.unrenderable.entry(reason).or_default() += 1;
                let able =
                    self.providers.iter().zip(&self.composers).filter(|(_, it)| it.payload(row).is_ok());
                failing.insert(row.msisdn, able.map(|(provider, _)| *provider).collect());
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
        let (Some(&first), Some(&last), Some((id, status))) =
            (numbers.first(), numbers.last(), &self.subject.started)
        else {
            return Ok(());
        };
        let deliveries = self.fanfare.store.deliveries_between(*id, first, last).await?;
        let mut retried = HashSet::new();
        if status.retrying.is_some() {
            let targets = self.fanfare.store.targets(&self.subject.app, numbers, status.device_clock).await?;
            let devices = Vec::from_iter(targets.iter().map(|target| (target.msisdn, target.device)));
            retried = status.resend.numbers_among(deliveries.clone(), &devices);
        }
        let is_waiting = |number| recipient_state(of_number(&deliveries, number)) == DeliveryState::Waiting;
        numbers
            .retain(|number| retried.contains(number) || status.resending().is_none() && is_waiting(*number));
        Ok(())
    }

    /// Each is left out for the first reason that sending would find.
    async fn add(&mut self, mut numbers: Vec<Msisdn>, mut failing: Failing) -> anyhow::Result<()> {
        let Subject { app, rules, started, .. } = self.subject;
        let recipients = numbers.len() as u64;
        let in_part =
            Vec::from_iter(failing.iter().filter(|(_, able)| !able.is_empty()).map(|(number, _)| *number));
        for target in self.fanfare.store.targets(app, &in_part, i64::MAX).await? {
            if failing.get(&target.msisdn).is_some_and(|able| able.contains(&target.provider)) {
                failing.remove(&target.msisdn);
            }
        }
        let unrenderable = Vec::from_iter(numbers.extract_if(.., |number| failing.contains_key(number)));
        let by = started.as_ref().map(|(id, _)| Sending::Campaign(*id));
        let (opted_out, capped) = rules::would_suppress(self.fanfare, &numbers, rules, by).await?;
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
        for (sums, devices) in
            [(&mut headcount.devices, devices), (&mut headcount.capped_devices, capped_devices)]
        {
            devices.into_iter().for_each(|(provider, count)| *sums.entry(provider).or_default() += count);
        }
        Ok(())
    }

    /// How many of `numbers` have a device that can be sent to, and those devices by provider.
    async fn reachable(&self, numbers: &[Msisdn]) -> anyhow::Result<(u64, Vec<(Provider, u64)>)> {
        if numbers.is_empty() {
            return Ok((0, Vec::new()));
        }
        let (reachable, mut devices) =
            self.fanfare.store.count_reachable(&self.subject.app, numbers, &self.providers).await?;
        devices.retain(|(provider, _)| self.providers.contains(provider));
        Ok((reachable, devices))
    }
}
