//! Takes single messages from a Redis list.
//!
//! One consumer at a time holds a lock. It moves entries to a processing list, and removes them from there
//! only after the database has them. Whoever holds the lock next starts with that list, and the messages'
//! ids make storing one again harmless. So a crash at any point loses and repeats nothing.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::Context;
use redis::{AsyncConnectionConfig, Client, Script, aio::MultiplexedConnection};
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{NewMessage, store};
use crate::{Config, Fanfare, Live, config::Redis, model::CheckedMessage, observe::metrics};

const LOCK: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_secs(1);
const BATCH: usize = 500;
/// Eight times what a provider takes, which leaves room for any escaping.
const LARGEST_ENTRY: usize = 32 * 1024;
/// A dead letter quotes its entry, number and all, so it is kept only for long enough to be looked at.
pub const DEAD_KEPT_DAYS: u64 = 7;
const BETWEEN_TRIMS: Duration = Duration::from_secs(60);

// Each script has the keys lock, list, processing and dead, and the lock's value as its first argument.
// At `maxmemory`, Redis refuses a script whose first write could take memory, and lets any other run to its
// end. So those that add anything start with an `LTRIM`, even if that keeps everything.

/// Takes or renews the lock, and returns the oldest entries that are being processed, newest first.
const TAKE: &str = "
    redis.call('LTRIM', KEYS[3], 0, -1)
    if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then
        if redis.call('GET', KEYS[1]) ~= ARGV[1] then return false end
        redis.call('PEXPIRE', KEYS[1], ARGV[2])
    end
    for _ = redis.call('LLEN', KEYS[3]) + 1, tonumber(ARGV[3]) do
        if not redis.call('RPOPLPUSH', KEYS[2], KEYS[3]) then break end
    end
    return redis.call('LRANGE', KEYS[3], -ARGV[3], -1)";

/// Removes so many of the oldest, and files the junk among them, unless the lock has been lost.
const FINISH: &str = "
    if redis.call('GET', KEYS[1]) ~= ARGV[1] then return end
    redis.call('LTRIM', KEYS[3], 0, -ARGV[2] - 1)
    for i = 3, #ARGV do redis.call('LPUSH', KEYS[4], ARGV[i]) end";

/// Removes up to so many dead letters from before a time, and returns whether it has reached the end of them.
/// Times in RFC 3339 sort as text, and a quote inside a letter's values is escaped and so cannot match.
const TRIM: &str = r#"
    for _ = 1, tonumber(ARGV[3]) do
        local oldest = redis.call('LINDEX', KEYS[4], -1)
        if not oldest or (string.match(oldest, '"at":"([^"]*)"') or '') >= ARGV[2] then return 1 end
        redis.call('RPOP', KEYS[4])
    end
    return 0"#;

const RELEASE: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

pub struct Consumer {
    live: Live,
    client: Client,
    keys: [String; 4],
    /// Tells this consumer's lock from another's.
    value: String,
    is_failing: bool,
}

/// How many entries wait in the list, and how many are dead letters.
pub async fn lengths(config: &Config, Redis { url, list }: &Redis) -> anyhow::Result<(u64, u64)> {
    let mut redis = connect(&client(config, url)?).await?;
    Ok(redis::pipe().llen(list).llen(format!("{list}:dead")).query_async(&mut redis).await?)
}

fn client(config: &Config, url: &str) -> anyhow::Result<Client> {
    let client = match config.ca_file.as_ref().filter(|_| url.starts_with("rediss:")) {
        Some(file) => {
            let root_cert =
                Some(std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?);
            Client::build_with_tls(url, redis::TlsCertificates { client_tls: None, root_cert })
        }
        None => Client::open(url),
    };
    // The crate's own error may quote the URL, password and all.
    client.ok().context("redis.url is not like redis://[:password@]host[:port], or rediss://… for TLS")
}

async fn connect(client: &Client) -> anyhow::Result<MultiplexedConnection> {
    let timeouts =
        AsyncConnectionConfig::new().set_connection_timeout(Some(LOCK)).set_response_timeout(Some(LOCK));
    Ok(client.get_multiplexed_async_connection_with_config(&timeouts).await?)
}

