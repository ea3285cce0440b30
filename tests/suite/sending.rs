//! A campaign's way from the file to the providers, when nothing goes wrong.

use std::time::Duration;

use fanfare::{
    Provider, Time,
    model::{CampaignId, Counts, Stage, State},
};
use fanfare_sandbox::{Faults, Population};
use serde_json::json;

use crate::harness::{
    Db, eventually, on_both,
    rig::{Rig, all_accepted},
};

on_both!(
    a_mixed_list_gives_the_counts_that_the_tally_implies,
    a_scheduled_campaign_never_starts_early,
    two_chunks_overlap_and_never_three,
    no_retry_precedes_the_last_first_attempt,
    apps_keep_their_own_tokens_and_keys,
    an_unconfigured_provider_holds_nothing_up,
    a_token_that_changes_number_in_mid_run_is_sent_to_once,
    a_test_send_touches_nothing,
    an_edit_reaches_only_those_still_waiting,
);

async fn a_mixed_list_gives_the_counts_that_the_tally_implies(db: Db) {
    let mix = &[
        (10, "fcm"),
        (5, "huawei"),
        (2, "fcm+huawei"),
        (1, "fcm:once"),
        (1, "fcm:busy"),
        (1, "fcm:once+huawei"),
        (1, "fcm:dead+huawei"),
        (1, "fcm:dead"),
        (1, "huawei:dead"),
        (1, "fcm:malformed"),
        (1, "fcm:always"),
        (1, "fcm:apnskey"),
        (1, "fcm:mismatch+fcm:always"),
        (3, ""),
    ];
    let rig = Rig::new(db, 3000, mix).await.set("DISPATCH__CHUNK_SIZE", 700);
    let (id, _daemon) = rig.launch().await;
    assert_eq!(
        rig.finished(id).await,
        Counts { accepted: 2100, failed: 600, no_device: 300, ..Counts::default() }
    );

    let tally = rig.sandbox.tally();
    for (provider, token) in (0..3000).flat_map(|index| rig.population.devices(index)) {
        let is_passing = ["once", "busy", "always"].iter().any(|prefix| token.starts_with(prefix));
        assert_eq!(tally.token(provider, &token).requests, if is_passing { 2 } else { 1 }, "{token}");
    }
    assert_eq!((rig.fcm().token_fetches, rig.huawei().token_fetches), (1, 1));
    assert_eq!(rig.retired().await, 400);
    assert!(!rig.log().contains("9230") && !rig.log().contains("xxxx"), "the log holds a number or a token");

    let export = rig.run(&format!("campaign export {id}")).await;
    let row = |index: usize| export.lines().nth(index + 1).unwrap().split(',').collect::<Vec<_>>();
    assert_eq!(row(17)[1..4], ["accepted", "fcm", "2"]);
    assert_eq!(row(10)[1..4], ["accepted", "huawei", "1"]);
    assert!(!row(10)[6].is_empty(), "Huawei's request id is kept");
    assert!(row(21)[4].contains("UNREGISTERED"));
}

async fn a_scheduled_campaign_never_starts_early(db: Db) {
    let rig = Rig::new(db, 10, &[(1, "fcm")]).await;
    let id = rig.create("").await;
    let _daemon = rig.start();
    assert_eq!(rig.campaign(id).await.status.state, State::Draft);
    let due = rig.fanfare.store.now() + Duration::from_secs(3);
    assert_eq!(rig.json(&format!("campaign schedule {id} --at {due}")).await["state"], "scheduled");
    assert_eq!(rig.finished(id).await, all_accepted(10));
    assert!(Time::from(rig.fcm().first_request_at.unwrap()) >= due);
}

