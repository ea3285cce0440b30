//! What crashes and faults cost, at 8,000 sends a second and 50 ms per answer.

use std::time::{Duration, Instant};

use fanfare::{Provider, Time, campaign, model::State};
use fanfare_sandbox::{Faults, Population};

use crate::{
    harness::{Db, eventually, rig::Rig},
    measure::{self, DATABASES, rate, send},
};

pub async fn run() {
    for db in DATABASES {
        let rig = steady(db, 80_000, &[(1, "fcm")]).await;
        kills(db, &rig).await;
        start_and_pause(db, &rig).await;
        wrong_sender(db, &rig).await;
        quota(db, &steady(db, 45_000, &[(1, "fcm")]).await).await;

        let rig = steady(db, 160_000, &[(1, "fcm:slow"), (999, "fcm")]).await;
        let sent = send(&rig, "", || rig.start()).await;
        println!("{db:?}, one device in 1,000 answers after the timeout: {:.0} sends/s", sent.fcm_rate);
        outage(db, &steady(db, 80_000, &[(1, "fcm"), (1, "huawei")]).await).await;
    }
}

async fn steady(db: Db, size: usize, mix: &'static [(usize, &str)]) -> Rig {
    measure::rig(db, Population { size, mix }, 50).await.set("APPS__DEMO__FCM__RAMP_UP", "0s")
}

async fn kills(db: Db, rig: &Rig) {
    let id = rig.create("--now").await;
    let mut before = (0, 0);
    let mut slowest = Duration::ZERO;
    let mut most_unconfirmed = 0;
    let mut most_unsent = 0;
    let mut daemon = rig.start();
    for _ in 0..12 {
        rig.accepted(rig.fcm().accepted + rand::random_range(2000..5000)).await;
        daemon.kill().await;
        // What was written before the kill is still arriving.
        tokio::time::sleep(Duration::from_millis(100)).await;
        let arrived = rig.fcm().requests;
        let recorded = rig.campaign(id).await.counts.accepted;

        let started = Instant::now();
        daemon = rig.start();
        rig.accepted(arrived + 1).await;
        slowest = slowest.max(started.elapsed());
        let unconfirmed = rig.campaign(id).await.counts.unconfirmed;
        let unsent = recorded + unconfirmed - arrived as i64;
        most_unconfirmed = most_unconfirmed.max(unconfirmed - before.0);
        most_unsent = most_unsent.max(unsent - before.1);
        before = (unconfirmed, unsent);
    }
    rig.finished(id).await;
    println!(
        "{db:?}, the worst of 12 kills: sending again after {slowest:.0?}, {most_unconfirmed} unconfirmed, \
         {most_unsent} of them never sent"
    );
}

async fn start_and_pause(db: Db, rig: &Rig) {
    rig.sandbox.reset();
    let id = rig.create("").await;
    let _daemon = rig.start();
    let due = rig.fanfare.store.now() + Duration::from_secs(2);
    rig.run(&format!("campaign schedule {id} --at {due}")).await;
    rig.accepted(8000).await;
    let asked = rig.fanfare.store.now();
    rig.run(&format!("campaign pause {id}")).await;
    rig.reaches(id, State::Paused).await;
    let [first, last] =
        [rig.fcm().first_request_at, rig.fcm().last_request_at].map(|at| Time::from(at.unwrap()));
    println!(
        "{db:?}: first request {:?} after the send time; last {:?} after `pause`",
        first.since(due),
        last.since(asked)
    );
}

async fn wrong_sender(db: Db, rig: &Rig) {
    rig.sandbox.reset();
    rig.faults(Faults { wrong_sender: true, ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    let started = Instant::now();
    eventually("a hold", async || campaign::show(&rig.fanfare, id).await.unwrap().holds.pop_first()).await;
    println!("{db:?}, wrong sender: held after {:.1?}", started.elapsed());
    assert_eq!(rig.reaches(id, State::Paused).await.counts.waiting, rig.population.size as i64);
}

async fn quota(db: Db, rig: &Rig) {
    let start = || {
        rig.faults(Faults { quota_per_second: Some(3000), ..Faults::default() });
        rig.start()
    };
    let sent = send(rig, "", start).await;
    let throttled = 100.0 * rig.fcm().throttled as f64 / rig.fcm().requests as f64;
    println!(
        "{db:?}, a quota of 3,000 a second: {:.0} sends/s, {throttled:.1}% of requests throttled",
        sent.fcm_rate
    );
}

async fn outage(db: Db, rig: &Rig) {
    rig.sandbox.set_faults(Provider::Huawei, Faults { bad_gateway: true, ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    rig.accepted(rig.population.size as u64 / 2).await;
    println!("{db:?}, Huawei down: {:.0} FCM sends/s", rate(rig.fcm()));
    rig.faults(Faults::default());
    assert_eq!(rig.finished(id).await.accepted, rig.population.size as i64);
}
