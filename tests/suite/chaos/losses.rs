//! What a crash may leave unconfirmed: whatever was in flight, and one claim that had not reached the wire.
//!
//! Both depend on the machine, so both are taken from the run itself: the traffic from the sandbox's log,
//! and the time of a commit from commits made beside the workers' own.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use fanfare::{Provider, model::CampaignId};
use fanfare_sandbox::{Entry, Options, Population, Tally};
use futures::FutureExt;
use jiff::Timestamp;
use rustix::process::Signal;
use tokio::time::sleep;

use crate::harness::{
    Site,
    rig::{Daemon, Rig},
};

const LATENCY: Duration = Duration::from_millis(20);
/// The promise's "about 10 ms of traffic".
const CLAIM_LEAD: Duration = Duration::from_millis(10);
/// For how long an answer may wait for others to share a commit with.
const LINGER: Duration = Duration::from_millis(20);
const STATEMENTS_PER_CLAIM: usize = 10;

/// As `Rig::quick`, with a log of every request at any size.
pub async fn logging_rig(site: Site, population: Population) -> Rig {
    let options = Options { latency: LATENCY, log: true, ..Options::default() };
    Rig::at_defaults(site, population, options)
        .await
        .set("APPS__DEMO__FCM__RAMP_UP", "0s")
        .set("DISPATCH__RETRY_DELAY", "100ms")
        .set("DISPATCH__POLL_INTERVAL", "50ms")
}

/// A stretch of sending, and the kills that ended it.
#[derive(Debug)]
pub struct Crash {
    pub since: Timestamp,
    /// Each moment at which workers were stopped.
    pub stops: Vec<Timestamp>,
    pub killed: usize,
    /// The most that ran at once.
    pub workers: u32,
    pub slowest_commit: Duration,
    /// Providers that turned requests away unread, so that what was in flight is not all in the log.
    pub unlogged: Vec<Provider>,
}

/// A delivery that ended unconfirmed.
pub struct Lost {
    pub provider: Provider,
    /// The time that Fanfare gives for it.
    pub at: Timestamp,
    /// When the last request for it arrived.
    pub arrived: Option<Timestamp>,
    is_accepted: bool,
}

impl Lost {
    pub fn new(provider: Provider, at: Timestamp, tokens: &[String], tally: &Tally) -> Self {
        let names_it =
            |entry: &&Entry| !entry.probe && entry.tokens.iter().any(|token| tokens.contains(token));
        let arrived = tally.log.iter().rfind(names_it).map(|entry| entry.at);
        let is_accepted = tokens.iter().any(|token| tally.token(provider, token).accepted > 0);
        Self { provider, at, arrived, is_accepted }
    }
}

impl Crash {
    pub fn after(since: Timestamp) -> Self {
        let (slowest_commit, unlogged) = Default::default();
        Self { since, stops: Vec::new(), killed: 0, workers: 1, slowest_commit, unlogged }
    }