async fn two_chunks_overlap_and_never_three(db: Db) {
    let rig = Rig::new(db, 600, &[(1, "fcm")]).await.set("DISPATCH__CHUNK_SIZE", 100).rate(300);
    let (id, _daemon) = rig.launch().await;
    let mut raw = rig.raw().await;
    let mut most = 0;
    eventually("the end", async || {
        let sending =
            "SELECT COUNT(*) FROM batches JOIN jobs ON id = job_id WHERE worker IS NOT NULL AND claimed < 100";
        most = most.max(raw.number(sending).await);
        rig.campaign(id).await.status.state.has_ended().then_some(())
    })
    .await;
    assert_eq!(most, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chunk_does_not_wait_for_the_answers_to_the_last() {
    let rig = Rig::new(Db::Sqlite, 600, &[(1, "fcm")]).await.set("DISPATCH__CHUNK_SIZE", 100);
    rig.sandbox.hold();
    let (id, _daemon) = rig.launch().await;
    rig.accepted(600).await;
    assert_eq!(rig.campaign(id).await.counts.waiting, 600);
    rig.sandbox.release();
    assert_eq!(rig.finished(id).await, all_accepted(600));
}

async fn no_retry_precedes_the_last_first_attempt(db: Db) {
    let rig = Rig::new(db, 1500, &[(1, "fcm:once"), (7, "fcm"), (2, "huawei")]).await;
    let rig = rig.set("DISPATCH__CHUNK_SIZE", 100).set("DISPATCH__RETRY_DELAY", "0s");
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_accepted(1500));

    let mut seen = std::collections::HashSet::new();
    let sends = rig.sandbox.tally().log.into_iter().filter(|entry| !entry.probe);
    let is_retry: Vec<_> = sends.flat_map(|entry| entry.tokens).map(|token| !seen.insert(token)).collect();
    assert_eq!(is_retry.len(), 1650);
    assert!(is_retry.is_sorted());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delay_shows_under_its_stage() {
    // Only PostgreSQL can be made to stall on one table.
    let delays = [
        (Stage::Read, "recipients"),
        (Stage::LookUp, "devices"),
        (Stage::Record, "deliveries"),
        (Stage::Provider, ""),
        (Stage::WaitForRate, ""),
    ];
    for (stage, table) in delays {
        let rig = Rig::new(Db::Postgres, 4, &[(1, "fcm")]).await.rate(if stage == Stage::WaitForRate {
            1
        } else {
            8000
        });
        rig.faults(Faults {
            latency: Some(Duration::from_secs(if stage == Stage::Provider { 2 } else { 0 })),
            ..Faults::default()
        });
        let id = rig.create("").await;
        let mut raw = rig.raw().await;
        let _daemon = rig.start();
        // A daemon reads these tables once as it starts, in search of something to clean up.
        eventually("the daemon", async || rig.log().contains("ready").then_some(())).await;
        if !table.is_empty() {
            raw.run(&format!("BEGIN; LOCK TABLE {table}")).await;
        }
        rig.run(&format!("campaign schedule {id} --now")).await;
        if !table.is_empty() {
            let blocked =
                format!("SELECT COUNT(*) FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass");
            eventually("a blocked query", async || (raw.number(&blocked).await > 0).then_some(())).await;
            raw.run("SELECT pg_sleep(2); COMMIT").await;
        }
        let stages = rig.reaches(id, State::Done).await.stages;
        let (slowest, seconds) = stages.seconds().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        assert!(slowest == stage && seconds >= 1.0, "{stage}: {stages:?}");
    }
}

async fn apps_keep_their_own_tokens_and_keys(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm"), (1, "huawei")]).await;
    let bank = rig.sandbox.app_config("bank");
    rig.configure(&format!("{}\n[apps.bank.fcm]\n{}", rig.sandbox.config(), bank.fcm));
    rig.write(
        "bank.csv",
        format!("msisdn,provider,token\n{},fcm,phone-of-a-saver@bank\n", Population::number(1)),
    );
    assert!(rig.refuse("device import bank.csv").await.contains("--app"));
    rig.run("device import bank.csv --app bank").await;

    let id = rig.create("--now --app bank").await;
    let _daemon = rig.start();
    assert_eq!(
        rig.reaches(id, State::Done).await.counts,
        Counts { accepted: 1, no_device: 1, ..Counts::default() }
    );
    assert_eq!(rig.sandbox.tally().app_token("bank", Provider::Fcm, "phone-of-a-saver@bank").accepted, 1);
    assert_eq!(rig.finished(rig.create("--now --app demo").await).await, all_accepted(2));
    assert_eq!((rig.fcm().requests, rig.fcm().foreign), (2, 0));
}

async fn an_unconfigured_provider_holds_nothing_up(db: Db) {
    let rig = Rig::new(db, 30, &[(1, "fcm"), (1, "huawei"), (1, "fcm+huawei")]).await;
    rig.configure(rig.sandbox.config().split("[apps.demo.huawei]").next().unwrap());
    let created = rig.run("campaign create --file numbers.csv --title Hello --body World --now").await;
    assert!(created.contains("no huawei settings"), "{created}");
    let _daemon = rig.start();
    assert_eq!(
        rig.finished(CampaignId(1)).await,
        Counts { accepted: 20, no_device: 10, ..Counts::default() }
    );
}

async fn a_token_that_changes_number_in_mid_run_is_sent_to_once(db: Db) {
    let rig = Rig::new(db, 400, &[(1, "fcm")]).await.set("DISPATCH__CHUNK_SIZE", 100);
    let id = rig.create("--now --rate 20").await;
    let _daemon = rig.start();
    rig.accepted(1).await;
    rig.run(&format!("campaign pause {id}")).await;
    rig.reaches(id, State::Paused).await;

    // One was sent and moves ahead of the walk; the other is in a batch and has not been sent.
    let moved = [0, 199].map(|index| rig.population.devices(index).next().unwrap().1);
    let number = Population::number(399);
    let rows = moved.clone().map(|token| format!("{number},fcm,{token},{}\n", rig.fanfare.store.now()));
    rig.write("moved.csv", format!("msisdn,provider,token,updated_at\n{}", rows.concat()));
    for command in
        ["device import moved.csv".into(), format!("campaign rate {id} 0"), format!("campaign resume {id}")]
    {
        rig.run(&command).await;
    }
    assert_eq!(rig.finished(id).await, Counts { accepted: 399, no_device: 1, ..Counts::default() });
    assert_eq!(moved.map(|token| rig.sandbox.tally().token(Provider::Fcm, &token).requests), [1, 0]);
}

async fn a_test_send_touches_nothing(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm+huawei")]).await;
    let id = rig.create("--link https://example.com/offer --data offer=5").await;
    let answers = rig.json(&format!("campaign test {id} --to {}", Population::number(0))).await;
    assert_eq!((&answers[0]["status"], &answers[1]["accepted"]), (&json!(200), &json!(true)));
    assert!(answers[1]["body"].as_str().unwrap().contains("80000000"));
    rig.refuse(&format!("campaign test {id} --token dead-1 --provider fcm")).await;
    assert_eq!(rig.campaign(id).await.counts.waiting, 2);

    let test = rig.sandbox.tally().log.remove(0).body;
    rig.sandbox.reset();
    rig.run(&format!("campaign schedule {id} --now")).await;
    rig.run("worker --once").await;
    assert_eq!(rig.finished(id).await, all_accepted(2));

    let mut real =
        rig.sandbox.tally().log.into_iter().find(|entry| entry.provider == Provider::Fcm).unwrap().body;
    for differs in ["/message/android/notification/tag", "/message/data/campaign_id"] {
        assert_ne!(test.pointer(differs).unwrap(), real.pointer(differs).unwrap());
    }
    let mut shown = rig.json(&format!("campaign show {id} --payload")).await["fcm"].take();
    for body in [&mut real, &mut shown] {
        body["message"]["token"].take();
        body["message"]["apns"]["headers"]["apns-expiration"].take();
    }
    assert_eq!(real, shown);
    assert_eq!(real["message"]["fcm_options"]["analytics_label"], id.to_string());
    assert_eq!(real["message"]["android"]["ttl"], "86400s");
}

async fn an_edit_reaches_only_those_still_waiting(db: Db) {
    let rig = Rig::new(db, 500, &[(1, "fcm")]).await;
    let id = rig.create("--now --rate 20").await;
    let _daemon = rig.start();
    rig.accepted(5).await;
    rig.run(&format!("campaign edit {id} --title Mended")).await;
    rig.run(&format!("campaign rate {id} 0")).await;
    assert_eq!(rig.finished(id).await, all_accepted(500));

    let log = rig.sandbox.tally().log;
    let mended =
        log.iter().filter(|entry| entry.body["message"]["notification"]["title"] == "Mended").count();
    let second_version =
        rig.run(&format!("campaign export {id}")).await.lines().filter(|row| row.ends_with(",2")).count();
    assert!(mended == second_version && (1..=495).contains(&mended));
}
