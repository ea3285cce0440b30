//! A wrong set-up spends nothing, and dead tokens are not taken for one.

use fanfare::{
    Provider::{self, Fcm, Huawei},
    cli,
    model::{CampaignId, Counts, Explain, State},
};
use fanfare_sandbox::{Faults, Population};

use crate::harness::{
    Db, eventually, on_both,
    rig::{PROVIDERS, Rig, all_accepted},
};

const HALVES: &[(usize, &str)] = &[(1, "fcm"), (1, "huawei")];

on_both!(
    a_wrong_key_holds_its_provider_until_the_file_is_replaced,
    a_wrong_project_sender_or_payload_spends_nothing,
    dead_tokens_at_the_head_of_a_list_are_just_dead,
    doubted_tokens_at_the_head_of_a_list_wait_for_an_acceptance,
    a_payload_that_is_refused_as_a_bad_token_retires_nobody,
    too_many_bad_tokens_hold_the_provider_and_retire_nobody,
    accepted_refusals_cover_one_provider_and_one_text,
    a_single_message_retires_no_doubted_token,
    one_denied_device_holds_nobody_but_a_denied_app_is_held,
    one_denied_device_fails_no_other_of_its_request,
    only_dead_tokens_pause_unproven_credentials_once,
);

/// Waits for the pause, and checks that the other provider finished and this one lost nothing.
pub async fn assert_held(rig: &Rig, id: CampaignId, provider: Provider) -> String {
    let reason = rig.reaches(id, State::Paused).await.status.reason.unwrap().explain(cli::wording);
    assert!(reason.starts_with(&format!("{provider} is held: ")), "{reason}");
    assert_eq!(rig.audit(id).await.counts, Counts { waiting: 500, ..all_accepted(500) });
    assert_eq!(rig.retired().await, 0);
    reason
}

async fn a_wrong_key_holds_its_provider_until_the_file_is_replaced(db: Db) {
    let rig = Rig::new(db, 1000, HALVES).await.set("DISPATCH__CHUNK_SIZE", 100);
    let _daemon = rig.start();
    for (provider, remedy) in [(Fcm, "key"), (Huawei, "secret")] {
        rig.sandbox.reset();
        rig.sandbox.write_wrong_key("demo", provider).unwrap();
        let id = rig.create("--now").await;
        assert!(assert_held(&rig, id, provider).await.contains(remedy));
        rig.sandbox.write_keys("demo").unwrap();
        rig.run(&format!("campaign resume {id}")).await;
        assert_eq!(rig.finished(id).await, all_accepted(1000));
    }
}

async fn a_wrong_project_sender_or_payload_spends_nothing(db: Db) {
    let none = Faults::default;
    let mistakes = [
        Faults { wrong_project: true, ..none() },
        Faults { wrong_path: true, ..none() },
        Faults { unauthorized: true, ..none() },
        Faults { wrong_sender: true, ..none() },
        Faults { payload_refused: true, ..none() },
    ];
    let trial = async |provider, mistake: &Faults| {
        let rig = Rig::new(db, 1000, HALVES).await.set("DISPATCH__CHUNK_SIZE", 100);
        rig.sandbox.set_faults(provider, mistake.clone());
        let (id, _daemon) = rig.launch().await;
        assert_held(&rig, id, provider).await;
        rig.faults(none());
        rig.run(&format!("campaign resume {id}")).await;
        assert_eq!(rig.finished(id).await, all_accepted(1000));
    };
    for mistake in &mistakes {
        futures::future::join_all(PROVIDERS.map(|provider| trial(provider, mistake))).await;
    }
}

async fn dead_tokens_at_the_head_of_a_list_are_just_dead(db: Db) {
    let rig =
        Rig::new(db, 4000, &[(3000, "fcm:dead"), (900, "huawei:dead+fcm"), (100, "huawei+fcm:malformed")])
            .await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { failed: 3000, ..all_accepted(1000) });
    assert_eq!(rig.retired().await, 4000);
    assert_eq!((rig.fcm().requests, rig.huawei().requests), (4000, 1), "no doubted token was sent again");
}

async fn doubted_tokens_at_the_head_of_a_list_wait_for_an_acceptance(db: Db) {
    let rig =
        Rig::new(db, 1000, &[(100, "huawei:dead"), (900, "huawei")]).await.set("DISPATCH__CHUNK_SIZE", 50);
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { failed: 100, ..all_accepted(900) });
    assert_eq!(rig.retired().await, 100);
    assert_eq!(rig.huawei().requests, 20, "no doubted token was sent again");
}

#[tokio::test]
async fn one_bad_token_does_not_hold_a_campaign_that_is_spread_thinly() {
    let rig = Rig::new(Db::Sqlite, 2, &[(1, "fcm:malformed"), (1, "fcm")]).await;
    let id = rig.create("--now --spread-over 20s").await;
    let _daemon = rig.start();
    assert_eq!(rig.finished(id).await, Counts { failed: 1, ..all_accepted(1) });
}

async fn a_payload_that_is_refused_as_a_bad_token_retires_nobody(db: Db) {
    // Too few for the ceiling, and under keys that have worked before.
    let rig = Rig::new(db, 50, &[(1, "fcm")]).await;
    let (id, _daemon) = rig.launch().await;
    rig.finished(id).await;
    rig.sandbox.reset();
    rig.faults(Faults { tokens_refused: true, ..Faults::default() });
    let id = rig.create("--now").await;
    assert_eq!((rig.reaches(id, State::Paused).await.counts.waiting, rig.retired().await), (50, 0));
}

