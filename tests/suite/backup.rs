//! A restore sends nothing twice unasked, and destroys nothing.

use std::os::unix::fs::PermissionsExt;

use bytes::Bytes;
use fanfare::{
    access,
    audience::upload,
    model::{Role, Scope},
};
use fanfare_sandbox::Population;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Db, Site, on_both, rig::Rig, web::PASSWORD};

on_both!(a_database_restored_by_other_means_is_made_safe_in_place);

const FCM: &[(usize, &str)] = &[(1, "fcm")];

#[tokio::test(flavor = "multi_thread")]
async fn last_nights_copy_resends_none_of_todays_campaigns() {
    let rig = Rig::new(Db::Sqlite, 200, FCM).await;
    let running = rig.create("--now --rate 5").await;
    let daemon = rig.start();
    let draft = rig.create("").await;
    let later = rig.create("--at '2999-01-01 09:00'").await;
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
    assert!(rig.create("").await.0 > 1000);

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
    let said = site.run("restore copy.db").await;
    assert!(said.contains("cannot be read") && said.contains("opt-outs"), "{said}");
    assert_eq!(site.json("campaign show 1").await["total"], 1);
    assert_eq!(std::fs::read(site.path("copy.db")).unwrap(), whole);
    let names = std::fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with('.')).count(), 0, "temporary files");
}

async fn count(site: &Site, from: &str) -> i64 {
    site.raw().await.number(&format!("SELECT COUNT(*) FROM {from}")).await
}

/// A rig that has no connection left open, as a restore needs.
async fn closed(rig: Rig) -> Rig {
    rig.fanfare.store.close().await;
    rig
}

#[tokio::test(flavor = "multi_thread")]
async fn those_erased_since_the_copy_are_erased_again() {
    let rig = Rig::new(Db::Sqlite, 20, FCM).await;
    let [returned, erased, twice, stranger] = [3, 4, 5, 99].map(Population::number);
    for number in [returned, twice] {
        rig.run(&format!("erase {number}")).await;
    }
    rig.run("device import devices.csv").await;
    let list = std::fs::read_to_string(rig.path("numbers.csv")).unwrap();
    rig.write("numbers.csv", format!("{list}ask for {stranger}\n"));
    let id = rig.create("").await;
    let file = futures::stream::iter([Ok(Bytes::from(erased.to_string()))]);
    upload::store(&rig.fanfare, "one.csv", file).await.unwrap();
    let rig = closed(rig).await;
    rig.run("backup copy.db").await;
    for number in [erased, twice, stranger] {
        rig.run(&format!("erase {number}")).await;
    }

    // The second restore can learn of them only from what the first one kept.
    for _ in 0..2 {
        assert_eq!(rig.json("restore copy.db").await["carried"]["erasures"], 3);
        for (number, left) in [(returned, 1), (erased, 0), (twice, 0)] {
            for table in ["devices", "recipients"] {
                assert_eq!(
                    count(&rig, &format!("{table} WHERE msisdn = {}", number.0)).await,
                    left,
                    "{table}"
                );
            }
        }
        assert_eq!(rig.json(&format!("campaign show {id}")).await["total"], 18);
        assert_eq!(count(&rig, "rejected_rows WHERE cell <> ''").await + count(&rig, "uploads").await, 0);
    }
    assert_eq!(rig.traces_of(4).await, [""; 0]);
}

#[tokio::test]
async fn opt_outs_and_opt_ins_since_the_copy_are_carried_over() {
    let site = Site::new(Db::Sqlite);
    for number in ["03001110001", "03001110002", "03001110003"] {
        site.run(&format!("opt-out add {number}")).await;
    }
    site.run("backup copy.db").await;
    site.run("opt-out remove 03001110002").await;
    site.run("opt-out add 03001110004").await;
    let wanted = site.run("opt-out export").await;
    // Damage is what a restore is for, and is no opt-in.
    site.raw().await.run("DELETE FROM opt_outs WHERE msisdn = 923001110003").await;

    for _ in 0..2 {
        let carried = &site.json("restore copy.db").await["carried"];
        assert_eq!((&carried["opt_outs"], &carried["opt_ins"]), (&json!(1), &json!(1)));
        assert_eq!(site.run("opt-out export").await, wanted);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn access_that_was_taken_away_since_the_copy_stays_away() {
    let site = Site::new(Db::Sqlite);
    let here = [127, 0, 0, 1].into();
    let before = site.open().await;
    for name in ["amna", "bilal", "carol"] {
        access::add_user(&before, name, Some(Role::Admin), PASSWORD).await.unwrap();
    }
    let cookie = access::sign_in(&before, "amna", PASSWORD, here).await.unwrap().secret;
    for name in ["kept", "leaked", "rotated"] {
        access::add_key(&before, name, Scope::Messages).await.unwrap();
    }
    site.run("backup older.db").await;
    site.run("backup copy.db").await;
    for command in [
        "key revoke leaked",
        "key revoke rotated",
        "key add rotated --scope messages",
        "user remove bilal",
        "user role carol viewer",
        "user sign-out amna",
    ] {
        site.run(command).await;
    }
    access::set_password(&before, "carol", "another long password").await.unwrap();
    before.store.close().await;

    let said = site.run("restore older.db").await;
    assert!(said.contains("leaked, rotated") && said.contains("key rotated"), "{said}");
    // What is replaced now is not the copy's own future, as when the wrong backup was tried first.
    site.run("restore copy.db").await;
    let after = site.open().await;
    let keys = access::keys(&after).await.unwrap();
    assert_eq!(Vec::from_iter(keys.iter().map(|key| &*key.name)), ["kept"]);
    let users = access::users(&after).await.unwrap();
    let users = Vec::from_iter(users.iter().map(|user| (&*user.name, user.role)));
    assert_eq!(users, [("amna", Role::Admin), ("carol", Role::Viewer)]);
    assert_eq!(access::signed_in(&after, &cookie).await.unwrap(), None);
    assert!(access::sign_in(&after, "carol", PASSWORD, here).await.is_err());
    access::sign_in(&after, "carol", "another long password", here).await.unwrap();
}

#[tokio::test]
async fn a_new_database_in_the_old_ones_place_takes_nothing_away() {
    let site = Site::new(Db::Sqlite);
    let new = Site::new(Db::Sqlite);
    site.run("key add crm --scope messages").await;
    site.run("opt-out add 03001110001").await;
    site.run(&format!("backup {}", new.path("copy.db").display())).await;
    new.run("opt-out remove 03002220001").await;

    let said = new.run("restore copy.db").await;
    assert!(said.contains("does not continue"), "{said}");
    assert_eq!((count(&new, "api_keys").await, count(&new, "opt_outs").await), (1, 1));
}

#[tokio::test]
async fn a_restore_says_what_it_could_not_carry_over_and_carries_the_rest() {
    let site = Site::new(Db::Sqlite);
    site.run("key add crm --scope messages").await;
    site.run("backup copy.db").await;
    site.run("key revoke crm").await;
    site.run("erase 03001110001").await;
    // An erasure as the first release left it, and a table that is lost.
    let damage = "DROP TABLE erasures; UPDATE audit SET new_value = 'null' WHERE action = 'number.erase';
                  DROP TABLE opt_outs";
    site.raw().await.run(damage).await;

    let said = site.run("restore copy.db").await;
    assert!(said.contains("opt-outs cannot be read") && said.contains("+…001"), "{said}");
    assert_eq!(count(&site, "api_keys").await, 0);
}
