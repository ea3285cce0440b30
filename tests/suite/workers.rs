//! Several workers on one PostgreSQL. The benchmark of the same name has the timed figures.

use std::{os::unix::fs::MetadataExt, process::Command};

use fanfare::{Provider, model::CampaignId};
use fanfare_sandbox::Population;
use jiff::Timestamp;
use rustix::process::Signal;

use crate::{
    chaos::losses::{self, CommitTimer, Crash, logging_rig},
    harness::{
        Db, Site, eventually,
        postgres::Postgres,
        rig::{Daemon, Rig, all_accepted},
    },
};

const SIZE: i64 = 12_000;
/// The campaign's own, which three workers divide.
const RATE: f64 = 150.0;

async fn rig(site: Site) -> Rig {
    let population = Population { size: SIZE as usize, mix: &[(1, "fcm")] };
    logging_rig(site, population).await.set("DISPATCH__CHUNK_SIZE", 300)
}

/// Starts a campaign, and then workers one by one, until three are sending it. With them comes
/// what the crash of one may cost from now on.
async fn three_at_work(rig: &Rig) -> (CampaignId, [Daemon; 3], Crash) {
    let id = rig.create(&format!("--now --rate {RATE}")).await;
    let join = async |workers| {
        let daemon = rig.start();
        until_sending(rig, workers).await;
        daemon
    };
    let daemons = [join(1).await, join(2).await, join(3).await];
    let mut crash = Crash { killed: 1, workers: 3, ..Crash::after(Timestamp::now()) };
    crash.slowest_commit = CommitTimer::new(rig).await.during(rig.accepted(rig.fcm().accepted + 50)).await;
    (id, daemons, crash)
}

async fn until_sending(rig: &Rig, workers: usize) {
    eventually("so many senders", async || {
        (rig.fanfare.store.senders().await.ok()?.len() == workers).then_some(())
    })
    .await;
}

/// Lifts the campaign's own rate. Everybody is accepted, apart from those whom the crash may cost.
async fn finish(rig: &Rig, id: CampaignId, crash: Crash) {
    rig.run(&format!("campaign rate {id} 0")).await;
    let counts = rig.finished(id).await;
    assert_eq!(counts.accepted + counts.unconfirmed, SIZE);
    let tally = rig.sandbox.tally();
    let lost = losses::unconfirmed(rig, id, &tally).await;
    crash.check(Provider::Fcm, RATE / 3.0, &tally, &Vec::from_iter(&lost));
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_divide_the_rate_as_they_join_and_leave() {
    let rig = rig(Site::new(Db::Postgres)).await.rate(120);
    let id = rig.create("--now").await;
    let first = rig.start_as(rig.command("worker --metrics-listen 127.0.0.1:0"));
    let until_its_part_is = async |rate: u32| {
        let line = format!("fanfare_lane_rate{{app=\"demo\",provider=\"fcm\"}} {rate}\n");
        eventually(&line, async || rig.get("/metrics").await.1.contains(&line).then_some(())).await;
    };
    rig.accepted(1).await;
    until_its_part_is(120).await;
    let others = [rig.start(), rig.start()];
    until_its_part_is(40).await;
    for other in others {
        other.end(Signal::TERM).await;
    }
    until_its_part_is(120).await;
    first.end(Signal::TERM).await;
    assert_eq!(rig.audit(id).await.counts.unconfirmed, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_workers_batches_move_to_the_others() {
    let rig = rig(Site::new(Db::Postgres)).await;
    let (id, [killed, _second, _third], mut crash) = three_at_work(&rig).await;
    crash.freeze([&killed]).await;
    killed.kill().await;
    until_sending(&rig, 2).await;
    finish(&rig, id, crash).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_worker_loses_its_batches_and_repeats_nobody_when_it_wakes() {
    let rig = rig(Site::new(Db::Postgres)).await;
    let (id, [frozen, _second, _third], mut crash) = three_at_work(&rig).await;
    crash.freeze([&frozen]).await;
    until_sending(&rig, 2).await;
    frozen.signal(Signal::CONT);
    until_sending(&rig, 3).await;
    finish(&rig, id, crash).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_workers_finish_after_postgresql_restarts() {
    let server = Postgres::start("");
    let rig = rig(Site::on(server.new_database())).await;
    let (id, _daemons, crash) = three_at_work(&rig).await;
    server.restart();
    let crash = Crash { killed: 3, stops: vec![Timestamp::now()], ..crash };
    rig.accepted(rig.fcm().accepted + 300).await;
    finish(&rig, id, crash).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn postgresql_works_over_tls_and_must_be_trusted() {
    let keys = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                   -subj /CN=postgres -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let made = Command::new("openssl").args(request.split_whitespace()).current_dir(&keys).output().unwrap();
    assert!(made.status.success());
    if keys.path().metadata().unwrap().uid() == 0 {
        assert!(Command::new("chown").args(["-R", "65534"]).arg(keys.path()).status().unwrap().success());
    }
    let keys = keys.path().display();
    let server = Postgres::start(&format!(
        "-c ssl=on -c ssl_cert_file={keys}/cert.pem -c ssl_key_file={keys}/key.pem"
    ));

    let url = format!("{}?sslmode=verify-full", server.new_database());
    assert!(Site::on(url.clone()).refuse("campaign list").await.contains("certificate"));
    let site = Site::on(format!("{url}&sslrootcert={keys}/cert.pem"));
    let rig = Rig::quick(site, Population { size: 100, mix: &[(1, "fcm")] }).await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_accepted(100));
    let in_the_clear = "SELECT COUNT(*) FROM pg_stat_ssl WHERE NOT ssl";
    assert_eq!(rig.raw().await.number(in_the_clear).await, 0);
}
