//! The API, as another program uses it.

use fanfare::model::{CampaignId, Scope, State};
use fanfare_sandbox::Population;
use futures::{SinkExt, channel::mpsc, future::join_all};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{
    Db, Site, eventually, in_time, on_both,
    rig::Rig,
    web::{Client, problem, success},
};

on_both!(
    a_campaign_goes_from_upload_to_export,
    a_repeated_creation_makes_one_campaign,
    a_backend_registers_and_removes_devices,
    every_error_is_a_problem,
);

/// Returns the list's id.
pub async fn import_list(client: &Client<'_>, file: impl Into<reqwest::Body>) -> Value {
    let job = client.send("POST /lists", json!({"upload_id": client.upload(file).await})).await;
    client.ended(job).await["output"]["id"].take()
}

async fn a_campaign_goes_from_upload_to_export(db: Db) {
    let rig = Rig::new(db, 100, &[(7, "fcm"), (1, "huawei"), (1, "fcm:always"), (1, "")]).await;
    let server = rig.serve().await;
    let client = server.key(Scope::Operate).await;
    let numbers = std::fs::read_to_string(rig.path("numbers.csv")).unwrap();
    let list = import_list(&client, numbers + "=oops\n").await;
    assert_eq!(client.call(&format!("GET /lists/{list}")).await["rejected"], 1);
    assert_eq!(client.call(&format!("GET /lists/{list}/reach")).await["reachable"], 90);
    assert!(client.download(&format!("/lists/{list}/rejected")).await.contains("'=oops"));

    let draft =
        client.send("POST /campaigns", json!({"list_id": list, "title": "Helo", "body": "World"})).await;
    assert_eq!((&draft["state"], &draft["created_by"]), (&json!("draft"), &json!("key:operate")));
    assert_eq!(
        client.send("PUT /campaigns/1/content", json!({"title": "Hello", "body": "World"})).await["version"],
        2
    );
    assert_eq!(client.send("PUT /campaigns/1/type", json!({"type": "service"})).await["type"], "service");
    assert_eq!(client.send("PUT /campaigns/1/rate", json!({"spread_over": "10s"})).await["rate"], 9);
    assert_eq!(client.send("PUT /campaigns/1/rate", json!({"rate": null})).await["rate"], Value::Null);
    let test = client.send("POST /campaigns/1/test", json!({"token": "ok-test", "provider": "fcm"})).await;
    assert_eq!(test[0]["accepted"], true);

    client.send("POST /campaigns/1/schedule", json!({"at": "2099-01-01 12:00"})).await;
    assert_eq!(client.call("GET /campaigns/1/forecast").await["starts_at"], "2099-01-01T07:00:00Z");
    for (change, state) in [("pause", "paused"), ("resume", "scheduled"), ("unschedule", "draft")] {
        assert_eq!(client.call(&format!("POST /campaigns/1/{change}")).await["state"], state);
    }
    client.send("POST /campaigns/1/schedule", json!({"now": true})).await;
    assert_eq!(rig.finished(CampaignId(1)).await.accepted, 80);

    assert_eq!(client.call("GET /campaigns/1").await, rig.json("campaign show 1").await);
    assert_eq!(client.download("/campaigns/1/export").await, rig.run("campaign export 1").await);
    let number = client.send("POST /numbers/look-up", json!({"msisdn": Population::number(0)})).await;
    assert_eq!(number["campaigns"][0]["deliveries"][0]["content"]["title"], "Hello");
    assert_eq!(client.call("POST /campaigns/1/retry").await["retried"], 10);
    rig.reaches(CampaignId(1), State::Done).await;
    assert_eq!(client.call("POST /campaigns/1/clone").await["total"], 100);
    assert_eq!(client.call("POST /campaigns/2/cancel").await["state"], "cancelled");
    assert!(!rig.log().contains(&Population::number(0).0.to_string()));
}

