//! What Prometheus is told: this process's sending as it happens, and the backlog as the database has it.
//!
//! Labels are apps, providers and fixed words, so nothing here can hold a number or a message.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, atomic::AtomicU64},
    time::Duration,
};

use fanfare_providers::Verdict;
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use strum::VariantArray;

use crate::{
    Provider, Store,
    model::{DeliveryState, Stages, State},
    store,
};

pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

type Labels = Vec<(&'static str, String)>;
type By<M> = Family<Labels, M>;

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

struct Metrics {
    sends: By<Counter>,
    message_sends: By<Counter>,
    expired_messages: Counter,
    dead_letters: Counter,
    latency: By<Histogram>,
    throttled: By<Counter>,
    lane_rate: By<Gauge>,
    lane_open: By<Gauge>,
    stages: By<Counter<f64, AtomicU64>>,
    reload_failed: Gauge,
    webhooks_given_up: Counter,
}

/// One lane's series, found once so that an answer costs no look-up.
pub struct LaneMeter {
    latency: Histogram,
    throttled: Counter,
    rate: Gauge,
    open: Gauge,
}

impl Metrics {
    fn new() -> Self {
        Self {
            sends: By::default(),
            message_sends: By::default(),
            expired_messages: Counter::default(),
            dead_letters: Counter::default(),
            latency: By::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 2.0, 12))),
            throttled: By::default(),
            lane_rate: By::default(),
            lane_open: By::default(),
            stages: By::default(),
            reload_failed: Gauge::default(),
            webhooks_given_up: Counter::default(),
        }
    }

    fn register(&self, registry: &mut Registry) {
        fn add(registry: &mut Registry, name: &str, metric: &(impl Metric + Clone), help: &str) {
            registry.register(name, help, metric.clone());
        }
        add(registry, "sends", &self.sends, "Outcomes of sends to a device; `waiting` is to be sent again");
        add(registry, "message_sends", &self.message_sends, "The part of `sends` that is single messages");
        add(
            registry,
            "expired_messages",
            &self.expired_messages,
            "Messages to a device that ran out of time",
        );
        add(registry, "redis_dead_letters", &self.dead_letters, "Entries in Redis that were no messages");
        add(registry, "provider_latency_seconds", &self.latency, "Time from a request to its answer");
        add(registry, "throttled_requests", &self.throttled, "Requests refused for being over the quota");
        add(registry, "lane_rate", &self.lane_rate, "Devices a second that this process may send to");
        add(registry, "lane_open", &self.lane_open, "0 while the lane waits out an outage or throttling");
        add(registry, "stage_seconds", &self.stages, "Time for which each stage of sending was busy");
        add(registry, "reload_failed", &self.reload_failed, "1 if the last reload was refused");
        add(registry, "webhooks_given_up", &self.webhooks_given_up, "Events whose last attempt failed");
    }
}

impl LaneMeter {
    pub fn new(app: &str, provider: Provider) -> Self {
        // `increase` cannot see the first step of a series that did not start at zero.
        for &outcome in DeliveryState::VARIANTS {
            let labels = outcome_labels(app, provider, outcome);
            METRICS.sends.get_or_create_owned(&labels);
            METRICS.message_sends.get_or_create_owned(&labels);
        }
        let labels = lane_labels(app, provider);
        Self {
            latency: METRICS.latency.get_or_create_owned(&labels),
            throttled: METRICS.throttled.get_or_create_owned(&labels),
            rate: METRICS.lane_rate.get_or_create_owned(&labels),
            open: METRICS.lane_open.get_or_create_owned(&labels),
        }
    }

    pub fn answered(&self, verdict: &Verdict, latency: Duration) {
        self.latency.observe(latency.as_secs_f64());
        if let Verdict::Throttled { .. } = verdict {
            self.throttled.inc();
        }
    }

    pub fn show(&self, rate: f64, is_open: bool) {
        self.rate.set(rate as i64);
        self.open.set(is_open.into());
    }
}

