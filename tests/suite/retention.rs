//! Removing what is old, and removing one person.

use std::time::Duration;

use fanfare::{
    Msisdn, Provider, campaign,
    message::{Intake, NewMessage},
    model::{CampaignId, Scope, State},
};
use fanfare_sandbox::Population;
use serde_json::json;

use crate::{
    harness::{Db, on_both, rig::Rig},
    messages::code,
};

on_both!(
    retention_removes_old_rows_and_keeps_the_totals,
    retention_removes_the_old_single_messages_alone,
    erasing_a_person_leaves_nothing_of_them_and_counts_that_add_up,
    somebody_who_is_erased_in_mid_run_is_not_sent_to,
    erasing_needs_no_worker_to_be_alive,
);

const MONTH: Duration = Duration::from_hours(31 * 24);

async fn rows(rig: &Rig, from: &str) -> i64 {
    rig.raw().await.number(&format!("SELECT COUNT(*) FROM {from}")).await
}

/// Gives the list another column, and rejected rows.
fn embellish(rig: &Rig, rejected: &str) {
    let rows = (0..rig.population.size).map(|index| format!("{},Name {index}\n", Population::number(index)));
    rig.write("numbers.csv", format!("msisdn,name\n{}{rejected}", rows.collect::<String>()));
}

async fn retention_removes_old_rows_and_keeps_the_totals(db: Db) {
    let rig = Rig::new(db, 1500, &[(8, "fcm"), (1, "fcm:dead"), (1, "")]).await;
    embellish(&rig, "0300-12,Cut short\n");
    let (old, daemon) = rig.launch().await;
    rig.finished(old).await;
    let cancelled = rig.create("--now --rate 5").await;
    rig.until(cancelled, "a send", |campaign| campaign.counts.accepted > 0).await;
    rig.run(&format!("campaign cancel {cancelled}")).await;
    rig.reaches(cancelled, State::Cancelled).await;
    daemon.kill().await;
    let draft = campaign::copy(&rig.fanfare, old, None).await.unwrap().campaign.id;
    rig.pass(MONTH);
    let before = campaign::show(&rig.fanfare, old).await.unwrap();

    rig.work_once().await;
    assert_eq!(rig.campaign(old).await.pruned_at, None, "it is off until it is set");

    rig.configure(&format!("{}\n[retention]\ndays = 30", rig.sandbox.config()));
    rig.work_once().await;
    for (from, left) in [("deliveries", 0), ("batch_entries", 0), ("jobs", 1), ("recipients", 1500)] {
        assert_eq!(rows(&rig, from).await, left, "{from}");
    }
    let after = campaign::show(&rig.fanfare, old).await.unwrap();
    assert_eq!((after.campaign.counts, after.outcomes), (before.campaign.counts, before.outcomes));
    for command in [format!("export {old}"), format!("retry {old}"), format!("retry {cancelled} --unsent")] {
        assert!(rig.refuse(&format!("campaign {command}")).await.contains("retention removed"), "{command}");
    }

    // The list was kept for the draft that shares it.
    rig.run(&format!("campaign cancel {draft}")).await;
    rig.pass(MONTH);
    rig.work_once().await;
    assert_eq!(rows(&rig, "recipients").await + rows(&rig, "rejected_rows").await, 0);
    assert_eq!(rig.json(&format!("campaign show {old}")).await["import"]["rejected"], 1);
    assert!(rig.refuse(&format!("campaign export {old} --rejected")).await.contains("retention removed"));
    assert!(campaign::copy(&rig.fanfare, old, None).await.unwrap_err().to_string().contains("retention"));
}

async fn retention_removes_the_old_single_messages_alone(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    let server = rig.serve().await;
    let message =
        |id: usize| json!({"id": id.to_string(), "to": Population::number(1), "title": "A", "body": "B"});
    server.key(Scope::Messages).await.send("POST /messages", (0..900).map(message).collect()).await;
    server.daemon.kill().await;
    rig.pass(MONTH);
    let young: Vec<_> = (900..1000).map(|id| NewMessage { id: id.to_string(), ..code(1) }).collect();
    Intake::start(&rig.fanfare).submit(&rig.fanfare, young).await.unwrap();

    rig.configure(&format!("{}\n[retention]\ndays = 30", rig.sandbox.config()));
    rig.work_once().await;
    assert_eq!((rows(&rig, "messages").await, rows(&rig, "messages WHERE id > 900").await), (100, 100));
}

