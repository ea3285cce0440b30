//! Looks for what would keep a campaign from being sent, and says how to mend it.
//!
//! A provider is only asked about a made-up token, so nobody is sent anything.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{anyhow, bail, ensure};
use bytes::Bytes;
use fanfare_providers::{Doubt, Network, Provider, Settings, Verdict, one_off};
use fanfare_reader::msisdn::Region;
use futures::future::join_all;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use serde::Serialize;

use crate::{
    Config, Store,
    config::{Database, Redis},
    message::redis,
    model::NO_ZONE,
};

const SLOW_COMMIT: Duration = Duration::from_millis(100);
/// For how long a restore that Fanfare noticed by itself is pointed out.
const RESTORE_IS_NEWS: Duration = Duration::from_hours(24);
const LOW_DISK_MB: u64 = 1000;
const FULL_DISK_MB: u64 = 50;
/// Sends are late or early by the clock's error, and providers refuse keys signed minutes out.
const CLOCK_ASTRAY: Duration = Duration::from_secs(30);
const CLOCK_WRONG: Duration = Duration::from_secs(300);

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: String,
    pub level: Level,
    /// What was found and, unless it is good, what to do.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    Failed,
}

/// An error is a check that failed.
type Checked = anyhow::Result<(Level, String)>;

/// Makes every check that the settings allow.
pub async fn examine(config: anyhow::Result<Config>) -> Vec<Finding> {
    let (config, network) = match config.and_then(|config| Ok((config.network()?, config))) {
        Ok((network, config)) => (config, network),
        Err(error) => return vec![Finding::new("settings", Err(error))],
    };
    let mut findings = vec![Finding::new("settings", settings(&config))];
    let mut clock_errors = Vec::new();
    let checked = match Store::open_as_it_is(&config.database).await {
        Ok(store) => {
            if let Database::Postgres(_) = config.database {
                clock_errors.push(("the database".into(), distance(store.now().into())));
            }
            database(&config, &store).await
        }
        Err(error) => {
            let advice =
                Database::tls_advice(&error).unwrap_or("check `database`, and that this user can reach it");
            Err(anyhow!("{error:#}; {advice}"))
        }
    };
    findings.push(Finding::new("database", checked));
    if let Database::Sqlite(file) = &config.database {
        findings.push(Finding::new("disk", disk(&file.with_file_name(""))));
    }
    findings.push(Finding::new("disk for imports", disk(&std::env::temp_dir())));

    let lanes: Vec<_> = (config.apps.iter())
        .flat_map(|(name, app)| app.settings().map(move |lane| (format!("{name}.{}", lane.provider()), lane)))
        .collect();
    clock_errors.extend(
        join_all(lanes.iter().map(|(_, lane)| error_against(&network, lane))).await.into_iter().flatten(),
    );
    let examined = lanes.iter().map(|(name, lane)| examine_lane(&config, &network, name, lane));
    let examined = Vec::from_iter(join_all(examined).await.into_iter().flatten());
    let has_passed = |name: &String| examined.iter().any(|it| it.check == *name && it.level == Level::Ok);
    let apns_takes_key =
        lanes.iter().any(|(name, lane)| lane.provider() == Provider::Apns && has_passed(name));
    findings.push(Finding::new("clock", clock(clock_errors.into_iter(), apns_takes_key)));
    findings.extend(examined);
    if let Some(webhook) = &config.webhook {
        findings
            .push(Finding::new("webhook", webhook.key().and_then(|_| key(&config, &webhook.secret_file))));
    }
    if let Some(settings) = &config.redis {
        findings.push(Finding::new("redis", redis_list(&config, settings).await));
    }
    findings
}

impl Finding {
    fn new(check: impl Into<String>, checked: Checked) -> Self {
        let (level, detail) = checked.unwrap_or_else(|error| (Level::Failed, format!("{error:#}")));
        Self { check: check.into(), level, detail }
    }
}

fn good(detail: impl Into<String>) -> Checked {
    Ok((Level::Ok, detail.into()))
}

