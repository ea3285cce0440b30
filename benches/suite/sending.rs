//! How fast a campaign goes out, and in how much memory.

use std::time::Duration;

use fanfare::model::CampaignId;
use fanfare_sandbox::Population;
use futures::future::join_all;
use tokio::time::sleep;

use crate::{
    harness::Db,
    measure::{DATABASES, Pinned, Usage, median, rig, send, send_campaign, stored_bytes, without_limits},
};

pub const FCM_ONLY: Population = Population { size: 800_000, mix: &[(1, "fcm")] };
pub const A_FIFTH_ON_HUAWEI: Population = Population { size: 800_000, mix: &[(4, "fcm"), (1, "huawei")] };

/// The default ramp-up, and a moment for the answers to catch up with it.
const RAMP_UP: Duration = Duration::from_secs(62);
const AFTER_RAMP_UP: Duration = Duration::from_secs(30);

/// Neither run needs much of a core, so both databases go at once.
pub async fn at_the_defaults(size: usize, latency_ms: u64) {
    let rigs = join_all(DATABASES.map(async |db| {
        let rig = rig(db, Population { size, ..A_FIFTH_ON_HUAWEI }, latency_ms).await;
        (db, rig.create("--now").await, rig)
    }));
    join_all(rigs.await.into_iter().map(async |(db, id, rig)| {
        let accepted_after = async |wait| {
            sleep(wait).await;
            rig.fcm().accepted as f64
        };
        let steady_rate = async {
            let before = accepted_after(RAMP_UP).await;
            (accepted_after(AFTER_RAMP_UP).await - before) / AFTER_RAMP_UP.as_secs_f64()
        };
        let sending = send_campaign(&rig, id, || rig.start_as(rig.command("serve")));
        let (sent, steady_rate) = tokio::join!(sending, steady_rate);
        println!(
            "{db:?}, {size}, a fifth on Huawei, {latency_ms} ms: {sent}; {steady_rate:.0}/s after the ramp-up"
        );
    }))
    .await;
}

pub async fn idle() {
    join_all(DATABASES.map(async |db| {
        let rig = rig(db, Population { size: 100, ..A_FIFTH_ON_HUAWEI }, 50).await;
        let daemon = rig.start_as(rig.command("serve"));
        let usage_after = async |seconds| {
            sleep(Duration::from_secs(seconds)).await;
            Usage::of(daemon.0.id().unwrap())
        };
        let before = usage_after(2).await;
        let after = usage_after(50).await;
        let percent = (after.cpu - before.cpu).as_secs_f64() * 2.0;
        println!("{db:?}, idle: {percent:.2}% of a core, {:.1} MB", after.peak_mb);
    }))
    .await;
}

/// Plain runs, interleaved with runs that have personal text, a million opt-outs and a cap.
pub async fn flat_out() {
    let rig = without_limits(rig(Db::Sqlite, FCM_ONLY, 50).await);
    let rows = (0..FCM_ONLY.size)
        .map(|index| format!("{},Customer {index},{}\n", Population::number(index), index % 977));
    rig.write("personal.csv", format!("msisdn,name,points\n{}", String::from_iter(rows)));
    // They lie between the list's numbers, and one in a hundred is on it.
    let opted_out = (0..1_000_000)
        .map(|index| format!("+{}\n", Population::number(index).0 + i64::from(index % 100 != 0)));
    rig.write("out.csv", String::from_iter(opted_out));
    rig.run("opt-out import out.csv").await;

    let mut plain = Vec::new();
    let mut ruled = Vec::new();
    for _ in 0..3 {
        rig.configure(&format!("{}\n[rules]\ncaps = [{{ limit = 5, per = '24h' }}]", rig.sandbox.config()));
        let create = "campaign create --now --file personal.csv --title 'Hello {{ name }}' --body '{{ points }} points'";
        let id = CampaignId(rig.json(create).await["id"].as_i64().unwrap());
        let cores = Pinned::new();
        ruled.push(send_campaign(&rig, id, || cores.daemon(&rig)).await);
        plain.push(send(&rig, "--type service", || cores.daemon(&rig)).await);
    }
    let [plain, ruled] = [plain, ruled].map(|runs| median(runs, |sent| sent.fcm_rate));
    println!("SQLite, 800,000 on FCM, one core, 50 ms: {plain}");
    println!(
        "With personal text, opt-outs and a cap: {ruled}; {:.0}% of the plain rate",
        100.0 * ruled.fcm_rate / plain.fcm_rate
    );
}

/// Lists unlike the one that the engine was tuned to.
pub async fn shapes() {
    let shapes: [(_, &[_]); 3] = [
        ("nine in ten without a device", &[(1, "fcm"), (9, "")]),
        ("three devices each", &[(1, "fcm+fcm+huawei")]),
        ("a third dead", &[(2, "fcm"), (1, "fcm:dead")]),
    ];
    for (db, (shape, mix)) in DATABASES.into_iter().flat_map(|db| shapes.map(|shape| (db, shape))) {
        let population = Population { size: 200_000, mix };
        let rig = without_limits(rig(db, population, 50).await);
        let id = rig.create("--now").await;
        let cores = Pinned::new();
        let before = stored_bytes(&rig, db).await;
        let sent = send_campaign(&rig, id, || cores.daemon(&rig)).await;
        let stored = (stored_bytes(&rig, db).await - before) / population.size as i64;
        println!("{db:?}, 200,000, {shape}, one core: {sent}, {stored} bytes of outcomes a recipient");
    }
}
