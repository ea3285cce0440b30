//! Crashes, clean stops, and campaigns that people or the clock end.

use std::time::Duration;

use fanfare::{
    jobs::{NewJob, OnDeath, Worker},
    model::{Counts, Reason, State},
};
use rustix::process::Signal;

use crate::harness::{
    Db, Site, eventually, on_both,
    rig::{Rig, all_accepted},
};

const BOTH: &[(usize, &str)] = &[(7, "fcm"), (2, "huawei"), (1, "fcm+huawei")];

on_both!(
    a_killed_run_finishes_by_itself_with_no_duplicate,
    a_clean_stop_leaves_nobody_unconfirmed,
    pause_and_resume_repeat_and_skip_nobody,
    a_cancelled_campaign_can_be_retried_and_sent_to_the_rest,
    two_daemons_send_nobody_two,
    a_campaign_that_cannot_be_started_stops_no_other,
    a_lease_that_its_own_worker_dropped_is_taken_over_at_once,
    a_campaign_that_is_nine_hours_late_expires,
    a_campaign_stops_at_its_own_expiry,
    pausing_everything_survives_a_restart_and_holds_what_falls_due,
    an_urgent_campaign_goes_first,
    a_frozen_workers_late_answers_replace_unconfirmed,
);

async fn a_killed_run_finishes_by_itself_with_no_duplicate(db: Db) {
    let rig = Rig::new(db, 8000, &[(1, "fcm")]).await.rate(2000);
    let (id, daemon) = rig.launch().await;
    rig.accepted(1000).await;
    rig.sandbox.hold();
    rig.accepted(rig.fcm().accepted + 1).await;
    daemon.kill().await;
    rig.sandbox.release();

    let _daemon = rig.start();
    let counts = rig.finished(id).await;
    assert!(counts.unconfirmed > 0 && counts.accepted + counts.unconfirmed == 8000, "{counts:?}");

    let retried = rig.json(&format!("campaign retry {id} --unconfirmed")).await;
    assert_eq!(retried["may_get_it_twice"], counts.unconfirmed);
    assert_eq!(rig.reaches(id, State::Done).await.counts, all_accepted(8000));
    assert!((1..=counts.unconfirmed).contains(&(rig.fcm().accepted_twice as i64)));
}

async fn a_clean_stop_leaves_nobody_unconfirmed(db: Db) {
    let rig = Rig::new(db, 8000, BOTH).await.rate(2000);
    let id = rig.create("--now").await;
    for signal in [Signal::TERM, Signal::INT] {
        let daemon = rig.start();
        rig.accepted(rig.fcm().accepted + rig.huawei().accepted + 500).await;
        assert!(daemon.end(signal).await.success());
        let counts = rig.audit(id).await.counts;
        assert!(counts.waiting > 0 && counts.unconfirmed == 0, "{counts:?}");
    }
    let _daemon = rig.start();
    assert_eq!(rig.finished(id).await, all_accepted(8000));
}

async fn pause_and_resume_repeat_and_skip_nobody(db: Db) {
    let rig = Rig::new(db, 4000, BOTH).await;
    let id = rig.create("--now --rate 200").await;
    let _daemon = rig.start();
    rig.accepted(50).await;
    rig.run(&format!("campaign pause {id}")).await;
    let paused = rig.reaches(id, State::Paused).await;
    assert!(paused.status.reason.unwrap().to_string().starts_with("paused by system:"));
    assert!(rig.audit(id).await.counts.waiting > 0);

    rig.run(&format!("campaign rate {id} 0")).await;
    assert_eq!(rig.campaign(id).await.counts, paused.counts);
    rig.run(&format!("campaign resume {id}")).await;
    assert_eq!(rig.finished(id).await, all_accepted(4000));
    assert!(rig.refuse(&format!("campaign pause {id}")).await.contains("is done"));
}

