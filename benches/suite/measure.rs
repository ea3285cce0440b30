//! What the benchmarks share: durable databases, cores, and readings of a process.

use std::{
    fmt,
    process::Stdio,
    sync::LazyLock,
    time::{Duration, Instant},
};

use fanfare::model::{Campaign, CampaignId, DeliveryState, State};
use fanfare_sandbox::{Options, Population, Totals};
use tokio::process::Command;

use crate::harness::{
    Db, Site,
    postgres::Postgres,
    rig::{Daemon, Rig},
};

pub const DATABASES: [Db; 2] = [Db::Sqlite, Db::Postgres];

/// With PostgreSQL's own defaults, unlike the tests' server, which does not wait for the disk.
static DURABLE: LazyLock<Postgres> = LazyLock::new(|| Postgres::start(""));

pub fn site(db: Db) -> Site {
    match db {
        Db::Sqlite => Site::new(db),
        Db::Postgres => Site::on(DURABLE.new_database()),
    }
}

pub fn sandbox(latency_ms: u64) -> Options {
    Options { latency: Duration::from_millis(latency_ms), ..Options::default() }
}

pub async fn rig(db: Db, population: Population, latency_ms: u64) -> Rig {
    Rig::at_defaults(site(db), population, sandbox(latency_ms)).await
}

pub async fn stored_bytes(rig: &Rig, db: Db) -> i64 {
    let mut raw = rig.raw().await;
    let query = match db {
        Db::Sqlite => {
            "SELECT (page_count - freelist_count) * page_size
             FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        }
        Db::Postgres => {
            // What a run has deleted again is free for the next, like SQLite's free pages.
            raw.run("VACUUM FULL batch_entries, batches, jobs, campaigns, tallies").await;
            "SELECT pg_database_size(current_database())"
        }
    };
    raw.number(query).await
}

/// Looks `every` so often, and unlike a test has no deadline.
pub async fn wait_for<T>(every: Duration, look: impl AsyncFn() -> Option<T>) -> T {
    loop {
        match look().await {
            Some(found) => return found,
            None => tokio::time::sleep(every).await,
        }
    }
}

pub async fn ended(rig: &Rig, id: CampaignId) -> Campaign {
    let has_ended = |it: &Campaign| !matches!(it.status.state, State::Scheduled | State::Running);
    wait_for(Duration::from_millis(250), async || Some(rig.campaign(id).await).filter(has_ended)).await
}

pub fn without_limits(rig: Rig) -> Rig {
    rig.set("APPS__DEMO__FCM__RAMP_UP", "0s").rate(1_000_000)
}

/// Keeps this process, and so the sandbox, on core 1 until it is dropped. Core 0 is the sender's.
pub struct Pinned;

impl Pinned {
    pub fn new() -> Self {
        Self::to("1");
        Self
    }

    fn to(cores: &str) {
        let mut taskset = std::process::Command::new("taskset");
        taskset.args(["-apc", cores, &std::process::id().to_string()]);
        // It fails if one of the threads ends while it goes through them.
        assert!((0..5).any(|_| taskset.output().unwrap().status.success()));
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("taskset");
        command.args(["-c", "0", program]).kill_on_drop(true);
        command
    }

    pub fn daemon(&self, rig: &Rig) -> Daemon {
        let mut command = self.command(env!("CARGO_BIN_EXE_fanfare"));
        command.arg("serve").current_dir(rig.path(""));
        rig.start_as(command)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        Self::to("0-1023");
    }
}

/// What a process has used so far.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_mb: f64,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        Self::if_running(pid).unwrap()
    }

    fn if_running(pid: u32) -> Option<Self> {
        let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        // User and system time, in hundredths of a second.
        let ticks: u64 =
            read("stat")?.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
        let status = read("status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        let peak_kb: f64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        Some(Self { cpu: Duration::from_millis(ticks * 10), peak_mb: peak_kb / 1024.0 })
    }
}

/// How long something took and, if a process of its own did it, that process's memory.
#[derive(Clone, Copy)]
pub struct Timed {
    took: Duration,
    peak_mb: Option<f64>,
}

pub async fn timed(mut command: Command) -> Timed {
    let began = Instant::now();
    let mut peak_mb = None;
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let pid = child.id().unwrap();
    loop {
        if let Ok(status) = tokio::time::timeout(Duration::from_millis(100), child.wait()).await {
            assert!(status.unwrap().success());
            return Timed { took: began.elapsed(), peak_mb };
        }
        peak_mb = Usage::if_running(pid).map(|usage| usage.peak_mb).or(peak_mb);
    }
}

impl From<Duration> for Timed {
    fn from(took: Duration) -> Self {
        Self { took, peak_mb: None }
    }
}

impl fmt::Display for Timed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1?}", self.took)?;
        self.peak_mb.map_or(Ok(()), |peak_mb| write!(f, ", {peak_mb:.0} MB"))
    }
}

/// Requests a second, from the first request that the sandbox received to the last.
pub fn rate(totals: Totals) -> f64 {
    let first = totals.first_request_at.unwrap();
    let last = totals.last_request_at.unwrap();
    totals.requests as f64 / last.duration_since(first).as_secs_f64()
}

pub fn median<T: Copy>(mut runs: Vec<T>, by: impl Fn(&T) -> f64) -> T {
    runs.sort_by(|a, b| by(a).total_cmp(&by(b)));
    runs[runs.len() / 2]
}

/// One campaign's figures.
#[derive(Clone, Copy)]
pub struct Sent {
    pub seconds: f64,
    pub fcm_rate: f64,
    pub micros_per_send: f64,
    pub peak_mb: f64,
}

/// Sends a campaign with the daemon that `start` starts, and checks that every outcome was stored.
pub async fn send(rig: &Rig, options: &str, start: impl FnOnce() -> Daemon) -> Sent {
    send_campaign(rig, rig.create(&format!("--now {options}")).await, start).await
}

pub async fn send_campaign(rig: &Rig, id: CampaignId, start: impl FnOnce() -> Daemon) -> Sent {
    rig.sandbox.reset();
    let daemon = start();
    let campaign = ended(rig, id).await;
    let usage = Usage::of(daemon.0.id().unwrap());
    let fcm = rig.fcm();
    let huawei = rig.huawei();
    daemon.end(rustix::process::Signal::TERM).await;

    // Nothing is killed here, so the only unconfirmed are those that the sandbox accepted too slowly.
    let tallies = rig.fanfare.store.tallies(id).await.unwrap();
    let stored: i64 = tallies
        .iter()
        .filter(|it| matches!(it.state, DeliveryState::Accepted | DeliveryState::Unconfirmed))
        .map(|it| it.deliveries)
        .sum();
    assert_eq!((campaign.status.state, stored as u64), (State::Done, fcm.accepted + huawei.accepted));
    assert_eq!(fcm.accepted_twice + huawei.accepted_twice, 0);
    Sent {
        seconds: campaign.status.ended_at.unwrap().since(campaign.status.started_at.unwrap()).as_secs_f64(),
        fcm_rate: rate(fcm),
        micros_per_send: usage.cpu.as_secs_f64() * 1e6 / (fcm.requests + huawei.accepted) as f64,
        peak_mb: usage.peak_mb,
    }
}

impl fmt::Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, fcm_rate, micros_per_send, peak_mb } = self;
        write!(
            f,
            "{seconds:.1} s, {fcm_rate:.0} FCM sends/s, {micros_per_send:.1} µs of CPU each, peak {peak_mb:.1} MB"
        )
    }
}
