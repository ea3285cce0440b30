//! Settings and key files, right and wrong.

use std::path::Path;

use super::*;
use fanfare_providers::Provider::{Apns, Fcm, Huawei};

#[test]
fn defaults_apply_and_numbers_may_come_as_text() {
    let pace = |provider, toml: &str| {
        let settings = settings(provider, toml).unwrap();
        (settings.rate().get(), settings.ramp_up().as_millis())
    };
    assert_eq!(pace(Fcm, "service_account = 'k'"), (8000, 60_000));
    assert_eq!(pace(Fcm, "service_account = 'k'\nrate = '20'\nramp_up = '250ms'"), (20, 250));
    assert_eq!(pace(Huawei, "client_id = '1'\nclient_secret_file = 'k'"), (5000, 0));
    assert_eq!(pace(Apns, &format!("key_file = 'k'\n{APNS_IDS}")), (5000, 0));
}

#[test]
fn background_pushes_to_iphones_draw_advice() {
    let apns = format!("key_file = 'k'\n{APNS_IDS}");
    for (provider, keys, style, named) in [
        (Fcm, "service_account = 'k'", "", None),
        (Fcm, "service_account = 'k'", "mode = 'data'", Some("`iphone_alert = true`")),
        (Fcm, "service_account = 'k'", "mode = 'data'\niphone_alert = true", None),
        (Huawei, "client_id = 1\nclient_secret_file = 'k'", "mode = 'data'", None),
        (Apns, &apns, "", None),
        (Apns, &apns, "mode = 'data'", Some("`mode`")),
    ] {
        let advice = settings(provider, &format!("{keys}\n{style}")).unwrap().advice();
        assert_eq!(advice.is_some(), named.is_some(), "{provider}: {style}");
        assert!(advice.zip(named).is_none_or(|(advice, named)| advice.contains(named)));
    }
}

#[test]
fn mistaken_setting_is_named() {
    for (provider, toml, named) in [
        (Fcm, "service_account = 'k'\nrates = 5", "rates"),
        (Fcm, "service_account = 'k'\nrate = 0", "rate"),
        (Fcm, "service_account = 'k'\nramp_up = 60", "\"10s\""),
        (Fcm, "service_account = 'k'\nendpoint = 'http://push.example'", "loopback"),
        (Fcm, "service_account = 'k'\nextra = '[]'", "`extra`"),
        (Huawei, "client_id = 'abc'\nclient_secret_file = 'k'", "`client_id`"),
        (Apns, "key_file = 'k'\nkey_id = 'short'\nteam_id = 'TEAM123456'\ntopic = 'a.b'", "10 letters"),
        (Apns, "key_file = 'k'\nkey_id = 'KEY1234567'\nteam_id = 1234567890\ntopic = 'a b'", "bundle id"),
    ] {
        let error = settings(provider, toml).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn faulty_key_file_is_named_and_not_quoted() {
    let dir = TempDir::new().unwrap();
    let network = Network::new(None, DEADLINE).unwrap();
    let account = r#"{"project_id": "p", "client_email": "e", "token_uri": "https://localhost", "private_key": "HUSH"}"#;
    for (provider, contents, fault) in [
        (Fcm, None, "`service_account`"),
        (Fcm, Some("HUSH"), "is not JSON"),
        (Fcm, Some(r#"["HUSH"]"#), "no `project_id`"),
        (Fcm, Some(account), "not an RSA key"),
        (Huawei, Some("secret: HUSH"), "is not a client secret"),
        (Huawei, Some("\n"), "is not a client secret"),
        (Apns, Some("HUSH"), "is not an APNs key"),
    ] {
        if let Some(contents) = contents {
            fs::write(dir.path().join("key"), contents).unwrap();
        }
        let toml = match provider {
            Fcm => "service_account = 'key'",
            Huawei => "client_id = 1\nclient_secret_file = 'key'\ntoken_endpoint = 'https://localhost'",
            Apns => &format!("key_file = 'key'\n{APNS_IDS}"),
        };
        let toml = toml.replace("'key'", &format!("{:?}", dir.path().join("key")));
        let settings = settings(provider, &format!("{toml}\nendpoint = 'https://localhost'")).unwrap();
        let error = settings.connect(&network).err().unwrap().to_string();
        assert!(error.starts_with(dir.path().join("key").to_str().unwrap()), "{error}");
        assert!(error.contains(fault) && !error.contains("HUSH"), "{error}");
    }
}

#[test]
fn unusable_ca_file_or_proxy_is_refused() {
    let not_pem = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml");
    assert!(Network::new(Some(&not_pem), DEADLINE).err().unwrap().to_string().contains("no certificate"));
    let error =
        Network::through_proxy(None, DEADLINE, "socks5://u:HUSH@localhost").err().unwrap().to_string();
    assert!(error.contains("HTTPS_PROXY") && !error.contains("HUSH"), "{error}");
}