fn doubtful(detail: impl Into<String>) -> Checked {
    Ok((Level::Warning, detail.into()))
}

fn settings(config: &Config) -> Checked {
    ensure!(!config.apps.is_empty(), "no app is configured; add [apps.NAME.fcm]");
    ensure!(!config.lacks_zone(), NO_ZONE);
    let Some(region) = &config.region else {
        return doubtful("numbers without a country code will be rejected; set `region` to read them");
    };
    region.parse::<Region>()?;
    good(format!("region {region}, time zone {}", config.time_zone.iana_name().unwrap_or("unnamed")))
}

async fn redis_list(config: &Config, settings: &Redis) -> Checked {
    let list = &settings.list;
    match redis::lengths(config, settings).await? {
        (waiting, 0) => good(format!("{waiting} waiting in {list}")),
        (_, dead) => doubtful(format!(
            "{list}:dead has {dead} entries that were not valid messages; each has its cause"
        )),
    }
}

async fn database(config: &Config, store: &Store) -> Checked {
    ensure!(!store.is_backup().await?, "it is a backup; run `fanfare restore --in-place`");
    let rewound_at = store.last_rewind().await?.map_err(anyhow::Error::msg)?;
    let paused = store.paused_by_restore().await?;
    let mut to_do = Vec::new();
    if let Some(at) = rewound_at.filter(|at| !paused.is_empty() || store.now().since(*at) < RESTORE_IS_NEWS) {
        to_do.push(format!(
            "a restore or a failover was noticed at {at}; repeat the erasures, opt-outs and changes to keys and \
             users that it may have lost"
        ));
    }
    if !paused.is_empty() {
        let ids = Vec::from_iter(paused.iter().map(ToString::to_string)).join(", ");
        to_do.push(format!("a restore paused campaign {ids}; find out what was sent, and resume or cancel"));
    }
    if !to_do.is_empty() {
        return doubtful(to_do.join("; also, "));
    }
    let mut tx = store.begin().await?;
    let all_paused = tx.lock_all_paused().await?;
    let paused_by = tx.all_paused_by().await?.unwrap_or_default();
    let began = Instant::now();
    // There and back, because SQLite writes nothing for a value that is the same.
    tx.set_all_paused((!all_paused).then_some("doctor")).await?;
    tx.set_all_paused(all_paused.then_some(&paused_by)).await?;
    tx.commit().await?;
    match began.elapsed() {
        _ if all_paused => doubtful("everything is paused; `fanfare campaign resume --all` lifts that"),
        took if took > SLOW_COMMIT => {
            doubtful(format!("a commit took {took:.0?}, which limits the rate; use a faster or quieter disk"))
        }
        took => good(format!("{}, where a commit took {took:.1?}", config.database)),
    }
}

fn disk(folder: &Path) -> Checked {
    let name = folder.display();
    let space = rustix::fs::statvfs(folder).map_err(|error| anyhow!("{name}: {error}; create it"))?;
    let free_mb = space.f_bavail.saturating_mul(space.f_frsize) / 1_000_000;
    let found = format!("{free_mb} MB free in {name}");
    ensure!(free_mb >= FULL_DISK_MB, "{found}; make room");
    if free_mb < LOW_DISK_MB {
        doubtful(format!("{found}; make room, or set [retention]"))
    } else {
        good(found)
    }
}

/// How far this machine's clock is from a provider's, if that answers with its date.
async fn error_against(network: &Network, lane: &Settings) -> Option<(String, Duration)> {
    let http = if lane.provider() == Provider::Apns { &network.http2() } else { network.http() };
    let response = http.head(lane.endpoint().as_str()).send().await.ok()?;
    let date = DateTimeParser::new().parse_timestamp(response.headers().get("date")?).ok()?;
    Some((lane.provider().to_string(), distance(date)))
}

fn distance(theirs: Timestamp) -> Duration {
    Timestamp::now().duration_since(theirs).unsigned_abs()
}