async fn a_cancelled_campaign_can_be_retried_and_sent_to_the_rest(db: Db) {
    let rig = Rig::new(db, 2000, &[(8, "fcm"), (1, "fcm:apnskey"), (1, "fcm:dead")])
        .await
        .set("DISPATCH__CHUNK_SIZE", 300);
    let id = rig.create("--now --rate 50").await;
    let _daemon = rig.start();
    rig.accepted(20).await;
    rig.run(&format!("campaign cancel {id}")).await;
    let counts = rig.reaches(id, State::Cancelled).await.counts;
    let sent = rig.fcm().requests as i64;
    assert_eq!(rig.json(&format!("campaign show {id}")).await["never_sent"], 2000 - sent);

    // Only the failed whose token is still good go again, and the unsent stay so.
    let retried = rig.json(&format!("campaign retry {id}")).await["retried"].as_i64().unwrap();
    assert_eq!(retried, counts.failed - rig.retired().await as i64);
    assert_eq!(rig.reaches(id, State::Cancelled).await.counts, counts);
    assert_eq!(rig.fcm().requests as i64, sent + retried);

    rig.run(&format!("campaign rate {id} 0")).await;
    assert_eq!(rig.json(&format!("campaign retry {id} --unsent")).await["retried"], 2000 - sent);
    assert_eq!(rig.finished(id).await, Counts { accepted: 1600, failed: 400, ..Counts::default() });
    assert_eq!(rig.fcm().requests as i64, 2000 + retried);
}

async fn two_daemons_send_nobody_two(db: Db) {
    let rig = Rig::new(db, 8000, BOTH).await.set("DISPATCH__CHUNK_SIZE", 500).rate(3000);
    let _daemons = [rig.start(), rig.start()];
    eventually("both daemons", async || (rig.log().matches("ready").count() == 2).then_some(())).await;
    assert_eq!(rig.finished(rig.create("--now").await).await, all_accepted(8000));
    assert_eq!(rig.fcm().token_fetches, 2, "both took part");
}

async fn a_campaign_that_cannot_be_started_stops_no_other(db: Db) {
    let rig = Rig::new(db, 100, BOTH).await;
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(rig.create("--now").await);
    }
    let refuse = match db {
        Db::Sqlite => {
            "CREATE TRIGGER t BEFORE UPDATE ON campaigns WHEN old.id <> 2 BEGIN SELECT RAISE(FAIL, 'no'); END"
        }
        Db::Postgres => "ALTER TABLE campaigns ADD CHECK (id = 2 OR state = 'scheduled')",
    };
    rig.raw().await.run(refuse).await;
    let _daemon = rig.start();
    assert_eq!(rig.finished(ids[1]).await, all_accepted(100));
    assert!(rig.log().contains("cannot poll for campaigns: campaign"));
}

/// A sender that panics drops its lease in this way.
async fn a_lease_that_its_own_worker_dropped_is_taken_over_at_once(db: Db) {
    let site = Site::new(db);
    let store = site.open().await.store;
    let worker = Worker::join(&store).await.unwrap();
    let mut tx = store.begin().await.unwrap();
    let job =
        tx.add_job(&NewJob::new("q", "k", "test", OnDeath::Managed), "null", store.now()).await.unwrap();
    let lease = worker.lease(&mut tx, job).await.unwrap();
    tx.commit().await.unwrap();
    let leased = store.leased_jobs().await.unwrap();
    assert!(worker.orphans(&leased).await.unwrap().is_empty());
    drop(lease);
    assert_eq!(worker.orphans(&leased).await.unwrap().len(), 1);
}

async fn a_campaign_that_is_nine_hours_late_expires(db: Db) {
    let rig = Rig::new(db, 100, BOTH).await;
    let id = rig.create("--now").await;
    rig.pass(Duration::from_hours(9));
    rig.work_once().await;
    let expired = rig.json(&format!("campaign show {id}")).await;
    assert!(expired["state"] == "expired" && expired["never_sent"] == 100, "{expired}");
    assert_eq!(rig.fcm().requests + rig.huawei().requests, 0);

    rig.run(&format!("campaign retry {id} --unsent")).await;
    let _daemon = rig.start();
    assert_eq!(rig.finished(id).await, all_accepted(100));
}