    /// Stops daemons dead, and lets the sandbox read what they had written. A kill would reset their
    /// connections, and requests that were on the wire would pass for never sent.
    pub async fn freeze<'a>(&mut self, daemons: impl IntoIterator<Item = &'a Daemon>) {
        daemons.into_iter().for_each(|daemon| daemon.signal(Signal::STOP));
        // The sandbox shares this runtime, so it has its turns between these however busy the machine is.
        for _ in 0..10 {
            sleep(Duration::from_millis(3)).await;
        }
        self.stops.push(Timestamp::now());
    }

    /// Holds what was lost at one provider to the promise. `rate` is that of one worker.
    pub fn check(&self, provider: Provider, rate: f64, tally: &Tally, lost: &[&Lost]) {
        let in_flight = self.in_flight(provider, tally);
        let claims = self.killed * self.claim(provider, rate);
        // A failure from before this stretch was another attempt.
        let was_reached = |it: &Lost| it.is_accepted || it.arrived >= Some(self.since);
        let never_reached = lost.iter().filter(|it| !was_reached(it)).count();
        let told = format!(
            "{provider}: {} unconfirmed, {never_reached} never reached; {in_flight} in flight, {claims} claimed ahead",
            lost.len()
        );
        println!("{told}");
        assert!(never_reached <= claims || self.unlogged.contains(&provider), "ran ahead: {told}; {self:?}");
        let unlogged = if self.unlogged.contains(&provider) { in_flight } else { 0 };
        assert!(lost.len() <= in_flight + unlogged + claims, "left too many: {told}; {self:?}");
    }

    fn claim(&self, provider: Provider, rate: f64) -> usize {
        // A claim's commit may have to wait for the one before, and those of other workers.
        let lead = (CLAIM_LEAD * self.workers).max(self.slowest_commit * (self.workers + 1));
        // A request holds no more than a fifth of a second's devices.
        let request = provider.tokens_per_request().min((rate / 5.0) as usize);
        // Huawei's requests may have to dial after their claim, and the next claim does not wait for that.
        let claims = if provider == Provider::Huawei { 2 } else { 1 };
        claims * ((rate * lead.as_secs_f64()).ceil() as usize).max(request)
    }

    /// The most that the sandbox saw in any time that it takes to answer a request and store the answer,
    /// and the failures, whose outcome waits until it is known whose fault they are.
    fn in_flight(&self, provider: Provider, tally: &Tally) -> usize {
        let stretch = self.since..=*self.stops.last().unwrap();
        let is_ours = |it: &&Entry| it.provider == provider && !it.probe && stretch.contains(&it.at);
        // Huawei gives some of its errors the status 200.
        let is_accepted =
            |it: &&Entry| it.status == Some(200) && tally.token(provider, &it.tokens[0]).accepted > 0;
        let (answered, failed): (Vec<_>, _) = tally.log.iter().filter(is_ours).partition(is_accepted);
        let devices = |entries: &[&Entry]| entries.iter().map(|entry| entry.tokens.len()).sum::<usize>();
        let span = LATENCY + LINGER + self.slowest_commit * (self.workers + 1);
        let from = |first: usize| {
            let rest = &answered[first..];
            devices(&rest[..rest.partition_point(|entry| entry.at <= rest[0].at + span)])
        };
        (0..answered.len()).map(from).max().unwrap_or(0) * self.stops.len() + devices(&failed)
    }
}

/// The unconfirmed of a campaign's export. Each has the time at which its batch was taken over.
pub async fn unconfirmed(rig: &Rig, id: CampaignId, tally: &Tally) -> Vec<Lost> {
    let export = rig.run(&format!("campaign export {id}")).await;
    let rows = csv::Reader::from_reader(export.as_bytes()).into_records().map(Result::unwrap).enumerate();
    let lost = |(index, row): (usize, csv::StringRecord)| {
        let provider = row[2].parse().unwrap();
        let devices = rig.population.devices(index).filter(|device| device.0 == provider);
        Lost::new(provider, row[5].parse().unwrap(), &Vec::from_iter(devices.map(|device| device.1)), tally)
    };
    rows.filter(|(_, row)| &row[1] == "unconfirmed").map(lost).collect()
}

/// Makes commits of about a claim's size on the same disk and processors, without the workers' locks.
pub struct CommitTimer(Site);

impl CommitTimer {
    pub async fn new(rig: &Rig) -> Self {
        let site = Site::on(rig.database.clone());
        // On SQLite this is a file of its own, because there is one lock for all writers.
        if site.database.starts_with("sqlite:") {
            site.write("fanfare.db", "");
            site.raw().await.run("PRAGMA journal_mode = WAL").await;
        }
        site.raw().await.run("CREATE TABLE timed (commits BIGINT); INSERT INTO timed VALUES (0)").await;
        Self(site)
    }

    /// The slowest commit until `work` is done.
    pub async fn during(&self, work: impl Future<Output = ()>) -> Duration {
        let mut raw = self.0.raw().await;
        let mut slowest = Duration::ZERO;
        let is_done = Cell::new(false);
        let timing = async {
            while !is_done.get() {
                let began = Instant::now();
                raw.run("BEGIN").await;
                for _ in 0..STATEMENTS_PER_CLAIM {
                    raw.run("UPDATE timed SET commits = commits + 1").await;
                }
                raw.run("COMMIT").await;
                slowest = slowest.max(began.elapsed());
                sleep(CLAIM_LEAD).await;
            }
        };
        tokio::join!(timing, work.map(|()| is_done.set(true)));
        slowest
    }
}