async fn a_repeated_creation_makes_one_campaign(db: Db) {
    let site = Site::new(db);
    let server = site.serve().await;
    let client = server.key(Scope::Operate).await;
    let list = import_list(&client, "03001234567\n").await;
    let create = |key: &str, title: &str| {
        let body = json!({"list_id": list, "title": title, "body": "World"});
        client.api("POST /campaigns").header("idempotency-key", key).json(&body)
    };

    let answers = join_all((0..4).map(|_| success(create("a", "Hello")))).await;
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    problem(create("a", "Another"), 409).await;
    assert_eq!(client.call("GET /campaigns").await["items"], json!([answers[0]]));
}

#[tokio::test]
async fn pages_neither_skip_nor_repeat_while_items_are_added() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let client = server.key(Scope::Operate).await;
    let new =
        json!({"list_id": import_list(&client, "03001234567\n").await, "title": "Hello", "body": "World"});
    join_all((0..4).map(|_| client.send("POST /campaigns", new.clone()))).await;
    let ids =
        |page: &Value| Vec::from_iter(page["items"].as_array().unwrap().iter().map(|it| it["id"].clone()));

    let first = client.call("GET /campaigns?limit=2&state=draft").await;
    client.send("POST /campaigns", new).await;
    let last =
        client.call(&format!("GET /campaigns?limit=2&cursor={}", first["next"].as_str().unwrap())).await;
    assert_eq!([ids(&first), ids(&last)], [[4, 3], [2, 1]]);
    assert_eq!(last["next"], Value::Null);
}

#[tokio::test]
async fn a_doubt_about_a_file_is_settled_without_a_second_upload() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let client = server.key(Scope::Operate).await;
    // Larger than any JSON body may be.
    let rows = format!("03001234567,03007654321,{}\n", "x".repeat(1000)).repeat(2500);
    let upload = client.upload(format!("home,work,note\n{rows}")).await;

    let preview = client.call(&format!("GET /uploads/{upload}/preview")).await;
    assert_eq!(preview["unreadable"], json!({"cause": "several_columns", "detail": ["home", "work"]}));
    let preview = client.call(&format!("GET /uploads/{upload}/preview?column=work")).await;
    assert_eq!(preview["rows"][0]["msisdn"], "+923007654321");
    let job = client.send("POST /lists", json!({"upload_id": upload, "options": {"column": "work"}})).await;
    assert_eq!(client.ended(job).await["output"]["duplicates"], 2499);
}

async fn a_backend_registers_and_removes_devices(db: Db) {
    let site = Site::new(db);
    let server = site.serve().await;
    let backend = server.key(Scope::Devices).await;
    let operator = server.key(Scope::Operate).await;
    let device = |msisdn: &str, token: &str| json!({"msisdn": msisdn, "provider": "fcm", "token": token});

    assert_eq!(backend.send("POST /devices", device("0300 1234567", "a")).await, json!({"outcome": "added"}));
    let batch = json!([device("+923007654321", "a"), device("+923007654321", "b")]);
    assert_eq!(
        backend.send("POST /devices", batch).await,
        json!([{"outcome": "moved"}, {"outcome": "added"}])
    );

    let spoilt = json!([device("03001234567", "c"), device("12", "d")]);
    assert_eq!(backend.refused("POST /devices", spoilt, 422).await["field"], "msisdn");
    let lacking = backend.refused("POST /devices", json!([device("03001234567", "c"), {}]), 422).await;
    assert!(lacking["detail"].as_str().unwrap().contains("[1]: missing field `msisdn`"), "{lacking}");
    backend.refused("POST /devices", vec![device("03001234567", "c"); 1001].into(), 422).await;

    let file = operator.upload("msisdn,provider,token\n03001111111,huawei,e\n").await;
    let job = operator.send("POST /devices/import", json!({"upload_id": file})).await;
    assert_eq!(operator.ended(job).await["output"]["added"], 1);
    assert_eq!(backend.send("POST /devices/remove", json!({"token": "e"})).await, json!({"removed": 1}));
    let removed =
        backend.send("POST /devices/remove", json!([{"token": "c"}, {"msisdn": "03007654321"}])).await;
    assert_eq!(removed, json!([{"removed": 0}, {"removed": 2}]));
    assert_eq!(operator.download("/devices/export?retired=true").await.lines().count(), 4);
    assert_eq!(operator.call("GET /devices/counts").await, site.json("device count").await);
}

