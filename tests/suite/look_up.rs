//! What the command and the API say of a number, a test, the audit log and a key's scope.

use std::time::Duration;

use fanfare::model::{CampaignId, Scope, State};
use fanfare_sandbox::{Faults, Population};
use serde_json::json;

use crate::harness::{Db, on_both, rig::Rig};

on_both!(
    the_command_and_the_api_say_the_same_of_a_number,
    a_test_chooses_its_language_and_may_go_unconfirmed,
    erasure_and_retention_remove_test_sends,
    audit_filters_forgive_case_and_endings,
);

/// A draft in English and Urdu, for a list on which everybody reads English.
pub async fn personal_campaign(rig: &Rig) -> CampaignId {
    let row = |index| format!("{},Name {index},en\n", Population::number(index));
    let rows: String = (1..rig.population.size).map(row).collect();
    rig.write("people.csv", format!("msisdn,name,language\n{},عمر,ur\n{rows}", Population::number(0)));
    let create = "campaign create --file people.csv --title 'Hello {{ name }}' --body World \
                  --language-column language --translation ur 'سلام {{ name }}' دنیا";
    CampaignId(rig.json(create).await["id"].as_i64().unwrap())
}

pub fn sent_last(rig: &Rig) -> String {
    rig.sandbox.tally().log.last().unwrap().body.to_string()
}

async fn the_command_and_the_api_say_the_same_of_a_number(db: Db) {
    let rig = Rig::new(db, 300, &[(1, "fcm")]).await;
    let server = rig.serve().await;
    let api = server.key(Scope::View).await;
    let number = Population::number(299);
    let id = personal_campaign(&rig).await;
    rig.run(&format!("campaign test {id} --to {number}")).await;
    rig.run(&format!("campaign schedule {id} --now --rate 1")).await;
    rig.until(id, "the start", |campaign| campaign.status.state == State::Running).await;
    rig.run(&format!("campaign cancel {id}")).await;
    rig.run("campaign pause --all").await;
    rig.run(&format!("send --to {number} --type promotion --title Offer --body Today")).await;

    let found = api.send("POST /numbers/look-up", json!({"msisdn": number})).await;
    assert_eq!(found["campaigns"][0]["state"], "cancelled");
    assert_eq!(found["campaigns"][0]["title"], "Hello Name 299");
    assert_eq!(found["tests"][0]["state"], "accepted");
    assert_eq!(found["tests"][0]["title"], "Hello …");
    assert!(found["messages"][0]["deliveries"][0]["reason"].to_string().contains("everything is paused"));
    assert_eq!(rig.json(&format!("look-up {number}")).await, found);
    let printed = rig.run(&format!("look-up {number}")).await;
    for said in ["Hello Name 299: cancelled", "Test of campaign 1", "everything is paused"] {
        assert!(printed.contains(said), "{printed}");
    }

    let refusal = api.refused("POST /messages", json!({}), 403).await;
    assert_eq!(refusal["detail"], "this needs a key with the scope `messages` or `admin`");
}

async fn a_test_chooses_its_language_and_may_go_unconfirmed(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm")]).await.set("DISPATCH__REQUEST_TIMEOUT", "2s");
    let server = rig.serve().await;
    let api = server.key(Scope::Operate).await;
    let id = personal_campaign(&rig).await;
    let [urdu, english] = [0, 1].map(Population::number);
    let test = format!("POST /campaigns/{id}/test");

    rig.run(&format!("campaign test {id} --to {english} --language UR")).await;
    assert!(sent_last(&rig).contains("سلام Name 1"));
    api.send(&test, json!({"to": [urdu], "language": "main"})).await;
    assert!(sent_last(&rig).contains("Hello عمر"));
    assert_eq!(api.refused(&test, json!({"to": [urdu], "language": "fr"}), 422).await["field"], "language");

    rig.faults(Faults { black_hole: true, ..Faults::default() });
    assert_eq!(api.send(&test, json!({"to": [urdu]})).await[0]["state"], "unconfirmed");
    let mut command = rig.command(&format!("campaign test {id} --to {urdu}"));
    let output = command.env("FANFARE_DISPATCH__REQUEST_TIMEOUT", "2s").output().await.unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && said.contains("not known") && !said.contains("not accepted"),
        "{said}"
    );
}

async fn erasure_and_retention_remove_test_sends(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm")]).await.set("RETENTION__DAYS", 30);
    let [erased, other] = [0, 1].map(Population::number);
    rig.run(&format!("campaign test {} --to {erased} --to {other}", rig.create("").await)).await;
    let kept = async || rig.raw().await.number("SELECT COUNT(*) FROM test_sends").await;

    rig.run(&format!("erase {erased}")).await;
    rig.work_once().await;
    assert_eq!(kept().await, 1);
    rig.pass(Duration::from_hours(31 * 24));
    rig.work_once().await;
    assert_eq!(kept().await, 0);
}

async fn audit_filters_forgive_case_and_endings(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    let server = rig.serve().await;
    let api = server.key(Scope::Admin).await;
    for (actor, action, subject) in [
        ("amna", "campaign.pause", "campaign 1"),
        ("system:amna", "campaign.pause_all", "everything"),
        ("bilal", "campaign.unschedule", "campaign 12"),
    ] {
        rig.fanfare.acting_as(actor).audit_alone(action, subject, (), ()).await.unwrap();
    }
    for (filter, text, entries) in [
        ("actor", "Amna", 2),
        ("actor", "bil", 1),
        ("actor", "%", 0),
        ("action", "PAUS", 2),
        ("action", "pause all", 1),
        ("action", "schedule", 0),
        ("subject", "Campaign 1", 1),
    ] {
        let listed = rig.json(&format!("audit list --{filter} '{text}'")).await;
        assert_eq!(listed.as_array().unwrap().len(), entries, "{filter} {text}");
        assert_eq!(api.call(&format!("GET /audit?{filter}={text}")).await["items"], listed);
    }
}
