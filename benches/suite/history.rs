//! A database that has been in use for long.

use fanfare::model::CampaignId;
use fanfare_sandbox::Population;

use crate::{
    harness::{Db, rig::Rig},
    measure::{DATABASES, Pinned, median, rig, send, send_campaign, without_limits},
    sending::FCM_ONLY,
};

/// The same campaign, in turns on a new database and on one with 50 earlier campaigns.
pub async fn run() {
    for db in DATABASES {
        let rigs = [without_limits(rig(db, FCM_ONLY, 50).await), without_limits(rig(db, FCM_ONLY, 50).await)];
        fill(&rigs[1], db, 50).await;
        let cores = Pinned::new();
        let mut runs = [vec![], vec![]];
        for _ in 0..3 {
            for (rig, runs) in rigs.iter().zip(&mut runs) {
                runs.push(send(rig, "", || cores.daemon(rig)).await);
            }
        }
        let [new, old] = runs.map(|runs| median(runs, |sent| sent.fcm_rate));
        println!("{db:?}, new: {new}\n{db:?}, after 50 campaigns of 400,000: {old}");
        println!("{db:?}: {:.0}% of the new one's rate", 100.0 * old.fcm_rate / new.fcm_rate);
    }
}

/// Makes so many past `campaigns`, with 20,000,000 recipients in all. It really sends one, and copies its rows.
pub async fn fill(rig: &Rig, db: Db, campaigns: usize) {
    Population { size: 20_000_000 / campaigns, ..rig.population }.write_list(&rig.path("past.csv")).unwrap();
    rig.run("campaign create --file past.csv --title Past --body Campaign --now").await;
    send_campaign(rig, CampaignId(1), || rig.start()).await;

    // The key is the first column of each.
    let tables = [("lists", "id"), ("recipients", "list_id"), ("campaigns", "id")]
        .into_iter()
        .chain(["contents", "deliveries", "tallies", "samples"].map(|table| (table, "campaign_id")));
    let mut raw = rig.raw().await;
    let own_ids = if db == Db::Postgres { "OVERRIDING SYSTEM VALUE" } else { "" };
    for (table, key) in tables {
        raw.run(&format!(
            "CREATE TEMP TABLE one AS SELECT * FROM {table} WHERE {key} = 1; ALTER TABLE one DROP {key}"
        ))
        .await;
        for id in 2..=campaigns {
            raw.run(&format!("INSERT INTO {table} {own_ids} SELECT {id}, * FROM one")).await;
        }
        raw.run("DROP TABLE one").await;
    }
    raw.run("UPDATE campaigns SET list_id = id").await;
    if db == Db::Postgres {
        for table in ["lists", "campaigns"] {
            raw.run(&format!("ALTER TABLE {table} ALTER id RESTART {}", campaigns + 1)).await;
        }
        // A real history was vacuumed and written out long ago.
        raw.run("VACUUM ANALYZE").await;
        raw.run("CHECKPOINT").await;
    }
}
