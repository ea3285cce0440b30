//! A wrong set-up spends nothing, and dead tokens are not taken for one.

use fanfare::{
    Provider::{self, Fcm, Huawei},
    campaign::{Counts, State},
};
use fanfare_providers::sandbox::Faults;

use crate::harness::{
    Db, on_both,
    rig::{PROVIDERS, Rig, all_accepted},
};

const HALVES: &[(usize, &str)] = &[(1, "fcm"), (1, "huawei")];

on_both!(
    a_wrong_key_holds_its_share_until_the_file_is_replaced,
    a_wrong_project_sender_or_payload_spends_nothing,
    dead_tokens_at_the_head_of_a_list_are_just_dead,
    only_dead_tokens_pause_unproven_credentials_once,
);

/// Waits for the pause, and checks that the other provider finished and this one lost nothing.
pub async fn assert_held(rig: &Rig, id: i64, provider: Provider) -> String {
    let reason = rig.reaches(id, State::Paused).await.status.reason.unwrap();
    assert!(reason.starts_with(&format!("{provider} is held: ")), "{reason}");
    assert_eq!(rig.audit(id).await.counts, Counts { waiting: 500, ..all_accepted(500) });
    assert_eq!(rig.retired().await, 0);
    reason
}

async fn a_wrong_key_holds_its_share_until_the_file_is_replaced(db: Db) {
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
    let rig = Rig::new(db, 4000, &[(3000, "huawei:dead+fcm:dead"), (1000, "huawei+fcm")]).await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { failed: 3000, ..all_accepted(1000) });
    assert_eq!(rig.retired().await, 6000);
    assert_eq!(rig.huawei().requests, 4, "no doubted token was sent again");
}

async fn only_dead_tokens_pause_unproven_credentials_once(db: Db) {
    let rig = Rig::new(db, 300, &[(1, "huawei:dead")]).await;
    let all_failed = Counts { failed: 300, ..Counts::default() };
    let (id, daemon) = rig.launch().await;
    let paused = rig.reaches(id, State::Paused).await;
    assert!(paused.status.reason.unwrap().contains("--accept-refusals") && paused.counts.waiting == 300);
    rig.run(&format!("campaign resume {id} --accept-refusals")).await;
    assert_eq!(rig.finished(id).await, all_failed);
    assert_eq!(rig.retired().await, 300);

    // One acceptance proves the credentials, for later campaigns and later processes too.
    rig.write("alive.csv", "msisdn,provider,token\n+923331234567,huawei,a-token-that-is-alive\n");
    rig.run("device import alive.csv").await;
    let proof = rig.json("campaign create --file alive.csv --title Hello --body World --now").await;
    rig.reaches(proof["id"].as_i64().unwrap(), State::Done).await;
    daemon.kill().await;
    rig.run(&format!("device restore --campaign {id}")).await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_failed);
}
