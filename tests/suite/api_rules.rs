//! Single messages, opt-outs, approval and personal text, through the API.

use fanfare::model::{Role, Scope};
use fanfare_sandbox::Population;
use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};

use crate::{
    api::import_list,
    harness::{Db, Site, eventually, on_both, rig::Rig, web::problem},
};

on_both!(a_message_is_sent_once_and_can_be_followed, only_a_second_signed_in_person_approves);

fn message(id: impl ToString, to: usize) -> Value {
    json!({"id": id.to_string(), "to": Population::number(to), "title": "Your code", "body": "481 205"})
}

async fn a_message_is_sent_once_and_can_be_followed(db: Db) {
    let rig = Rig::new(db, 3, &[(2, "fcm"), (1, "")]).await;
    let server = rig.serve().await;
    let client = server.key(Scope::Messages).await;
    let accepted = async |path: &str| {
        eventually(path, async || Some(client.call(path).await).filter(|it| it["state"] == "accepted")).await
    };

    let response = client.api("POST /messages").json(&message("otp/1", 0)).send().await.unwrap();
    assert_eq!(response.status(), 202);
    let first = accepted("GET /messages/otp%2F1").await;
    assert!(!first.to_string().contains("481 205"));

    let batch =
        client.send("POST /messages", json!([message("otp/1", 1), message(2, 1), message(3, 2)])).await;
    assert_eq!((&batch[0], &batch[2]["state"]), (&first, &json!("no_device")));
    accepted("GET /messages/2").await;
    assert_eq!(rig.fcm().accepted, 2);

    assert_eq!(
        client.refused("POST /messages", json!([message(4, 0), message("", 0)]), 422).await["field"],
        "id"
    );
    problem(client.api("GET /messages/4"), 404).await;
}

#[tokio::test]
async fn a_full_intake_says_so_and_nothing_is_answered_before_it_is_stored() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let client = server.key(Scope::Messages).await;
    let mut database = site.raw().await;
    database.run("BEGIN IMMEDIATE").await;

    // One batch more than the intake holds.
    let batch = |nth| Vec::from_iter((0..1000).map(|index| message(format!("{nth}-{index}"), 0)));
    let mut answers: FuturesUnordered<_> =
        (0..11).map(|nth| client.api("POST /messages").json(&batch(nth)).send()).collect();
    let first = answers.next().await.unwrap().unwrap();
    assert_eq!(first.status(), 429);
    assert_eq!(first.headers()["retry-after"], "1");

    database.run("COMMIT").await;
    assert_eq!(answers.map(|answer| answer.unwrap().status()).collect::<Vec<_>>().await, [202; 10]);
    assert_eq!(database.number("SELECT COUNT(*) FROM messages").await, 10_000);
}

async fn only_a_second_signed_in_person_approves(db: Db) {
    let rig = Rig::new(db, 3, &[(1, "fcm")]).await.set("RULES__APPROVAL_ABOVE", 2);
    let server = rig.serve().await;
    let amna = server.user("amna", Role::Operator).await;
    let bilal = server.user("bilal", Role::Admin).await;
    let list = import_list(&amna, std::fs::read(rig.path("numbers.csv")).unwrap()).await;
    let new = json!({"list_id": list, "title": "Hello", "body": "World", "now": true});
    assert_eq!(amna.send("POST /campaigns", new).await["needs_approval"], true);
    let seen = async || json!({"revision": bilal.call("GET /campaigns/1").await["revision"]});

    let test = amna.api("POST /campaigns/1/test").json(&json!({"to": [Population::number(0)]}));
    assert!(test.send().await.unwrap().status().is_client_error());
    let phones = bilal.send("POST /test-phones", json!({"msisdn": Population::number(0)})).await;
    assert_eq!(amna.call("GET /test-phones").await, phones);
    assert_eq!(amna.send("POST /campaigns/1/test", json!({"to": phones})).await[0]["accepted"], true);

    let before_edit = seen().await;
    amna.send("PUT /campaigns/1/content", json!({"title": "Hello", "body": "Moon"})).await;
    bilal.refused("POST /campaigns/1/approve", before_edit, 409).await;
    amna.refused("POST /campaigns/1/approve", seen().await, 409).await;
    server.key(Scope::Admin).await.refused("POST /campaigns/1/approve", seen().await, 403).await;
    assert_eq!(rig.fcm().accepted, 1);

    assert_eq!(bilal.send("POST /campaigns/1/approve", seen().await).await["approved_by"], "bilal");
    rig.accepted(4).await;
}

#[tokio::test]
async fn opt_outs_are_added_imported_and_removed() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let client = server.key(Scope::Operate).await;
    let number = json!({"msisdn": "0300 1234567"});

    assert!(client.send("POST /opt-outs", number.clone()).await["opted_out_at"].is_string());
    let file = client.upload("03001234567\n03007654321\n").await;
    let job = client.send("POST /opt-outs/import", json!({"upload_id": file})).await;
    assert_eq!(client.ended(job).await["output"]["added"], 1);
    assert!(client.send("POST /opt-outs/remove", number).await["opted_out_at"].is_null());
    let export = client.download("/opt-outs/export").await;
    assert_eq!(
        Vec::from_iter(export.lines().filter_map(|row| row.split(',').next())),
        ["msisdn", "+923007654321"]
    );
}

#[tokio::test]
async fn a_preview_shows_real_rows_and_creates_nothing() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let client = server.key(Scope::Operate).await;
    let list = import_list(&client, "msisdn,name\n03001234567,Amna\n").await;
    let new = |title: &str| json!({"list_id": list, "title": title, "body": "World"});

    let preview = client.send("POST /campaigns/preview", new("Hello {{ name }}")).await;
    assert_eq!(preview["examples"][0]["content"]["title"], "Hello Amna");
    assert!(preview["bytes_left"].as_u64() > Some(0));
    client.refused("POST /campaigns/preview", new("Hello {{ surname }}"), 422).await;
    assert_eq!(client.call("GET /campaigns").await["items"], json!([]));
}
