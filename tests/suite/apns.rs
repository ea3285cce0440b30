//! APNs through the daemon, under the faults that the other providers are put through.

use fanfare::{
    Provider::Apns,
    audience::device::{self, Registration},
    model::{Campaign, CampaignId, Counts},
};
use fanfare_sandbox::{Faults, Population, Totals};

use crate::{
    harness::{
        Db, eventually, on_both,
        rig::{Rig, all_accepted},
    },
    setup_faults::assert_held,
};

const ONLY_APNS: &[(usize, &str)] = &[(1, "apns")];
const HALVES: &[(usize, &str)] = &[(1, "fcm"), (1, "apns")];
/// A device that fails once is accepted only if no fault has cost it its retry.
const WITH_ONE_RETRY: &[(usize, &str)] = &[(7, "apns"), (1, "apns:once"), (2, "fcm")];

on_both!(
    a_mixed_list_gets_each_device_its_outcome,
    a_killed_run_finishes_with_no_duplicate,
    goaway_and_refused_streams_cost_nobody_anything,
    an_expired_jwt_is_replaced_once,
    an_outage_spends_no_retry_and_slows_no_other_provider,
    silence_swallows_little_and_nobody_is_sent_two,
    a_wrong_key_or_topic_holds_the_provider,
    the_wrong_environment_retires_no_token,
    a_token_that_was_registered_after_its_410_is_kept,
);

async fn rig(db: Db, size: usize, mix: &'static [(usize, &str)]) -> Rig {
    let rig = Rig::new(db, size, mix).await;
    rig.configure(&rig.sandbox.config_with_apns());
    rig
}

fn apns(rig: &Rig) -> Totals {
    rig.sandbox.totals(Apns)
}

fn waits_for_apns(campaign: &Campaign) -> bool {
    campaign.status.reason.as_ref().is_some_and(|reason| reason.to_string().contains("waiting for apns"))
}

async fn assert_resumes(rig: &Rig, id: CampaignId) {
    rig.run(&format!("campaign resume {id}")).await;
    assert_eq!(rig.finished(id).await, all_accepted(1000));
}

async fn a_mixed_list_gets_each_device_its_outcome(db: Db) {
    let mix = &[
        (1, "apns:malformed"),
        (1, "apns:dead"),
        (1, "apns:dead+fcm"),
        (1, "apns:always"),
        (1, "apns:not/a/token"),
        (1, "apns:once"),
        (1, "apns:busy"),
        (3, "apns+fcm+huawei"),
        (90, "apns"),
    ];
    let rig = rig(db, 2000, mix).await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { failed: 80, ..all_accepted(1920) });
    assert_eq!(rig.retired().await, 60);
    // Three in a hundred are tried again, and one is never written.
    let totals = apns(&rig);
    assert_eq!((totals.requests, totals.token_fetches), (2040, 1));
    assert!(totals.connections <= 20, "{totals:?}");
}

async fn a_killed_run_finishes_with_no_duplicate(db: Db) {
    let rig = rig(db, 2000, ONLY_APNS).await.set("APPS__DEMO__APNS__RATE", 1000);
    let (id, daemon) = rig.launch().await;
    rig.accepted(300).await;
    rig.sandbox.hold();
    rig.accepted(apns(&rig).accepted + 1).await;
    daemon.kill().await;
    rig.sandbox.release();

    let _daemon = rig.start();
    let counts = rig.finished(id).await;
    assert!(counts.unconfirmed > 0 && counts.accepted + counts.unconfirmed == 2000, "{counts:?}");
}

