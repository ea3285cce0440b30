//! How fast a campaign goes out, and in how much memory.

use std::time::Duration;

use fanfare::population::Population;

use crate::{
    harness::Db,
    measure::{DATABASES, Pinned, Usage, median, rig, send, send_campaign, without_limits},
};

pub const FCM_ONLY: Population = Population { size: 800_000, mix: &[(1, "fcm")] };
pub const A_FIFTH_ON_HUAWEI: Population = Population { size: 800_000, mix: &[(4, "fcm"), (1, "huawei")] };

/// Neither run needs much of a core, so both databases go at once.
pub async fn at_the_defaults() {
    let run = async |db| {
        let rig = rig(db, A_FIFTH_ON_HUAWEI, 300).await;
        let serve = || rig.start_as(rig.command("serve"));
        println!("{db:?}, 800,000, a fifth on Huawei, 300 ms: {}", send(&rig, "", serve).await);

        let idle = serve();
        let cpu_after = async |seconds| {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Usage::of(idle.0.id().unwrap()).cpu
        };
        let (before, after) = (cpu_after(2).await, cpu_after(20).await);
        println!("{db:?}, idle: {:.2}% of a core", (after - before).as_secs_f64() * 5.0);
    };
    futures::future::join_all(DATABASES.map(run)).await;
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

    let (mut plain, mut ruled) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        rig.configure(&format!("{}\n[rules]\ncaps = [{{ limit = 5, per = '24h' }}]", rig.sandbox.config()));
        let create = "campaign create --now --file personal.csv --title 'Hello {{ name }}' --body '{{ points }} points'";
        let id = rig.json(create).await["id"].as_i64().unwrap();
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

/// The same list at two sizes, so that the rate and the memory can be compared.
pub async fn large() {
    for size in [800_000, 8_000_000] {
        flat_out_once(Population { size, ..FCM_ONLY }, "on FCM").await;
    }
}

/// Lists unlike the one that the engine was tuned to.
pub async fn shapes() {
    let shapes: [(_, &[_]); 3] = [
        ("nine in ten without a device", &[(1, "fcm"), (9, "")]),
        ("three devices each", &[(1, "fcm+fcm+huawei")]),
        ("a third dead", &[(2, "fcm"), (1, "fcm:dead")]),
    ];
    for (shape, mix) in shapes {
        flat_out_once(Population { size: 200_000, mix }, shape).await;
    }
}

async fn flat_out_once(population: Population, shape: &str) {
    let rig = without_limits(rig(Db::Sqlite, population, 50).await);
    let (id, cores) = (rig.create("--now").await, Pinned::new());
    let mut raw = rig.raw().await;
    let mut bytes = async || {
        raw.number("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size").await
    };
    let before = bytes().await;
    let sent = send_campaign(&rig, id, || cores.daemon(&rig)).await;
    let stored = (bytes().await - before) / population.size as i64;
    println!("SQLite, {} {shape}, one core: {sent}, {stored} bytes of outcomes a recipient", population.size);
}
