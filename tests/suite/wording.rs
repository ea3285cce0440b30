//! The interfaces offer the same choices, and each speaks in its own terms.

use fanfare::model::{Role, Scope};
use reqwest::Method;
use serde_json::json;

use crate::harness::{Db, eventually, on_both, rig::Rig};

on_both!(
    each_interface_words_a_remedy_itself,
    a_schedule_takes_a_speed_and_any_clear_time_everywhere,
    a_command_says_when_no_daemon_will_send
);

async fn each_interface_words_a_remedy_itself(db: Db) {
    let rig = Rig::new(db, 10, &[(1, "fcm")]).await;
    let server = rig.serve().await;
    let api = server.key(Scope::Operate).await;
    rig.run("campaign pause --all").await;
    let id = rig.create("--now").await;
    rig.reaches(id, fanfare::model::State::Paused).await;

    assert!(rig.run(&format!("campaign show {id}")).await.contains("`fanfare campaign resume --all`"));
    let reason = api.call(&format!("GET /campaigns/{id}")).await["reason"].to_string();
    assert!(reason.contains("POST /api/v1/campaigns/resume") && !reason.contains("--"), "{reason}");
    let page = server.user("amna", Role::Operator).await.request(Method::GET, &format!("/campaigns/{id}"));
    let page = page.send().await.unwrap().text().await.unwrap();
    assert!(page.contains("the button “Resume everything”") && !page.contains(&format!("/{id}/resume")));

    let draft = rig.create("").await;
    assert!(rig.refuse(&format!("campaign schedule {draft}")).await.contains("give a time with --at"));
    let problem = api.refused(&format!("POST /campaigns/{draft}/schedule"), json!({}), 422).await;
    assert!(
        problem["field"] == "at" && problem["detail"].as_str().unwrap().ends_with("with `at`"),
        "{problem}"
    );
}

async fn a_schedule_takes_a_speed_and_any_clear_time_everywhere(db: Db) {
    let rig = Rig::new(db, 120, &[(1, "fcm")]).await;
    let server = rig.serve().await;
    let api = server.key(Scope::Admin).await;
    let id = rig.create("").await;
    let schedule = format!("POST /campaigns/{id}/schedule");

    let typed = rig.json(&format!("campaign schedule {id} --at '17/05/2099 18:00' --spread-over 1m")).await;
    let called = api.send(&schedule, json!({"at": "2099-05-17 18:00"})).await;
    for campaign in [typed, called] {
        assert!(campaign["send_at"] == "2099-05-17T13:00:00Z" && campaign["rate"] == 2, "{campaign}");
    }
    api.refused(&schedule, json!({"at": "yesterday", "rate": 9}), 422).await;
    assert_eq!(rig.campaign(id).await.status.rate.unwrap().per_second(), 2.0, "a refusal changes nothing");
    let thin = api.send(&schedule, json!({"at": "2099-05-17 18:00", "spread_over": "2h"})).await;
    assert!(thin["rate"] == 1 && thin["rate_per_hour"] == 60, "{thin}");
    assert_eq!(rig.json(&format!("campaign clone {id}")).await["rate_per_hour"], 60);
    assert_eq!(api.send(&schedule, json!({"at": "2099-05-17 18:00", "rate": 0})).await["rate"], json!(null));
    assert_eq!(api.call("GET /audit?since=2099-01-01").await["items"], json!([]));
}

async fn a_command_says_when_no_daemon_will_send(db: Db) {
    let rig = Rig::new(db, 10, &[(1, "fcm")]).await;
    let warns = async |options: &str| {
        let mut create =
            rig.command(&format!("campaign create --file numbers.csv --title T --body B {options}"));
        String::from_utf8(create.output().await.unwrap().stderr).unwrap().contains("no daemon is running")
    };
    assert!(warns("--now").await && !warns("").await);
    let daemon = rig.start();
    rig.accepted(10).await;
    assert!(!warns("--now").await);
    daemon.kill().await;
    eventually("the warning", async || warns("--now").await.then_some(())).await;
}
