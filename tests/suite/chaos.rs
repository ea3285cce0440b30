//! Kills the real binary at random amid random faults, then compares the sandbox's tally with the database.
//!
//! `CHAOS_SEED` replays a run's choices, and `CHAOS_KILLS` sets its length on each database.

use std::time::Duration;

use fanfare::campaign::State;
use fanfare_providers::sandbox::Faults;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;

use crate::harness::{
    Db, on_both,
    rig::{PROVIDERS, Rig},
};

const MIX: &[(usize, &str)] = &[
    (80, "fcm"),
    (8, "huawei"),
    (3, "fcm+huawei"),
    (3, "fcm:once"),
    (2, "fcm:always+fcm"),
    (2, "fcm:always"),
    (2, ""),
];
const SIZE: i64 = 20_000;

on_both!(nobody_gets_two_and_nobody_is_lost);

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

async fn nobody_gets_two_and_nobody_is_lost(db: Db) {
    let (seed, wanted) = (variable("CHAOS_SEED", 1), variable("CHAOS_KILLS", 20));
    println!("{db:?}: seed {seed}");
    let mut random = StdRng::seed_from_u64(seed);
    let rig = Rig::new(db, SIZE as usize, MIX).await.set("DISPATCH__CHUNK_SIZE", 1500);
    let (mut kills, mut campaigns, mut unconfirmed, mut never_reached) = (0, 0, 0, 0);
    while kills < wanted {
        rig.sandbox.reset();
        let id = rig.create("--now").await;
        while kills < wanted && rig.campaign(id).await.status.state != State::Done {
            kills += mayhem(&rig, id, &mut random).await;
        }
        rig.faults(Faults::default());
        let _daemon = rig.start();
        rig.reaches(id, State::Done).await;
        let audit = rig.audit(id).await;
        // Only the devices that always fail may have failed: no fault cost anybody else a retry.
        assert!(audit.counts.failed <= SIZE / 50 && audit.counts.no_device == SIZE / 50, "{audit:?}");
        campaigns += 1;
        unconfirmed += audit.counts.unconfirmed;
        never_reached += audit.never_reached;
    }
    println!(
        "{db:?}: {kills} kills in {campaigns} campaigns of {SIZE}; no duplicate; {unconfirmed} unconfirmed, \
         of whom {never_reached} never reached a provider"
    );
}

/// Runs one or two daemons for a moment under some fault, and returns how many it killed.
async fn mayhem(rig: &Rig, id: i64, random: &mut StdRng) -> u64 {
    for provider in PROVIDERS {
        let mut faults = Faults::default();
        match random.random_range(0..14) {
            0 => faults.go_away_every = Some(200),
            1 => faults.refuse_stream_every = Some(30),
            2 => faults.quota_per_second = Some(500),
            3 => faults.bad_gateway = true,
            4 => faults.unavailable = true,
            5 => faults.token_endpoint_down = true,
            6 => faults.black_hole = true,
            _ => {}
        }
        rig.sandbox.set_faults(provider, faults);
    }
    let daemons: Vec<_> = (0..if random.random_ratio(1, 5) { 2 } else { 1 }).map(|_| rig.start()).collect();
    let moment = Duration::from_millis(random.random_range(20..300));
    tokio::time::sleep(moment).await;
    match random.random_range(0..8) {
        0 => rig.sandbox.revoke_tokens(),
        1 => {
            // Either is refused if the campaign has just finished.
            for verb in ["pause", "resume"] {
                rig.command(&format!("campaign {verb} {id}")).output().await.unwrap();
            }
        }
        2 => daemons[0].signal(Signal::TERM),
        _ => {}
    }
    tokio::time::sleep(moment / 2).await;

    let mut kills = 0;
    for mut daemon in daemons {
        if daemon.0.try_wait().unwrap().is_none() {
            daemon.kill().await;
            kills += 1;
        }
    }
    kills
}
