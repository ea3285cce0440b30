//! Kills the real binary at random amid random faults, then compares the sandbox's tally with the database.
//!
//! `CHAOS_SEED` replays a run's choices, and `CHAOS_KILLS` sets its length on each database.

pub mod losses;
mod messages;

use std::time::Duration;

use fanfare::{
    Provider::{self, Apns, Fcm, Huawei},
    model::{CampaignId, State},
};
use fanfare_sandbox::{Faults, Population};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use self::{
    losses::{CommitTimer, Crash, Lost, logging_rig},
    messages::Messages,
};
use crate::harness::{
    Db, Site, eventually, on_both,
    rig::{Daemon, Rig},
};

const MIX: &[(usize, &str)] = &[
    (60, "fcm"),
    (18, "apns"),
    (8, "huawei"),
    (3, "fcm+huawei"),
    (1, "fcm+apns"),
    (3, "fcm:once"),
    (1, "apns:once"),
    (2, "fcm:always+fcm"),
    (2, "fcm:always"),
    (2, ""),
];
const SIZE: i64 = 10_000;
/// Low enough that a claim is far smaller than a batch, or no bound on it would say anything.
const RATES: [(Provider, f64); 3] = [(Fcm, 1000.0), (Apns, 300.0), (Huawei, 150.0)];

on_both!(nobody_gets_two_and_nobody_is_lost);

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Chaos {
    rig: Rig,
    random: StdRng,
    timer: CommitTimer,
    messages: Messages,
    /// Those of the present campaign.
    crashes: Vec<Crash>,
    kills: usize,
}

async fn nobody_gets_two_and_nobody_is_lost(db: Db) {
    let seed = variable("CHAOS_SEED", 1);
    let wanted = variable("CHAOS_KILLS", 20) as usize;
    println!("{db:?}: seed {seed}");
    let mut chaos = Chaos::new(db, seed).await;
    let mut campaigns = 0;
    let mut unconfirmed = 0;
    let mut never_reached = 0;
    while chaos.kills < wanted {
        chaos.rig.sandbox.reset();
        let id = chaos.rig.create("--now").await;
        while chaos.kills < wanted && chaos.rig.campaign(id).await.status.state != State::Done {
            chaos.round(id).await;
        }
        let lost = chaos.finish(id).await;
        campaigns += 1;
        unconfirmed += lost.len();
        never_reached += lost.iter().filter(|lost| lost.arrived.is_none()).count();
    }
    println!(
        "{db:?}: {} kills in {campaigns} campaigns of {SIZE}, with single messages; no duplicate; \
         {unconfirmed} unconfirmed, of whom {never_reached} never reached a provider",
        chaos.kills
    );
}

impl Chaos {
    async fn new(db: Db, seed: u64) -> Self {
        let mut rig = logging_rig(Site::new(db), Population { size: SIZE as usize, mix: MIX }).await;
        for (provider, rate) in RATES {
            rig = rig.set(&format!("APPS__DEMO__{provider}__RATE").to_uppercase(), rate);
        }
        rig.configure(&format!("{}\n[types.urgent]\nsingle_lifetime = '1h'", rig.sandbox.config_with_apns()));
        rig.fanfare = rig.open().await;
        let rig = rig.set("DISPATCH__CHUNK_SIZE", 1500);
        let timer = CommitTimer::new(&rig).await;
        let messages = Messages::default();
        Self { rig, random: StdRng::seed_from_u64(seed), timer, messages, crashes: Vec::new(), kills: 0 }
    }

