//! The sandbox's own files and control routes.

use std::{collections::BTreeMap, os::unix::fs::PermissionsExt};

use serde_json::json;

use super::*;
use crate::Totals;

#[tokio::test]
async fn files_are_private_and_outlast_a_restart() {
    for provider in ALL {
        let mut rig = Rig::start(provider).await;
        rig.switch_to(app_settings(&rig.sandbox, "my/app", provider));
        for file in fs::read_dir(&rig.dir).unwrap() {
            assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }

        let listen = rig.sandbox.url().trim_start_matches("https://").parse().unwrap();
        rig.sandbox.refuse_connections(true).await.unwrap();
        rig.sandbox = Sandbox::start(rig.dir.path(), Options { listen, ..Options::default() }).await.unwrap();
        assert_eq!(rig.verdict("plain").await, Verdict::Accepted);
    }
}

#[tokio::test]
async fn config_points_both_providers_at_the_sandbox() {
    let rig = Rig::start(Provider::Fcm).await;
    let config: Value = from_toml(&rig.sandbox.config()).unwrap();
    assert_eq!(config["ca_file"], json!(rig.sandbox.ca_file()));
    for endpoint in ["fcm/endpoint", "huawei/endpoint", "huawei/token_endpoint"] {
        let url = config.pointer(&format!("/apps/demo/{endpoint}")).unwrap().as_str().unwrap();
        assert!(url.starts_with("https://127.0.0.1:"), "{url}");
    }
}

#[tokio::test]
async fn another_process_can_drive_it() {
    let rig = Rig::warm(Provider::Fcm).await;
    let http = rig.network.http();
    let url = |path| format!("{}/sandbox/{path}", rig.sandbox.url());
    let put = async |faults| http.put(url("faults/fcm")).json(&faults).send().await.unwrap().status();

    assert_eq!(put(json!({"bad_gateways": true})).await, 400);
    assert_eq!(put(json!(Faults { latency: Some(DEADLINE), ..Faults::default() })).await, 204);
    assert_eq!(put(json!({"bad_gateway": true, "latency": "1ms"})).await, 204);
    assert_eq!(rig.verdict("plain").await, OUTAGE);
    let totals: BTreeMap<Provider, Totals> =
        http.get(url("tally")).send().await.unwrap().json().await.unwrap();
    assert_eq!(totals[&Provider::Fcm], rig.totals());

    http.post(url("reset")).send().await.unwrap();
    assert_eq!((rig.verdict("plain").await, rig.totals().requests), (Verdict::Accepted, 1));
}

#[tokio::test]
async fn probes_pass_while_real_sends_fail() {
    for provider in ALL {
        let mut rig = Rig::start(provider).await;
        rig.set(Faults { sends_fail: true, ..Faults::default() });
        assert_eq!(rig.verdict("plain").await, ERROR);
        rig.payload = rig.settings.payload(&Message { validate_only: true, ..message() }).unwrap();
        assert_eq!((rig.verdict("plain").await, rig.totals().accepted), (Verdict::Accepted, 0));
    }
}

#[tokio::test]
async fn one_request_is_throttled_after_so_many_devices() {
    let rig = Rig::start(Provider::Fcm).await;
    rig.set(Faults { throttle_once_after: Some(2), ..Faults::default() });
    for sent in 0..6 {
        let expected = if sent == 2 { Verdict::Throttled { retry_after: None } } else { Verdict::Accepted };
        assert_eq!(rig.verdict("plain").await, expected, "{sent}");
    }
}

#[tokio::test]
async fn foreign_client_is_held_to_fcms_rules() {
    let rig = Rig::start(Provider::Fcm).await;
    let bearer = rig.sandbox.access_token("demo");
    for (project, body, status) in [
        ("demo", json!({"validateOnly": true, "message": {"token": "T", "fcmOptions": {}}}), 200),
        ("other", json!({"message": {"token": "T"}}), 403),
        ("demo", json!({"message": {"token": "T", "colour": "red"}}), 400),
        ("demo", json!({"message": {"token": "T", "data": {"count": 1}}}), 400),
        ("demo", json!({"message": {"token": "T", "android": {"ttl": "1h"}}}), 400),
        ("demo", json!({"message": {}}), 400),
    ] {
        let url = format!("{}/v1/projects/{project}/messages:send", rig.sandbox.url());
        let response = rig.network.http().post(url).bearer_auth(&bearer).json(&body).send().await.unwrap();
        assert_eq!(response.status(), status, "{body}");
    }
}