async fn too_many_bad_tokens_hold_the_provider_and_retire_nobody(db: Db) {
    let rig = Rig::new(db, 6000, &[(3, "fcm"), (2, "fcm:malformed"), (1, "huawei")]).await.rate(2000);
    let (id, _daemon) = rig.launch().await;
    for _ in 0..2 {
        let paused = rig.reaches(id, State::Paused).await;
        let reason = paused.status.reason.unwrap().explain(cli::wording);
        assert!(reason.contains("none of them is retired") && reason.contains("retires those"), "{reason}");
        assert_eq!((rig.audit(id).await.counts.failed, rig.retired().await), (0, 0));
        assert_eq!(rig.huawei().accepted, 1000);
        rig.run(&format!("campaign resume {id}")).await;
    }
    rig.reaches(id, State::Paused).await;
    rig.run(&format!("campaign resume {id} --accept-refusals")).await;
    assert_eq!(rig.finished(id).await, Counts { failed: 2000, ..all_accepted(4000) });
    assert_eq!(rig.retired().await, 2000);
}

async fn accepted_refusals_cover_one_provider_and_one_text(db: Db) {
    let rig = Rig::new(db, 600, &[(1, "fcm"), (1, "huawei:dead")]).await;
    rig.sandbox.set_faults(Fcm, Faults { wrong_project: true, ..Faults::default() });
    let (id, daemon) = rig.launch().await;
    rig.reaches(id, State::Paused).await;
    daemon.kill().await;

    rig.sandbox.set_faults(Fcm, Faults { payload_refused: true, ..Faults::default() });
    rig.run(&format!("campaign resume {id} --accept-refusals")).await;
    rig.run("worker --once").await;
    let paused = rig.reaches(id, State::Paused).await;
    assert_eq!(paused.counts, Counts { failed: 300, waiting: 300, ..Counts::default() }, "only Huawei's");

    rig.run(&format!("campaign resume {id} --accept-refusals")).await;
    rig.run(&format!("campaign edit {id} --title Other")).await;
    rig.run("worker --once").await;
    assert_eq!(rig.reaches(id, State::Paused).await.counts, paused.counts, "not another text");
}

async fn a_single_message_retires_no_doubted_token(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm:malformed")]).await;
    let _daemon = rig.start();
    rig.run(&format!("send --id code --to {} --title T --body B", Population::number(0))).await;
    eventually("its end", async || (rig.json("message code").await["state"] == "failed").then_some(())).await;
    assert_eq!(rig.retired().await, 0);
}

async fn one_denied_device_holds_nobody_but_a_denied_app_is_held(db: Db) {
    // A personal text has each device in a request of its own.
    let rig = Rig::new(db, 1000, &[(1, "huawei:denied"), (1, "huawei:sensitive"), (198, "huawei")]).await;
    let create = "campaign create --file numbers.csv --title T --body '{{ msisdn }}' --now";
    rig.run(create).await;
    let _daemon = rig.start();
    assert_eq!(rig.finished(CampaignId(1)).await, Counts { failed: 10, ..all_accepted(990) });

    rig.sandbox.reset();
    rig.run(&format!("{create} --rate 100")).await;
    rig.accepted(20).await;
    rig.faults(Faults { wrong_project: true, ..Faults::default() });
    let counts = rig.reaches(CampaignId(2), State::Paused).await.counts;
    // A hundred in a row, after a claim of twenty in which an acceptance may come last, and the list's own two.
    assert!(counts.failed <= 122 && counts.waiting > 0 && rig.retired().await == 0, "{counts:?}");
}

async fn one_denied_device_fails_no_other_of_its_request(db: Db) {
    let rig = Rig::new(db, 600, &[(599, "huawei"), (1, "huawei:denied")]).await;
    let rig = rig.set("DISPATCH__CHUNK_SIZE", 200);
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { failed: 1, ..all_accepted(599) });
}

async fn only_dead_tokens_pause_unproven_credentials_once(db: Db) {
    let rig = Rig::new(db, 100, &[(1, "huawei:dead")]).await;
    let all_failed = Counts { failed: 100, ..Counts::default() };
    let (id, daemon) = rig.launch().await;
    let paused = rig.reaches(id, State::Paused).await;
    assert!(
        paused.status.reason.unwrap().explain(cli::wording).contains("--accept-refusals")
            && paused.counts.waiting == 100
    );
    rig.run(&format!("campaign resume {id} --accept-refusals")).await;
    assert_eq!(rig.finished(id).await, all_failed);
    assert_eq!(rig.retired().await, 100);

    // One acceptance proves the credentials, for later campaigns and later processes too.
    rig.write("alive.csv", "msisdn,provider,token\n+923331234567,huawei,a-token-that-is-alive\n");
    rig.run("device import alive.csv").await;
    let proof = rig.json("campaign create --file alive.csv --title Hello --body World --now").await;
    rig.reaches(CampaignId(proof["id"].as_i64().unwrap()), State::Done).await;
    daemon.kill().await;
    rig.run(&format!("device restore --campaign {id}")).await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_failed);
}
