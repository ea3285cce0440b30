//! A site with a sandbox to send to, and a population to judge the outcome by.

use std::{collections::HashMap, fs::File, ops::Deref, process::ExitStatus, time::Duration};

use fanfare::{
    Config, Fanfare, Provider, campaign, daemon,
    jobs::Until,
    model::{Campaign, CampaignId, Counts, DeliveryState, State},
};
use fanfare_sandbox::{Faults, Options, Population, Sandbox, Totals};
use futures::FutureExt;
use rustix::process::{Pid, Signal, kill_process};
use strum::VariantArray;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::{Db, Site, eventually, in_time};

pub const PROVIDERS: [Provider; 2] = [Provider::Fcm, Provider::Huawei];

pub struct Rig {
    site: Site,
    pub sandbox: Sandbox,
    pub fanfare: Fanfare,
    pub population: Population,
    /// Settings for the daemons, by the variable's name without `FANFARE_`.
    pub overrides: HashMap<String, String>,
}

pub struct Daemon(pub Child);

impl Deref for Rig {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Rig {
    /// Sends at the default rates, without the waits that only make a test slow.
    pub async fn new(db: Db, size: usize, mix: &'static [(usize, &str)]) -> Self {
        Self::quick(Site::new(db), Population { size, mix }).await
    }

    pub async fn quick(site: Site, population: Population) -> Self {
        let options = Options {
            latency: Duration::from_millis(20),
            log: population.size <= 5000,
            ..Options::default()
        };
        let rig = Self::at_defaults(site, population, options).await;
        rig.set("APPS__DEMO__FCM__RAMP_UP", "0s")
            .set("DISPATCH__RETRY_DELAY", "100ms")
            .set("DISPATCH__POLL_INTERVAL", "50ms")
    }

    pub async fn at_defaults(site: Site, population: Population, options: Options) -> Self {
        let rig = Self::without_devices(site, population, options).await;
        rig.run("device import devices.csv").await;
        rig
    }

    pub async fn without_devices(site: Site, population: Population, options: Options) -> Self {
        let sandbox = Sandbox::start(&site.path("sandbox"), options).await.unwrap();
        site.configure(&sandbox.config());
        population.write_list(&site.path("numbers.csv")).unwrap();
        population.write_devices(&site.path("devices.csv")).unwrap();
        Self { fanfare: site.open().await, site, sandbox, population, overrides: HashMap::new() }
    }

    pub fn set(mut self, key: &str, value: impl ToString) -> Self {
        self.overrides.insert(key.into(), value.to_string());
        self
    }

    /// Limits both providers, in devices a second.
    pub fn rate(self, rate: u32) -> Self {
        self.set("APPS__DEMO__FCM__RATE", rate).set("APPS__DEMO__HUAWEI__RATE", rate)
    }

    pub async fn create(&self, options: &str) -> CampaignId {
        let command = format!("campaign create --file numbers.csv --title Hello --body World {options}");
        CampaignId(self.json(&command).await["id"].as_i64().unwrap())
    }

    pub fn start(&self) -> Daemon {
        self.start_as(self.command("worker"))
    }

    pub fn start_as(&self, mut command: Command) -> Daemon {
        let log = File::options().append(true).create(true).open(self.path("log")).unwrap();
        command.envs(self.overrides.iter().map(|(key, value)| (format!("FANFARE_{key}"), value)));
        Daemon(command.stderr(log).spawn().unwrap())
    }

    /// Moves the clock of [`Self::fanfare`] on, and so that of a daemon in this process.
    pub fn pass(&self, time: Duration) {
        self.fanfare.store.shift_clock(time.try_into().unwrap());
    }

    /// As `worker --once`, but in this process.
    pub async fn work_once(&self) {
        in_time("the worker's end", self.work(Until::NothingIsDue, &CancellationToken::new())).await;
    }

    /// Runs a daemon in this process for as long as `steps` take.
    pub async fn beside_a_daemon(&self, steps: impl Future<Output = ()>) {
        let stop = CancellationToken::new();
        tokio::join!(self.work(Until::Stopped, &stop), steps.map(|()| stop.cancel()));
    }

    async fn work(&self, until: Until, stop: &CancellationToken) {
        let settings = std::fs::read_to_string(self.path("fanfare.toml")).unwrap();
        let overrides = self.overrides.iter().map(|(key, value)| (format!("FANFARE_{key}"), value.clone()));
        let config = Config::parse(&settings, &self.path(""), overrides.collect()).unwrap();
        let fanfare = Fanfare { config: config.into(), ..self.fanfare.clone() };
        Box::pin(daemon::work(&fanfare, &[], until, stop)).await.unwrap();
    }

