//! How fast a campaign goes out, and in how much memory.

use fanfare::population::Population;

use crate::{
    harness::Db,
    measure::{DATABASES, Pinned, median, rig, send, without_limits},
};

pub const FCM_ONLY: Population = Population { size: 800_000, mix: &[(1, "fcm")] };
pub const A_FIFTH_ON_HUAWEI: Population = Population { size: 800_000, mix: &[(4, "fcm"), (1, "huawei")] };

/// Neither run needs much of a core, so both databases go at once.
pub async fn at_the_defaults() {
    let run = async |db| {
        let rig = rig(db, A_FIFTH_ON_HUAWEI, 300).await;
        println!("{db:?}, 800,000, a fifth on Huawei, 300 ms: {}", send(&rig, "", || rig.start()).await);
    };
    futures::future::join_all(DATABASES.map(run)).await;
}

pub async fn flat_out() {
    for db in DATABASES {
        flat_out_on(db, FCM_ONLY, 3).await;
    }
}

pub async fn large() {
    flat_out_on(Db::Sqlite, Population { size: 8_000_000, ..FCM_ONLY }, 1).await;
}

async fn flat_out_on(db: Db, population: Population, times: usize) {
    let rig = without_limits(rig(db, population, 50).await);
    let (cores, mut runs) = (Pinned::new(), Vec::new());
    for _ in 0..times {
        runs.push(send(&rig, "", || cores.daemon(&rig)).await);
    }
    println!("{db:?}, {} on FCM, one core, 50 ms: {}", population.size, median(runs, |sent| sent.fcm_rate));
}