fn lane_labels(app: &str, provider: Provider) -> Labels {
    vec![("app", app.into()), ("provider", provider.to_string())]
}

fn outcome_labels(app: &str, provider: Provider, outcome: DeliveryState) -> Labels {
    let mut labels = lane_labels(app, provider);
    labels.push(("outcome", outcome.to_string()));
    labels
}

/// Counts outcomes that have been stored.
pub fn count_sends(app: &str, outcomes: impl Iterator<Item = (Provider, DeliveryState)>) {
    count_outcomes(&METRICS.sends, app, outcomes);
}

pub fn count_message_sends(app: &str, outcomes: impl Iterator<Item = (Provider, DeliveryState)> + Clone) {
    count_sends(app, outcomes.clone());
    count_outcomes(&METRICS.message_sends, app, outcomes);
}

fn count_outcomes(
    family: &By<Counter>,
    app: &str,
    outcomes: impl Iterator<Item = (Provider, DeliveryState)>,
) {
    let mut counts = BTreeMap::<_, u64>::new();
    for outcome in outcomes {
        *counts.entry(outcome).or_default() += 1;
    }
    for ((provider, outcome), count) in counts {
        family.get_or_create(&outcome_labels(app, provider, outcome)).inc_by(count);
    }
}

pub fn count_expired_messages(count: usize) {
    METRICS.expired_messages.inc_by(count as u64);
}

pub fn count_dead_letters(count: usize) {
    METRICS.dead_letters.inc_by(count as u64);
}

pub fn count_time(spent: &Stages) {
    for (stage, seconds) in spent.seconds() {
        METRICS.stages.get_or_create(&vec![("stage", stage.to_string())]).inc_by(seconds);
    }
}

pub fn note_reload(has_failed: bool) {
    METRICS.reload_failed.set(has_failed.into());
}

pub fn count_webhook_given_up() {
    METRICS.webhooks_given_up.inc();
}

/// Everything, in Prometheus's text format. It waits no longer than `patience` for the database.
pub async fn scrape(store: &Store, patience: Duration) -> String {
    let mut registry = Registry::with_prefix("fanfare");
    METRICS.register(&mut registry);
    let backlog = tokio::time::timeout(patience, register_backlog(store, &mut registry)).await;
    let is_up = i64::from(matches!(backlog, Ok(Ok(()))) && !store::is_disk_refusing());
    registry.register(
        "database_up",
        "1 if the database answers and can be written to",
        ConstGauge::new(is_up),
    );

    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).expect("a string takes whatever is written to it");
    text
}

/// These describe the whole installation, so every process reports the same.
async fn register_backlog(store: &Store, registry: &mut Registry) -> store::Result<()> {
    let now = store.now();
    let mut due = store.due_campaigns(store.now()).await?;
    due.retain(|campaign| campaign.status.state != State::Paused);
    let waiting = due.iter().map(|campaign| campaign.counts.waiting).sum();
    let silence = due.iter().map(|campaign| now.since(campaign.status.active_at)).max().unwrap_or_default();
    let queued = store.queues().await?.iter().map(|queue| queue.queued).sum();
    let (messages, oldest) = store.message_backlog().await?;
    let longest_wait = oldest.map(|oldest| now.since(oldest)).unwrap_or_default();
    for (name, value, help) in [
        ("campaigns_due", due.len() as i64, "Campaigns that are running or should be"),
        ("campaigns_held", store.count_held().await?, "Campaigns that wait for the set-up to be mended"),
        ("waiting_recipients", waiting, "Recipients still waiting in campaigns that are due"),
        ("since_progress_seconds", silence.as_secs() as i64, "The longest that a due campaign has not sent"),
        ("queued_jobs", queued, "Jobs that have not started"),
        ("waiting_messages", messages, "Single messages that wait to be sent, once for each device"),
        ("longest_message_wait_seconds", longest_wait.as_secs() as i64, "Of those that no rule may delay"),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    Ok(())
}