async fn every_error_is_a_problem(db: Db) {
    let site = Site::new(db);
    let server = site.serve().await;
    let client = server.key(Scope::Admin).await;
    let create = || client.api("POST /campaigns");
    let json_body = |body: String| create().header("content-type", "application/json").body(body);

    let cases = [
        (client.api("GET /nothing"), 404),
        (client.api("GET /campaigns/7"), 404),
        (client.api("GET /campaigns/seven"), 400),
        (client.api("GET /campaigns?state=asleep"), 400),
        (client.api("GET /campaigns?limit=0"), 422),
        (client.api("GET /jobs?cursor=x"), 422),
        (client.api("DELETE /campaigns"), 405),
        (client.api("POST /uploads").header("content-type", "multipart/form-data"), 415),
        (create().body("{}"), 415),
        (json_body("{".into()), 400),
        (json_body(" ".repeat((2 << 20) + 1)), 413),
        (create().json(&json!({"list_id": 1, "title": "a", "body": "b", "expiry": "2099-01-01"})), 422),
        (create().json(&json!({"list_id": 1, "title": "a", "body": "b"})), 404),
    ];
    for (request, status) in cases {
        problem(request, status).await;
    }
    assert!(!client.api("GET /audit?actor=%00").send().await.unwrap().status().is_server_error());

    site.raw().await.run("ALTER TABLE audit RENAME TO hidden").await;
    let detail = problem(client.api("GET /audit"), 500).await["detail"].as_str().unwrap().to_owned();
    assert!(!detail.contains("audit"), "{detail}");
    let log = std::fs::read_to_string(site.path("log")).unwrap();
    let reference = detail.rsplit(' ').next().unwrap();
    assert!(log.lines().any(|line| line.contains(reference) && line.contains("audit")), "{log}");
}

#[tokio::test]
async fn a_cancelled_export_cannot_pass_for_a_whole_one() {
    let site = Site::new(Db::Sqlite);
    // More than the sockets between the two can hold.
    let rows = (0..8000).map(|index| format!("{},fcm,t{index:04000}\n", Population::number(index)));
    site.write("devices.csv", format!("msisdn,provider,token\n{}", rows.collect::<String>()));
    site.run("device import devices.csv").await;
    let server = site.serve().await;
    let client = server.key(Scope::Operate).await;

    let download = client.api("GET /devices/export").send().await.unwrap();
    let running = async || client.call("GET /jobs?state=running").await["items"].get(0).cloned();
    let job = eventually("the export's job", running).await;
    assert_eq!((&job["kind"], &job["asked_by"]), (&json!("device.export"), &json!("key:operate")));
    client.call(&format!("POST /jobs/{}/cancel", job["id"])).await;
    let job = client.ended(job).await;
    assert_eq!(job["state"], "cancelled");
    assert!(download.bytes().await.is_err());
}

#[tokio::test]
async fn a_stop_finishes_the_requests_that_have_begun() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let client = server.key(Scope::Operate).await;
    let (mut file, body) = mpsc::channel::<std::io::Result<&str>>(1);

    let finish_after_signal = async {
        file.send(Ok("0300")).await.unwrap();
        let mut raw = site.raw().await;
        eventually("the upload", async || {
            (raw.number("SELECT COUNT(*) FROM uploads").await == 1).then_some(())
        })
        .await;
        server.daemon.signal(Signal::TERM);
        let is_closed = async || client.api("GET /jobs").send().await.err();
        eventually("the port's closing", is_closed).await;
        file.send(Ok("1234567\n")).await.unwrap();
        file.close_channel();
    };
    let upload = success(client.api("POST /uploads").body(reqwest::Body::wrap_stream(body)));
    assert_eq!(tokio::join!(upload, finish_after_signal).0["size"], 12);
    let mut daemon = server.daemon.0;
    assert!(in_time("the exit", daemon.wait()).await.unwrap().success());
}