async fn goaway_and_refused_streams_cost_nobody_anything(db: Db) {
    let rig = rig(db, 2000, WITH_ONE_RETRY).await;
    rig.faults(Faults { go_away_every: Some(200), refuse_stream_every: Some(70), ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_accepted(2000));
    assert!(apns(&rig).refused_streams > 20 && apns(&rig).connections > 5);
}

async fn an_expired_jwt_is_replaced_once(db: Db) {
    let rig = rig(db, 2000, WITH_ONE_RETRY).await.set("APPS__DEMO__APNS__RATE", 1000);
    let (id, _daemon) = rig.launch().await;
    rig.accepted(700).await;
    rig.sandbox.revoke_tokens();
    assert_eq!(rig.finished(id).await, all_accepted(2000));
    assert_eq!(apns(&rig).token_fetches, 2);
}

async fn an_outage_spends_no_retry_and_slows_no_other_provider(db: Db) {
    let rig = rig(db, 1000, WITH_ONE_RETRY).await.set("DISPATCH__CHUNK_SIZE", 200);
    let _daemon = rig.start();
    let none = Faults::default;
    for outage in [Faults { bad_gateway: true, ..none() }, Faults { unavailable: true, ..none() }] {
        rig.sandbox.reset();
        rig.sandbox.set_faults(Apns, outage);
        let id = rig.create("--now").await;
        let waiting = rig.until(id, "FCM's part", |it| it.counts.accepted == 200 && waits_for_apns(it)).await;
        assert_eq!(waiting.counts.waiting, 800);
        eventually("a probe", async || (apns(&rig).probes > 0).then_some(())).await;
        rig.faults(none());
        assert_eq!(rig.finished(id).await, all_accepted(1000));
    }
}

async fn silence_swallows_little_and_nobody_is_sent_two(db: Db) {
    let rig = rig(db, 1000, ONLY_APNS).await.set("DISPATCH__REQUEST_TIMEOUT", "2s");
    rig.faults(Faults { black_hole: true, ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    rig.until(id, "silence", waits_for_apns).await;
    rig.faults(Faults::default());
    // A connection that is never answered keeps its limit of one stream.
    let counts = rig.finished(id).await;
    assert!((1..=20).contains(&counts.unconfirmed) && counts.failed == 0, "{counts:?}");
}

async fn a_wrong_key_or_topic_holds_the_provider(db: Db) {
    let rig = rig(db, 1000, HALVES).await;
    rig.sandbox.write_wrong_key("demo", Apns).unwrap();
    let (id, _daemon) = rig.launch().await;
    assert!(assert_held(&rig, id, Apns).await.contains("`key_file`"));

    rig.sandbox.write_keys("demo").unwrap();
    rig.sandbox.set_faults(Apns, Faults { wrong_project: true, ..Faults::default() });
    rig.run(&format!("campaign resume {id}")).await;
    assert!(assert_held(&rig, id, Apns).await.contains("`topic`"));
    rig.faults(Faults::default());
    assert_resumes(&rig, id).await;
}

async fn the_wrong_environment_retires_no_token(db: Db) {
    let rig = rig(db, 1000, HALVES).await;
    rig.sandbox.set_faults(Apns, Faults { wrong_sender: true, ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    assert!(assert_held(&rig, id, Apns).await.contains("other environment"));
    rig.faults(Faults::default());
    assert_resumes(&rig, id).await;
}

async fn a_token_that_was_registered_after_its_410_is_kept(db: Db) {
    let rig = rig(db, 2, &[(1, "apns:dead")]).await;
    // The sandbox says that a token has been dead for an hour.
    let (_, token) = rig.population.devices(0).next().unwrap();
    let again = Registration::new(Population::number(0), Apns, token);
    device::Registrar::start().register(&rig.fanfare, "demo", vec![again]).await.unwrap();
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await.failed, 2);
    let retired = rig.run("device export --retired").await;
    assert!(rig.retired().await == 1 && retired.contains(&Population::number(1).to_string()), "{retired}");
}

#[tokio::test]
async fn doctor_points_out_that_iphones_get_background_pushes() {
    let rig = rig(Db::Sqlite, 1, ONLY_APNS).await;
    let output = rig.command("doctor").env("FANFARE_APPS__DEMO__FCM__MODE", "data").output().await.unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("set `iphone_alert = true`"));
}

#[tokio::test]
async fn doctor_judges_the_key_and_reaches_no_device() {
    let rig = rig(Db::Sqlite, 1, ONLY_APNS).await;
    let report = async || String::from_utf8(rig.command("doctor").output().await.unwrap().stdout).unwrap();
    let sound = report().await;
    assert!(sound.contains("apns") && !sound.contains("`key_file`"), "{sound}");
    rig.sandbox.write_wrong_key("demo", Apns).unwrap();
    assert!(report().await.contains("InvalidProviderToken"));
    assert_eq!((apns(&rig).probes, apns(&rig).requests), (2, 0));
}
