//! An installation gets a second app, and those who called it before go on naming none.

use fanfare::model::Scope;
use fanfare_sandbox::Sandbox;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    api::import_list,
    harness::{
        Db, Site, eventually, on_both,
        redis::Redis,
        rig::Rig,
        web::{Client, Server},
    },
    messages::code,
};

on_both!(
    old_callers_keep_their_app_through_a_reload,
    old_callers_keep_their_app_through_a_stop,
    old_callers_follow_the_only_app_to_its_new_name,
);

/// Adds the app `another`, which sorts before `demo`.
pub fn add_app(site: &Site, sandbox: &Sandbox) {
    let settings = std::fs::read_to_string(site.path("fanfare.toml")).unwrap();
    let fcm = sandbox.app_config("another").fcm;
    site.write("fanfare.toml", format!("{settings}\n[apps.another.fcm]\n{fcm}"));
}

async fn reload(rig: &Rig, server: &Server) {
    let reloads = || rig.log().matches("reloaded the settings").count();
    let before = reloads();
    server.daemon.signal(Signal::HUP);
    eventually("the reload", async || (reloads() > before).then_some(())).await;
}

async fn assert_means_demo(rig: &Rig, old: &Client<'_>, redis: &Redis) {
    assert_eq!(old.send("POST /messages", json!(code(0))).await["app"], "demo");
    assert_eq!(old.call("GET /messages/otp-0").await["app"], "demo");
    old.send("POST /devices", json!({"msisdn": "+923007654321", "provider": "fcm", "token": "new"})).await;
    assert!(rig.run("device export --app demo").await.contains(",new,"));
    let list = import_list(old, "msisdn\n+923007654321\n").await;
    let campaign = json!({"list_id": list, "title": "Hello", "body": "World"});
    assert_eq!(old.send("POST /campaigns", campaign).await["app"], "demo");

    redis.push(&[json!(code(1)).to_string()]).await;
    rig.accepted(2).await;
    assert_eq!(redis.entries(":dead").await, [""; 0]);
}

async fn old_callers_keep_their_app_through_a_reload(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm")]).await;
    let redis = Redis::start(&rig);
    let server = rig.serve().await;
    let old = server.key(Scope::Admin).await;
    add_app(&rig, &rig.sandbox);
    reload(&rig, &server).await;
    assert_means_demo(&rig, &old, &redis).await;

    // The default is no limit, and a key from the time of two apps has none.
    let mut named = json!(code(0));
    named["app"] = "another".into();
    assert_eq!(old.send("POST /messages", named).await["app"], "another");
    let new = server.bearer(rig.run("key add new --scope messages").await.trim());
    assert_eq!(new.refused("POST /messages", json!(code(0)), 422).await["field"], "app");
    assert_eq!(rig.run("key list").await.matches("default app demo").count(), 1);
}

async fn old_callers_keep_their_app_through_a_stop(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm")]).await;
    let redis = Redis::start(&rig);
    rig.run("worker --once").await;
    let secret = rig.run("key add old --scope admin").await;
    // One start with only the other app takes nothing from the first.
    let settings = std::fs::read_to_string(rig.path("fanfare.toml")).unwrap();
    rig.write("fanfare.toml", settings.replace("[apps.demo.", "[apps.another."));
    rig.run("worker --once").await;
    rig.write("fanfare.toml", settings);
    add_app(&rig, &rig.sandbox);
    let server = rig.serve().await;
    assert_means_demo(&rig, &server.bearer(secret.trim()), &redis).await;
}

async fn old_callers_follow_the_only_app_to_its_new_name(db: Db) {
    let mut rig = Rig::new(db, 2, &[(1, "fcm")]).await;
    // They name the app.
    rig.overrides.clear();
    let redis = Redis::start(&rig);
    let settings = std::fs::read_to_string(rig.path("fanfare.toml")).unwrap();
    rig.write("fanfare.toml", settings.replace("[apps.demo.", "[apps.trial."));
    let server = rig.serve().await;
    let old = server.key(Scope::Admin).await;
    rig.write("fanfare.toml", settings);
    reload(&rig, &server).await;
    add_app(&rig, &rig.sandbox);
    reload(&rig, &server).await;
    assert_means_demo(&rig, &old, &redis).await;
}