    /// Runs one or two daemons for a moment under some fault, and kills them.
    async fn round(&mut self, id: CampaignId) {
        // A hasty round may end before the last one's batches are taken over, so the two are judged as one.
        let is_hasty = self.random.random_ratio(1, 5);
        let mut crash = self.crashes.pop_if(|_| is_hasty).unwrap_or(Crash::after(Timestamp::now()));
        crash.unlogged.extend(self.set_faults());
        let Self { rig, random, timer, messages, .. } = self;
        let dead = if is_hasty { Vec::new() } else { senders(rig).await };
        let requests = rig.fcm().requests;
        let workers = if random.random_ratio(1, 5) { 2 } else { 1 };
        let mut daemons: Vec<_> = (0..workers).map(|_| rig.start()).collect();

        let slowest_commit = timer.during(async {
            eventually("the takeover", async || {
                senders(rig).await.iter().all(|worker| !dead.contains(worker)).then_some(())
            })
            .await;
            // A busy machine could otherwise kill every daemon before it sends. Some faults let nothing through.
            let sending = rig.sandbox.wait_until(|tally| is_hasty || tally.totals(Fcm).requests > requests);
            timeout(Duration::from_secs(2), sending).await.ok();
            let moment = Duration::from_millis(random.random_range(20..500));
            sleep(moment).await;
            meddle(rig, id, &daemons[0], random).await;
            sleep(moment / 2).await;
            messages.send_more(rig).await;
            sleep(Duration::from_millis(random.random_range(0..100))).await;
            daemons.retain_mut(|daemon| daemon.0.try_wait().unwrap().is_none());
            crash.freeze(&daemons).await;
        });
        crash.slowest_commit = slowest_commit.await.max(crash.slowest_commit);
        crash.workers = crash.workers.max(workers);
        crash.killed += daemons.len();
        self.kills += daemons.len();
        for daemon in daemons {
            daemon.kill().await;
        }
        self.crashes.push(crash);
    }

    /// Returns the providers that will turn requests away unread.
    fn set_faults(&mut self) -> Vec<Provider> {
        let mut unlogged = Vec::new();
        for (provider, rate) in RATES {
            let mut faults = Faults::default();
            match self.random.random_range(0..14) {
                0 => faults.go_away_every = Some(100),
                1 => faults.refuse_stream_every = Some(30),
                2 => faults.quota_per_second = Some(rate as u64 / 5),
                3 => faults.bad_gateway = true,
                4 => faults.unavailable = true,
                5 => faults.token_endpoint_down = true,
                6 => faults.black_hole = true,
                _ => {}
            }
            unlogged.extend(faults.go_away_every.or(faults.refuse_stream_every).map(|_| provider));
            self.rig.sandbox.set_faults(provider, faults);
        }
        unlogged
    }

    /// Lets everything end in peace, checks it, and returns the unconfirmed.
    async fn finish(&mut self, id: CampaignId) -> Vec<Lost> {
        let Self { rig, messages, crashes, .. } = self;
        rig.faults(Faults::default());
        let daemon = rig.start();
        rig.reaches(id, State::Done).await;
        messages.until_ended(rig).await;
        assert!(daemon.end(Signal::TERM).await.success());
        let audit = rig.audit(id).await;
        // Only the devices that always fail may have failed: no fault cost anybody else a retry.
        assert!(audit.counts.failed <= SIZE / 50 && audit.counts.no_device == SIZE / 50, "{audit:?}");

        // A recipient's time comes after its crash, and a single message's before.
        let tally = rig.sandbox.tally();
        let recipients = losses::unconfirmed(rig, id, &tally).await;
        let singles = messages.audit(rig, &tally).await;
        let ended_before =
            |lost: &Lost| crashes.iter().rposition(|crash| crash.stops[0] < lost.at).unwrap_or(0);
        let begun_before = |lost: &Lost| crashes.iter().rposition(|crash| crash.since < lost.at).unwrap_or(0);
        for (index, crash) in crashes.iter().enumerate() {
            let recipients = recipients.iter().filter(|lost| ended_before(lost) == index);
            let lost = recipients.chain(singles.iter().filter(|lost| begun_before(lost) == index));
            for (provider, rate) in RATES {
                let lost: Vec<_> = lost.clone().filter(|lost| lost.provider == provider).collect();
                crash.check(provider, rate, &tally, &lost);
            }
        }
        crashes.clear();
        recipients.into_iter().chain(singles).collect()
    }
}

/// The workers that hold a batch.
async fn senders(rig: &Rig) -> Vec<fanfare::model::WorkerId> {
    rig.fanfare.store.senders().await.unwrap().iter().map(|sender| sender.0).collect()
}

async fn meddle(rig: &Rig, id: CampaignId, daemon: &Daemon, random: &mut StdRng) {
    match random.random_range(0..8) {
        0 => rig.sandbox.revoke_tokens(),
        1 => {
            // Either is refused if the campaign has just finished.
            for verb in ["pause", "resume"] {
                rig.command(&format!("campaign {verb} {id}")).output().await.unwrap();
            }
        }
        2 => daemon.signal(Signal::TERM),
        _ => {}
    }
}