/// Apple documents no date in APNs' answers, but APNs refuses a token that is dated over an hour ago.
fn clock(errors: impl Iterator<Item = (String, Duration)>, apns_takes_key: bool) -> Checked {
    let Some((peer, error)) = errors.max_by_key(|(_, error)| *error) else {
        let now = Timestamp::now();
        return if apns_takes_key {
            good(format!("{now:.0}, and not an hour behind, since APNs takes the key; APNs gave no date"))
        } else {
            doubtful(format!("nobody answered to compare it with; is it {now:.0}?"))
        };
    };
    let found = format!("{} s from the clock of {peer}", error.as_secs());
    let remedy = "have both machines keep time, with `timedatectl set-ntp true`";
    ensure!(error < CLOCK_WRONG, "{found}; {remedy}");
    if error < CLOCK_ASTRAY { good(found) } else { doubtful(format!("{found}; {remedy}")) }
}

async fn examine_lane(config: &Config, network: &Network, name: &str, lane: &Settings) -> Vec<Finding> {
    let client = match lane.connect(network) {
        Ok(client) => client,
        Err(error) => return vec![Finding::new(format!("{name} key"), Err(error.into()))],
    };
    let probe = async {
        let payload = lane.payload(&one_off::check_message())?;
        let token = Bytes::from("fanfare-probe");
        let answer = one_off::send(&*client, &payload, token, config.dispatch.request_timeout).await;
        judge(&answer.verdict, &answer.reason)
    };
    let mut findings = vec![
        Finding::new(format!("{name} key"), key(config, lane.key_file())),
        Finding::new(name, probe.await),
    ];
    findings.extend(lane.advice().map(|advice| Finding::new(format!("{name} mode"), doubtful(advice))));
    findings
}

fn judge(verdict: &Verdict, reason: &str) -> Checked {
    match verdict {
        // To refuse the made-up token, the provider must have taken the key and the message.
        Verdict::Accepted
        | Verdict::Partial { .. }
        | Verdict::Dead
        | Verdict::Doubtful(Doubt::Dead | Doubt::Malformed) => good("it answers, and takes the key"),
        Verdict::Refused | Verdict::Doubtful(Doubt::Refused) => doubtful(reason),
        Verdict::Throttled { .. }
        | Verdict::Limited { .. }
        | Verdict::DeviceBusy { .. }
        | Verdict::Error { .. } => doubtful(format!("{reason}; try again later")),
        Verdict::Outage { .. } | Verdict::Unknown => {
            bail!("{reason}; check the endpoint, the firewall and HTTPS_PROXY")
        }
        Verdict::Unprocessed => bail!("{reason}; check the key and the clock"),
        Verdict::Misconfigured | Verdict::Doubtful(Doubt::Denied) => bail!("{reason}"),
    }
}

/// Who else can read a key that this process has read.
fn key(config: &Config, file: &Path) -> Checked {
    let name = file.display();
    let key = file.metadata()?;
    if key.mode() & 0o007 != 0 {
        return doubtful(format!("every user can read {name}; run `chmod o= {name}`"));
    }
    // Root reads anything, but the service runs as whoever owns the database.
    if let Database::Sqlite(database) = &config.database
        && let Ok(service) = database.metadata()
        && ![0, key.uid()].contains(&service.uid())
        && (key.gid() != service.gid() || key.mode() & 0o040 == 0)
    {
        return doubtful(format!(
            "the service cannot read {name}, unless it is given as a systemd credential; run \
             `chgrp {} {name}` and `chmod 640 {name}`",
            service.gid()
        ));
    }
    good(name.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_is_judged_by_its_worst_error() {
        let level = |errors: &[u64]| {
            let errors = errors.iter().map(|&seconds| ("fcm".into(), Duration::from_secs(seconds)));
            Finding::new("clock", clock(errors, false)).level
        };
        assert_eq!(level(&[1]), Level::Ok);
        assert_eq!([level(&[]), level(&[1, 60])], [Level::Warning; 2]);
        assert_eq!(level(&[3600, 1]), Level::Failed);
    }
}
