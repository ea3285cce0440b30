//! What the settings and the kind of send put into the providers' requests.

use std::{collections::HashMap, path::Path};

use fanfare::{
    Config,
    Provider::{self, Apns, Fcm, Huawei},
};
use fanfare_sandbox::Population;
use serde_json::{Value, json};

use crate::harness::{Db, rig::Rig};

async fn rig(types: &str) -> Rig {
    let rig = Rig::new(Db::Sqlite, 1, &[(1, "fcm+huawei+apns")]).await;
    rig.configure(&format!("{}\n{types}", rig.sandbox.config_with_apns()));
    rig
}

fn last_request(rig: &Rig, provider: Provider) -> Value {
    rig.sandbox
        .tally()
        .log
        .into_iter()
        .rfind(|entry| entry.provider == provider && !entry.probe)
        .unwrap()
        .body
}

fn with_type(keys: &str) -> anyhow::Result<Config> {
    Config::parse(&format!("[types.offer]\n{keys}"), Path::new(""), HashMap::new())
}

#[tokio::test]
async fn iphones_sound_unless_the_type_says_otherwise() {
    let rig = rig("[types]\ncoin.sound = 'coin.caf'\nempty.sound = ''\noff.sound = false").await;
    for (kind, sound) in [
        ("urgent", json!("default")),
        ("coin", json!("coin.caf")),
        ("empty", Value::Null),
        ("off", Value::Null),
    ] {
        rig.create(&format!("--now --type {kind}")).await;
        rig.run("worker --once").await;
        assert_eq!(last_request(&rig, Apns)["aps"]["sound"], sound, "{kind}");
        assert_eq!(last_request(&rig, Fcm)["message"]["apns"]["payload"]["aps"]["sound"], sound, "{kind}");
    }
}

#[test]
fn a_variable_can_turn_the_sound_off() {
    let variables = [("FANFARE_TYPES__PROMOTION__SOUND".into(), "false".into())];
    let config = Config::parse("", Path::new(""), variables.into()).unwrap();
    assert_eq!(config.kind("promotion").unwrap().sound, None);
}

#[tokio::test]
async fn tests_share_one_analytics_label_and_are_marked_for_huawei() {
    let rig = rig("").await;
    let id = rig.create("").await;
    rig.run(&format!("campaign test {id} --to {}", Population::number(0))).await;
    let fcm = &last_request(&rig, Fcm)["message"];
    assert_eq!(fcm["fcm_options"]["analytics_label"], "test");
    assert!(fcm["data"]["campaign_id"].as_str().unwrap().starts_with(&format!("test-{id}-")));
    assert_eq!(last_request(&rig, Huawei)["message"]["android"]["target_user_type"], 1);

    rig.run(&format!("campaign schedule {id} --now")).await;
    rig.run("worker --once").await;
    assert_eq!(last_request(&rig, Huawei)["message"]["android"].get("target_user_type"), None);
}

#[test]
fn huaweis_category_and_importance_are_checked_at_load() {
    for (keys, category, importance) in [
        ("category = 'Finance'\nimportance = 'low'", Some("FINANCE"), Some("LOW")),
        ("category = ''\nimportance = 'HIGH'", None, Some("HIGH")),
    ] {
        let kind = &with_type(keys).unwrap().types["offer"];
        assert_eq!((kind.category.as_deref(), kind.importance.as_deref()), (category, importance));
    }
    for (keys, listed) in [("category = 'OFFERS'", "MARKETING, IM"), ("importance = 'LOUD'", "LOW, NORMAL")] {
        let error = with_type(keys).unwrap_err().to_string();
        assert!(error.contains(listed) && error.contains("types.offer"), "{error}");
    }
}