/// Checks that nothing has the number, and that the campaign's export agrees with its counts.
async fn assert_erased(rig: &Rig, id: CampaignId, number: Msisdn) {
    for table in ["devices", "token_index", "recipients", "deliveries"] {
        assert_eq!(rows(rig, &format!("{table} WHERE msisdn = {}", number.0)).await, 0, "{table}");
    }
    let (campaign, export) = (rig.campaign(id).await, rig.run(&format!("campaign export {id}")).await);
    assert_eq!(campaign.total, rig.population.size as i64 - 1);
    for (state, count) in campaign.counts.by_state() {
        let in_state = export.lines().filter(|row| row.split(',').nth(1) == Some(state.as_ref()));
        assert_eq!(in_state.count() as i64, count, "{state}");
    }
}

async fn erasing_a_person_leaves_nothing_of_them_and_counts_that_add_up(db: Db) {
    let rig = Rig::new(db, 20, &[(1, "fcm+huawei")]).await;
    let number = Population::number(7);
    embellish(&rig, "Ali 0300 000 0077 or 0321 7654321,Ali\n0300-12,Cut short\n");
    let done = rig.create("--now").await;
    rig.run("worker --once").await;
    let draft = campaign::copy(&rig.fanfare, done, None).await.unwrap().campaign.id;

    rig.run(&format!("opt-out add {number}")).await;

    let erased = rig.json("erase 03000000077").await;
    let mut counts = erased.as_object().unwrap().clone();
    counts.retain(|_, count| count.as_u64() > Some(0));
    let expected = serde_json::json!({"devices": 2, "lists": 1, "campaigns": 2, "rejected_rows": 1});
    assert_eq!((counts.into(), &erased["messages"]), (expected, &0.into()));
    let left = erased["left"].to_string();
    assert!(left.contains("opt-out") && left.contains("VACUUM FULL") == (db == Db::Postgres), "{left}");
    let later = campaign::copy(&rig.fanfare, done, None).await.unwrap().campaign.id;
    for id in [done, draft, later] {
        assert_erased(&rig, id, number).await;
    }
    let outcomes = campaign::show(&rig.fanfare, done).await.unwrap().outcomes;
    assert_eq!(outcomes.iter().map(|tally| tally.deliveries).sum::<i64>(), 38);
    let rejected = rig.run(&format!("campaign export {done} --rejected")).await;
    assert!(!rejected.contains("0077") && rejected.contains("0300-12"), "{rejected}");
    assert_eq!(rows(&rig, "audit WHERE subject || old_value || new_value LIKE '%3000000077%'").await, 0);

    assert_eq!(rows(&rig, "opt_outs").await, 1);

    assert_eq!(rig.json("erase 03000000077").await["lists"], 0);
    assert!(rig.refuse("erase 0300").await.contains("too short"));
}

/// Erases the last number of a batch that is being sent slowly.
async fn erase_from_a_leased_batch(db: Db, is_worker_dead: bool) {
    let rig = Rig::new(db, 1000, &[(1, "fcm")]).await;
    let number = Population::number(999);
    let id = rig.create("--now --rate 5").await;
    let daemon = rig.start();
    rig.accepted(2).await;
    let survivor = if is_worker_dead {
        daemon.kill().await;
        None
    } else {
        Some(daemon)
    };
    rig.run(&format!("erase {number}")).await;
    assert_eq!(rig.campaign(id).await.status.state, State::Running);

    rig.run(&format!("campaign rate {id} 0")).await;
    let _daemon = survivor.unwrap_or_else(|| rig.start());
    let counts = rig.reaches(id, State::Done).await.counts;
    assert_eq!((counts.accepted + counts.unconfirmed, rig.fcm().accepted_twice), (999, 0));
    assert_erased(&rig, id, number).await;
    let (_, token) = rig.population.devices(999).next().unwrap();
    assert_eq!(rig.sandbox.tally().token(Provider::Fcm, &token).requests, 0);
}

async fn somebody_who_is_erased_in_mid_run_is_not_sent_to(db: Db) {
    erase_from_a_leased_batch(db, false).await;
}

async fn erasing_needs_no_worker_to_be_alive(db: Db) {
    erase_from_a_leased_batch(db, true).await;
}

/// An erasure locks the list and then waits for the campaign, so the reverse would be a deadlock.
#[tokio::test]
async fn recording_does_not_wait_for_a_locked_list() {
    let rig = Rig::new(Db::Postgres, 100, &[(1, "fcm")]).await;
    let id = rig.create("--now").await;
    let mut erasure = rig.fanfare.store.begin().await.unwrap();
    erasure.list(rig.campaign(id).await.list_id).await.unwrap();

    let _daemon = rig.start();
    let keep_alive = async {
        loop {
            erasure.device_clock().await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        counts = rig.finished(id) => assert_eq!(counts.accepted, 100),
        () = keep_alive => {}
    }
    erasure.commit().await.unwrap();
}
