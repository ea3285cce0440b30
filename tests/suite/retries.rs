//! A retry changes an outcome only by sending, and needs nobody to see it through.

use fanfare::model::{CampaignId, Counts, State};
use fanfare_sandbox::{Faults, Population};

use crate::harness::{
    Db, eventually, on_both,
    rig::{Rig, all_accepted},
};

on_both!(
    a_cancelled_retry_leaves_the_rest_and_the_campaign_as_they_were,
    a_failed_retry_leaves_the_unconfirmed_unconfirmed,
    a_retry_of_the_unconfirmed_is_held_by_too_many_refusals,
    a_retry_of_nobody_is_refused_and_changes_nothing,
    a_retry_is_finished_through_kills,
    erasing_the_last_first_attempt_of_a_batch_strands_no_retry,
);

/// A campaign that is done, with everybody unconfirmed, and a sandbox that has forgotten them.
async fn all_unconfirmed(db: Db) -> (Rig, CampaignId) {
    let rig = Rig::new(db, 200, &[(1, "fcm")]).await;
    rig.sandbox.hold();
    let (id, daemon) = rig.launch().await;
    rig.accepted(200).await;
    daemon.kill().await;
    rig.sandbox.release();
    rig.run("worker --once").await;
    assert_eq!(rig.finished(id).await.unconfirmed, 200);
    rig.sandbox.reset();
    (rig, id)
}

async fn a_cancelled_retry_leaves_the_rest_and_the_campaign_as_they_were(db: Db) {
    let (rig, id) = all_unconfirmed(db).await;
    rig.run(&format!("campaign rate {id} 10")).await;
    assert_eq!(rig.json(&format!("campaign retry {id} --unconfirmed")).await["may_get_it_twice"], 200);
    let _daemon = rig.start();
    rig.accepted(3).await;
    // Those that are turned away go back to be sent later, which must not make them `waiting` either.
    rig.faults(Faults { bad_gateway: true, ..Faults::default() });
    eventually("the outage", async || rig.log().contains("lane stopped").then_some(())).await;

    let cancelled = rig.json(&format!("campaign cancel {id}")).await;
    assert!(cancelled["state"] == "done" && cancelled["never_sent"].is_null(), "{cancelled}");
    let counts = rig.finished(id).await;
    assert_eq!(counts, Counts { unconfirmed: 200 - counts.accepted, ..all_accepted(counts.accepted) });
    assert!(rig.refuse(&format!("campaign retry {id} --unsent")).await.contains("is done"));
    assert!(rig.refuse(&format!("campaign retry {id}")).await.contains("nobody failed"));

    rig.faults(Faults::default());
    rig.run(&format!("campaign rate {id} 0")).await;
    assert_eq!(rig.json(&format!("campaign retry {id} --unconfirmed")).await["retried"], counts.unconfirmed);
    assert_eq!(rig.finished(id).await, all_accepted(200));
}

async fn a_failed_retry_leaves_the_unconfirmed_unconfirmed(db: Db) {
    let (rig, id) = all_unconfirmed(db).await;
    rig.run("opt-out import numbers.csv").await;
    rig.run(&format!("campaign retry {id} --unconfirmed")).await;
    rig.run("worker --once").await;
    assert_eq!((rig.finished(id).await.unconfirmed, rig.fcm().requests), (200, 0));
}

async fn a_retry_of_the_unconfirmed_is_held_by_too_many_refusals(db: Db) {
    let (rig, id) = all_unconfirmed(db).await;
    rig.run(&format!("campaign rate {id} 100")).await;
    rig.run(&format!("campaign retry {id} --unconfirmed")).await;
    let _daemon = rig.start();
    rig.accepted(1).await;
    rig.faults(Faults { tokens_refused: true, ..Faults::default() });
    rig.reaches(id, State::Paused).await;
    rig.faults(Faults::default());
    rig.run(&format!("campaign resume {id}")).await;
    assert_eq!((rig.finished(id).await, rig.retired().await), (all_accepted(200), 0));
}

async fn a_retry_of_nobody_is_refused_and_changes_nothing(db: Db) {
    let rig = Rig::new(db, 20, &[(3, "fcm"), (1, "fcm:dead")]).await;
    let (id, _daemon) = rig.launch().await;
    rig.finished(id).await;
    let before = rig.json(&format!("campaign show {id}")).await;
    let refusal = rig.refuse(&format!("campaign retry {id} --unconfirmed")).await;
    assert!(refusal.contains("nobody to retry") && refusal.contains("the 5 whom"), "{refusal}");
    let after = rig.json(&format!("campaign show {id}")).await;
    assert!(["state", "revision", "ended_at", "counts"].iter().all(|field| before[field] == after[field]));
}

async fn a_retry_is_finished_through_kills(db: Db) {
    let rig = Rig::new(db, 6000, &[(1, "fcm"), (5, "fcm:apnskey")]).await;
    let id = rig.create("--now").await;
    rig.run("worker --once").await;
    assert_eq!(rig.json(&format!("campaign retry {id}")).await["retried"], 5000);

    // Once while it is being queued, and once while it is being sent.
    let daemon = rig.start();
    rig.until(id, "the first page", |it| it.status.resend.from != Some(fanfare::Msisdn(0))).await;
    daemon.kill().await;
    let daemon = rig.start();
    eventually("some resends", async || (rig.fcm().requests > 6500).then_some(())).await;
    daemon.kill().await;

    rig.run("worker --once").await;
    let counts = rig.finished(id).await;
    let export = rig.run(&format!("campaign export {id}")).await;
    assert_eq!(export.matches(",failed,fcm,2,").count() as i64 + counts.unconfirmed, 5000);
    let tally = rig.sandbox.tally();
    let mut devices = (0..6000).flat_map(|index| rig.population.devices(index));
    assert!(devices.all(|(provider, token)| tally.token(provider, &token).requests <= 2));
}

async fn erasing_the_last_first_attempt_of_a_batch_strands_no_retry(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm:bounce"), (1, "fcm:once")]).await.set("DISPATCH__RETRY_DELAY", "3s");
    let (id, _daemon) = rig.launch().await;
    let mut raw = rig.raw().await;
    let put_back =
        "SELECT COUNT(*) FROM batches JOIN jobs ON id = job_id WHERE is_delayed AND worker IS NULL";
    eventually("the first pass", async || (raw.number(put_back).await == 1).then_some(())).await;
    rig.run(&format!("erase {}", Population::number(0))).await;
    assert_eq!(rig.reaches(id, State::Done).await.counts, all_accepted(1));
}