    /// A campaign that is due now, and a daemon to send it.
    pub async fn launch(&self) -> (CampaignId, Daemon) {
        (self.create("--now").await, self.start())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// The status and the body of a page of the daemon that was the last to listen.
    pub async fn get(&self, path: &str) -> (u16, String) {
        self.get_from(&self.url().await, path).await
    }

    pub async fn get_from(&self, url: &str, path: &str) -> (u16, String) {
        let request = self.fanfare.config.network().unwrap().http().get(format!("{url}{path}"));
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub fn faults(&self, faults: Faults) {
        Provider::VARIANTS.iter().for_each(|&provider| self.sandbox.set_faults(provider, faults.clone()));
    }

    pub fn fcm(&self) -> Totals {
        self.sandbox.totals(Provider::Fcm)
    }

    pub fn huawei(&self) -> Totals {
        self.sandbox.totals(Provider::Huawei)
    }

    /// Waits until the providers have accepted so many, in all.
    pub async fn accepted(&self, count: u64) {
        let reached = self.sandbox.wait_until(|tally| {
            Provider::VARIANTS.iter().map(|&p| tally.totals(p).accepted).sum::<u64>() >= count
        });
        in_time("acceptances", reached).await;
    }

    pub async fn campaign(&self, id: CampaignId) -> Campaign {
        campaign::show(&self.fanfare, id).await.unwrap().campaign
    }

    pub async fn until(&self, id: CampaignId, what: &str, is_so: impl Fn(&Campaign) -> bool) -> Campaign {
        eventually(what, async || {
            campaign::show(&self.fanfare, id).await.ok().map(|report| report.campaign).filter(&is_so)
        })
        .await
    }

    /// Waits until the campaign is in `state`, with nothing in flight.
    pub async fn reaches(&self, id: CampaignId, state: State) -> Campaign {
        let reached = self
            .until(id, &state.to_string(), |it| it.status.state == state || it.status.state == State::Done)
            .await;
        assert_eq!(reached.status.state, state);
        let store = &self.fanfare.store;
        eventually("the last outcomes", async || {
            store.senders().await.ok()?.iter().all(|sender| sender.1 != id).then_some(())
        })
        .await;
        self.campaign(id).await
    }

    pub async fn finished(&self, id: CampaignId) -> Counts {
        self.reaches(id, State::Done).await;
        self.audit(id).await.counts
    }

    /// Checks the export, the counts and the sandbox's tally against each other.
    pub async fn audit(&self, id: CampaignId) -> Audit {
        let export = self.run(&format!("campaign export {id}")).await;
        let tally = self.sandbox.tally();
        let mut audit = Audit::default();
        for (index, row) in export.lines().skip(1).enumerate() {
            let mut cells = row.split(',');
            assert_eq!(cells.next().unwrap(), Population::number(index).to_string());
            let state: DeliveryState = cells.next().unwrap().parse().unwrap();
            let seen: Vec<_> = self
                .population
                .devices(index)
                .map(|(provider, token)| tally.token(provider, &token))
                .collect();
            assert!(seen.iter().all(|seen| seen.accepted <= 1), "sent twice: {row}");
            if state == DeliveryState::Unconfirmed {
                audit.never_reached += usize::from(seen.iter().all(|seen| seen.requests == 0));
            } else {
                assert_eq!(
                    seen.iter().any(|seen| seen.accepted == 1),
                    state == DeliveryState::Accepted,
                    "{row}"
                );
            }
            *audit.counts.of(state) += 1;
        }
        assert_eq!(audit.counts, self.campaign(id).await.counts);
        assert_eq!(audit.counts.by_state().map(|(_, count)| count).sum::<i64>(), self.population.size as i64);
        audit
    }

    pub async fn retired(&self) -> usize {
        self.run("device export --retired").await.lines().count().saturating_sub(1)
    }
}

#[derive(Debug, Default)]
pub struct Audit {
    pub counts: Counts,
    /// The unconfirmed for whom no request arrived.
    pub never_reached: usize,
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "{}",
                log.lines().skip(log.lines().count().saturating_sub(30)).collect::<Vec<_>>().join("\n")
            );
        }
    }
}

impl Daemon {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().unwrap() as i32).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub async fn end(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        in_time("the daemon's exit", self.0.wait()).await.unwrap()
    }

    pub async fn kill(self) {
        self.end(Signal::KILL).await;
    }
}

/// The counts of a campaign in which everybody was accepted.
pub fn all_accepted(accepted: i64) -> Counts {
    Counts { accepted, ..Counts::default() }
}
