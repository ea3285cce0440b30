//! What callers do to the web side must not reach sending, or lock other callers out.

use std::{ops::Range, time::Duration};

use fanfare::{
    Provider, Refusal,
    audience::device::{Merged, Registrar, Registration},
    model::Scope,
};
use fanfare_sandbox::Population;
use futures::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpStream};

use crate::harness::{
    Db, eventually, on_both,
    rig::{Rig, all_accepted},
    web::success,
};

on_both!(many_clones_at_once_all_succeed);

#[tokio::test]
async fn registrations_share_commits_and_keep_their_own_answers() {
    register_at_once(Db::Sqlite).await;
    register_at_once(Db::Postgres).await;
}

async fn register_at_once(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    let registrar = Registrar::start();
    let device = |index| Registration::new(Population::number(index), Provider::Fcm, format!("new-{index}"));
    let register =
        |indexes: Range<usize>| registrar.register(&rig.fanfare, "demo", indexes.map(device).collect());
    register(1..11).await.unwrap();
    // The first three fit in a transaction, and the fourth does not. All four are made before the writer
    // wakes, because it is on this thread.
    let answers = join_all([1..4, 11..511, 4..6, 511..1111].map(register)).await;
    for (answer, (count, is_new)) in
        answers.into_iter().zip([(3, false), (500, true), (2, false), (600, true)])
    {
        let answer = answer.unwrap();
        assert!(
            answer.len() == count && answer.iter().all(|&it| (it == Merged::Added) == is_new),
            "{answer:?}"
        );
    }
    let commits = rig.raw().await.number("SELECT COUNT(*) FROM audit WHERE action = 'device.register'").await;
    assert_eq!(commits, 3);

    let call = |registration| registrar.register(&rig.fanfare, "demo", vec![registration]);
    let unstorable = Registration { customer_id: Some("a\0b".into()), ..device(2000) };
    let (refused, taken) = tokio::join!(call(unstorable), call(device(2001)));
    assert!(refused.unwrap_err().is::<Refusal>() && taken.unwrap() == [Merged::Added]);

    // A token that moves takes its phone's id along, and so replaces that phone's older token.
    let on_phone = |index| Registration { device_id: Some("phone".into()), ..device(index) };
    call(on_phone(2002)).await.unwrap();
    let moved = Registration { msisdn: Population::number(2002), ..device(2003) };
    assert!(join_all([on_phone(2003), moved].map(call)).await.iter().all(Result::is_ok));
    assert_eq!(rig.retired().await, 1);
}

async fn many_clones_at_once_all_succeed(db: Db) {
    let rig = Rig::new(db, 10, &[(1, "fcm")]).await;
    let id = rig.create("").await;
    let server = rig.serve().await;
    let api = server.key(Scope::Operate).await;
    let line = format!("POST /campaigns/{id}/clone");
    join_all((0..30).map(|_| api.send(&line, json!({})))).await;
    assert_eq!(rig.raw().await.number("SELECT COUNT(*) FROM campaigns").await, 31);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_campaign_is_sent_while_requests_hold_every_connection() {
    let rig = Rig::new(Db::Postgres, 100, &[(1, "fcm")]).await;
    let id = rig.create("").await;
    let server = rig.serve().await;
    let api = server.key(Scope::Admin).await;
    let mut raw = rig.raw().await;
    raw.run("BEGIN; LOCK TABLE test_phones").await;
    let requests = Vec::from_iter((0..10).map(|_| tokio::spawn(success(api.api("GET /test-phones")))));
    let blocked = "SELECT COUNT(*) FROM pg_locks WHERE relation = 'test_phones'::regclass AND NOT granted
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    eventually("a full pool", async || (raw.number(blocked).await == 10).then_some(())).await;

    rig.run(&format!("campaign schedule {id} --now")).await;
    assert_eq!(rig.finished(id).await, all_accepted(100));
    raw.run("ROLLBACK").await;
    assert!(join_all(requests).await.iter().all(Result::is_ok));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_longest_idle_connection_makes_room() {
    let rig = Rig::new(Db::Sqlite, 1, &[(1, "fcm")]).await;
    let server = rig.serve().await;
    let mut idle = Vec::new();
    for _ in 0..512 {
        idle.push(TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap());
    }
    let health = server.stranger().request(Method::GET, "/healthz").timeout(Duration::from_secs(60));
    assert_eq!(health.send().await.unwrap().status(), 200);

    // Had the request waited for the idle ones to time out, they would all be closed.
    assert_eq!(idle[0].read(&mut [0]).await.unwrap(), 0);
    assert!(tokio::time::timeout(Duration::from_secs(2), idle[511].read(&mut [0])).await.is_err());
}
