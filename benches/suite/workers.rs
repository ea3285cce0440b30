//! Three workers on PostgreSQL, with 200,000 recipients at 8,000 sends a second and 50 ms per answer.

use std::time::{Duration, Instant};

use fanfare::model::CampaignId;
use fanfare_sandbox::{Options, Population};
use rustix::process::Signal;

use crate::{
    harness::{
        Site, eventually,
        postgres::Postgres,
        rig::{Daemon, Rig},
    },
    measure::rate,
};

const SIZE: u64 = 200_000;

struct Worker {
    daemon: Daemon,
    url: String,
}

pub async fn run() {
    let server = Postgres::start("");
    let population = Population { size: SIZE as usize, mix: &[(1, "fcm")] };
    let options = Options { latency: Duration::from_millis(50), ..Options::default() };
    let rig = Rig::at_defaults(Site::on(server.new_database()), population, options).await;
    let rig = rig.set("APPS__DEMO__FCM__RAMP_UP", "0s");

    undisturbed(&rig).await;
    takeover(&rig, Signal::KILL, "killed").await;
    takeover(&rig, Signal::STOP, "frozen").await;

    let (id, _workers) = launch(&rig).await;
    rig.accepted(SIZE / 4).await;
    server.restart();
    println!("PostgreSQL restarted: finished, with {} unconfirmed", rig.finished(id).await.unconfirmed);
}

async fn launch(rig: &Rig) -> (CampaignId, Vec<Worker>) {
    rig.sandbox.reset();
    let mut workers = Vec::new();
    for _ in 0..3 {
        let ready = || rig.log().matches(" ready ").count();
        let before = ready();
        let daemon = rig.start_as(rig.command("worker --metrics-listen 127.0.0.1:0"));
        eventually("the worker", async || (ready() > before).then_some(())).await;
        workers.push(Worker { daemon, url: rig.url().await });
    }
    (rig.create("--now").await, workers)
}

async fn undisturbed(rig: &Rig) {
    let (id, workers) = launch(rig).await;
    rig.accepted(1).await;
    let mut seconds = Vec::new();
    let mut last = (Instant::now(), rig.fcm().accepted);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = (Instant::now(), rig.fcm().accepted);
        if now.1 == SIZE {
            break;
        }
        seconds.push(((now.1 - last.1) as f64 / (now.0 - last.0).as_secs_f64()) as u64);
        last = now;
    }
    assert_eq!(rig.finished(id).await.accepted, SIZE as i64);

    let mut parts = Vec::new();
    for Worker { url, .. } in &workers {
        let (_, metrics) = rig.get_from(url, "/metrics").await;
        let accepted =
            metrics.lines().find_map(|line| line.split_once(r#"provider="fcm",outcome="accepted"} "#));
        parts.push(format!("{:.1}%", 100.0 * accepted.unwrap().1.parse::<f64>().unwrap() / SIZE as f64));
    }
    let slowest = seconds.iter().min().unwrap();
    let fastest = seconds.iter().max().unwrap();
    println!(
        "Three workers: {} each; {:.0} sends/s in all, and from {slowest} to {fastest} in any one second",
        parts.join(", "),
        rate(rig.fcm())
    );
}

async fn takeover(rig: &Rig, signal: Signal, what: &str) {
    let (id, workers) = launch(rig).await;
    rig.accepted(SIZE / 10).await;
    let senders = async || rig.fanfare.store.senders().await.unwrap();
    assert_eq!(senders().await.len(), 3);

    let taken_over = rig.log().matches("took over").count();
    let began = Instant::now();
    workers[0].daemon.signal(signal);
    eventually("the takeover", async || {
        (rig.log().matches("took over").count() > taken_over && senders().await.len() < 3).then_some(())
    })
    .await;
    let moved = began.elapsed();
    workers[0].daemon.signal(Signal::CONT);
    let unconfirmed = rig.finished(id).await.unconfirmed;
    println!(
        "One worker {what}: its work moved after {moved:.1?}; {unconfirmed} unconfirmed, nobody sent two"
    );
}