impl Consumer {
    /// Contacts nobody.
    pub fn new(live: &Live, Redis { url, list }: &Redis) -> anyhow::Result<Self> {
        Ok(Self {
            live: live.clone(),
            client: client(&live.current().config, url)?,
            keys: [":lock", "", ":processing", ":dead"].map(|suffix| format!("{list}{suffix}")),
            value: format!("{:032x}", rand::random::<u128>()),
            is_failing: false,
        })
    }

    /// Consumes until `stop`. Trouble with Redis or the database is waited out.
    pub async fn run(mut self, stop: &CancellationToken) {
        while let Some(Err(error)) = stop.run_until_cancelled(self.consume()).await {
            if !std::mem::replace(&mut self.is_failing, true) {
                warn!("cannot take messages from Redis, and will keep trying: {error:#}");
            }
            stop.run_until_cancelled(sleep(PAUSE)).await;
        }
        // Otherwise the next consumer waits for the lock to expire.
        let release = async { self.call::<()>(&mut connect(&self.client).await?, RELEASE, 0).await };
        let _ = tokio::time::timeout(PAUSE, release).await;
    }

    async fn consume(&mut self) -> anyhow::Result<Infallible> {
        let mut redis = connect(&self.client).await?;
        let mut next_trim = Instant::now();
        loop {
            if next_trim <= Instant::now() {
                let cutoff = self.live.store.now() - Duration::from_hours(24 * DEAD_KEPT_DAYS);
                if self.call(&mut redis, TRIM, (cutoff.to_string(), BATCH)).await? {
                    next_trim = Instant::now() + BETWEEN_TRIMS;
                }
            }
            let entries: Option<Vec<Vec<u8>>> =
                self.call(&mut redis, TAKE, (LOCK.as_millis() as u64, BATCH)).await?;
            match entries {
                None => sleep(PAUSE).await,
                // Even if the lock is lost meanwhile, this only adds the newest entry to those being processed.
                Some(entries) if entries.is_empty() => {
                    let mut wait = redis::cmd("BRPOPLPUSH");
                    match wait.arg(&self.keys[1..3]).arg(PAUSE.as_secs()).exec_async(&mut redis).await {
                        // Nobody can push to a full Redis either.
                        Err(error) if error.code() == Some("OOM") => sleep(PAUSE).await,
                        waited => waited?,
                    }
                }
                Some(entries) => {
                    let junk = self.store(&entries).await?;
                    self.call::<()>(&mut redis, FINISH, (entries.len(), junk)).await?;
                }
            }
            if std::mem::take(&mut self.is_failing) {
                info!("taking messages from Redis again");
            }
        }
    }

    /// Returns a dead letter for each entry that is no message.
    async fn store(&self, entries: &[Vec<u8>]) -> anyhow::Result<Vec<String>> {
        let mut fanfare = self.live.current();
        if fanfare.config.only_app().is_none() {
            fanfare = fanfare.with_default_app(self.live.store.redis_default_app().await?.as_deref());
        }
        let mut messages = Vec::new();
        let mut junk = Vec::new();
        for entry in entries.iter().rev() {
            match read(&fanfare, entry) {
                Ok(message) => messages.push(message),
                Err(cause) => {
                    let entry = String::from_utf8_lossy(entry);
                    let at = fanfare.store.now();
                    junk.push(json!({"cause": cause.to_string(), "entry": entry, "at": at}).to_string());
                }
            }
        }
        store(&fanfare, &messages).await?;
        if !junk.is_empty() {
            metrics::count_dead_letters(junk.len());
            warn!(count = junk.len(), list = self.keys[3], "some entries in Redis are not valid messages");
        }
        Ok(junk)
    }

    async fn call<T: redis::FromRedisValue>(
        &self,
        redis: &mut MultiplexedConnection,
        script: &str,
        arguments: impl redis::ToRedisArgs,
    ) -> anyhow::Result<T> {
        let script = Script::new(script);
        let mut call = script.key(&self.keys[..]);
        Ok(call.arg(&self.value).arg(arguments).invoke_async(redis).await?)
    }
}

fn read(fanfare: &Fanfare, entry: &[u8]) -> anyhow::Result<CheckedMessage> {
    anyhow::ensure!(entry.len() <= LARGEST_ENTRY, "the entry is over {LARGEST_ENTRY} bytes");
    Ok(serde_json::from_slice::<NewMessage>(entry)?.check(fanfare)?)
}