async fn a_campaign_stops_at_its_own_expiry(db: Db) {
    let rig = Rig::new(db, 2000, &[(1, "fcm")]).await;
    let hour = Duration::from_hours(1);
    let id = rig.create(&format!("--now --rate 20 --expires {}", rig.fanfare.store.now() + hour)).await;
    rig.beside_a_daemon(async {
        rig.accepted(5).await;
        rig.pass(hour);
        assert_eq!(rig.reaches(id, State::Expired).await.status.reason, Some(Reason::ReachedExpiry));
    })
    .await;
    assert!(rig.audit(id).await.counts.waiting > 0);
}

async fn pausing_everything_survives_a_restart_and_holds_what_falls_due(db: Db) {
    let rig = Rig::new(db, 300, &[(1, "fcm")]).await;
    let running = rig.create("--now --rate 20").await;
    let daemon = rig.start();
    rig.accepted(5).await;
    rig.run("campaign pause --all").await;
    rig.reaches(running, State::Paused).await;
    daemon.kill().await;

    let (due, _daemon) = rig.launch().await;
    assert_eq!(rig.reaches(due, State::Paused).await.counts.waiting, 300);
    assert_eq!(rig.json(&format!("campaign resume {due}")).await["state"], "paused");
    rig.run(&format!("campaign pause {running}")).await;
    rig.sandbox.reset();
    rig.run("campaign resume --all").await;
    assert_eq!(rig.finished(due).await, all_accepted(300));
    assert_eq!(rig.campaign(running).await.status.state, State::Paused, "its own pause stands");
}

async fn an_urgent_campaign_goes_first(db: Db) {
    let rig = Rig::new(db, 2000, &[(1, "fcm")]).await.rate(500);
    let urgent = rig.create("--type urgent").await;
    let (big, _daemon) = rig.launch().await;
    rig.accepted(1).await;
    rig.run(&format!("campaign schedule {urgent} --now")).await;
    rig.reaches(big, State::Done).await;

    let urgent = urgent.to_string();
    let label =
        |entry: &fanfare_sandbox::Entry| entry.body["message"]["fcm_options"]["analytics_label"].clone();
    let is_urgent: Vec<_> = rig.sandbox.tally().log.iter().map(|entry| label(entry) == urgent).collect();
    let first = is_urgent.iter().position(|&is| is).unwrap();
    let last = is_urgent.iter().rposition(|&is| is).unwrap();
    assert!(last - first < 2050 && last < 3999, "it was sent from {first} to {last}");
}

async fn a_frozen_workers_late_answers_replace_unconfirmed(db: Db) {
    let rig = Rig::new(db, 50, &[(1, "fcm")]).await.set("DISPATCH__REQUEST_TIMEOUT", "60s");
    rig.sandbox.hold();
    let (id, frozen) = rig.launch().await;
    rig.accepted(50).await;
    // With the lock in hand, it cannot be frozen in the middle of a transaction.
    let mut raw = rig.raw().await;
    raw.run("BEGIN; UPDATE jobs SET attempt = attempt").await;
    frozen.signal(Signal::STOP);
    raw.run("COMMIT").await;

    rig.pass(Duration::from_secs(30));
    rig.work_once().await;
    assert_eq!(rig.reaches(id, State::Done).await.counts.unconfirmed, 50);
    rig.sandbox.release();
    frozen.signal(Signal::CONT);
    rig.until(id, "the late answers", |campaign| campaign.counts.unconfirmed == 0).await;
    assert_eq!(rig.audit(id).await.counts, all_accepted(50));
}
