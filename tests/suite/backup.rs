//! A restore sends nothing twice unasked, and destroys nothing.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Db, Site, on_both, rig::Rig};

on_both!(a_database_restored_by_other_means_is_made_safe_in_place);

const FCM: &[(usize, &str)] = &[(1, "fcm")];

#[tokio::test(flavor = "multi_thread")]
async fn last_nights_copy_resends_none_of_todays_campaigns() {
    let rig = Rig::new(Db::Sqlite, 200, FCM).await;
    let (running, daemon) = (rig.create("--now --rate 5").await, rig.start());
    let (draft, later) = (rig.create("").await, rig.create("--at '2999-01-01 09:00'").await);
    let paused = rig.create("--at '2999-01-01 09:00'").await;
    rig.run(&format!("campaign pause {paused}")).await;
    rig.accepted(2).await;
    rig.run("backup copy.db").await;
    assert_eq!(rig.path("copy.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    rig.run(&format!("campaign rate {running} 0")).await;
    rig.finished(running).await;
    let todays = rig.create("").await;
    assert!(rig.refuse("restore copy.db").await.contains("stop it first"));
    daemon.end(Signal::TERM).await;

    let restored = rig.json("restore copy.db").await;
    assert_eq!(
        (&restored["paused"], &restored["drafts"]),
        (&json!([running, later, paused]), &json!([draft]))
    );
    rig.run("campaign resume --all").await;
    rig.run("worker --once").await;
    assert_eq!(rig.fcm().requests, 200);
    for (id, state) in [(running, "paused"), (later, "paused"), (paused, "paused"), (draft, "draft")] {
        let campaign = rig.json(&format!("campaign show {id}")).await;
        assert!(campaign["state"] == state && campaign["reason"].as_str().unwrap().contains("not known"));
    }
    assert_eq!(rig.json(&format!("campaign resume {later}")).await["state"], "scheduled");
    assert!(rig.create("").await > todays, "an id that phones have seen is not used again");

    let old = Site::on(format!("sqlite://{}", restored["replaced"].as_str().unwrap()));
    assert_eq!(old.json(&format!("campaign show {running}")).await["counts"]["accepted"], 200);
}

async fn a_database_restored_by_other_means_is_made_safe_in_place(db: Db) {
    let rig = Rig::new(db, 20, FCM).await;
    let due = rig.create("--now").await;
    if db == Db::Postgres {
        assert!(rig.refuse("backup copy.db").await.contains("pg_dump"));
    }
    assert_eq!(rig.json("restore --in-place").await["paused"], json!([due]));
    rig.run("worker --once").await;
    assert_eq!(rig.fcm().requests, 0);
    assert!(rig.create("").await > 1000);

    rig.run(&format!("campaign resume {due}")).await;
    rig.run("worker --once").await;
    assert_eq!(rig.audit(due).await.counts.accepted, 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_daemon_starts_on_a_backup_that_was_copied_into_place() {
    let rig = Rig::new(Db::Sqlite, 20, FCM).await;
    rig.create("--now").await;
    rig.run("backup copy.db").await;
    let elsewhere = Site::new(Db::Sqlite);
    elsewhere.configure(&rig.sandbox.config());
    std::fs::copy(rig.path("copy.db"), elsewhere.path("fanfare.db")).unwrap();

    assert!(elsewhere.refuse("worker --once").await.contains("restore --in-place"));
    elsewhere.run("restore --in-place").await;
    elsewhere.run("worker --once").await;
    assert_eq!(rig.fcm().requests, 0);
}

#[tokio::test]
async fn a_bad_copy_changes_nothing_and_a_good_one_replaces_a_broken_database() {
    let site = Site::new(Db::Sqlite);
    site.write("list.csv", "03001234567\n");
    site.run("campaign create --file list.csv --title T --body B").await;
    site.run("backup copy.db").await;
    assert!(site.refuse("backup copy.db").await.contains("exists"));

    let whole = std::fs::read(site.path("copy.db")).unwrap();
    site.write("cut.db", &whole[..whole.len() / 2]);
    site.write("empty.db", "");
    for bad in ["cut.db", "empty.db", "list.csv", "missing.db"] {
        assert!(site.refuse(&format!("restore {bad}")).await.contains(bad));
    }
    assert!(site.json("campaign show 1").await["reason"].is_null());

    for name in ["fanfare.db-wal", "fanfare.db"] {
        site.write(name, "not a database at all");
    }
    site.run("restore copy.db").await;
    assert_eq!(site.json("campaign show 1").await["total"], 1);
    assert_eq!(std::fs::read(site.path("copy.db")).unwrap(), whole);
    let names = std::fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with('.')).count(), 0, "temporary files");
}
