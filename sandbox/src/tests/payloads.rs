//! The exact requests, and the messages that are refused before any is made.

use serde_json::json;

use super::*;
use fanfare_providers::{
    PayloadError,
    Provider::{Apns, Fcm, Huawei},
};

fn payload(provider: Provider, style: &str, message: &Message) -> Result<Payload, PayloadError> {
    let keys = match provider {
        Fcm => "service_account = 'unread'",
        Huawei => "client_id = 1234567\nclient_secret_file = 'unread'",
        Apns => &format!("key_file = 'unread'\n{APNS_IDS}"),
    };
    settings(provider, &format!("{keys}\n{style}")).unwrap().payload(message)
}

fn body(payload: &Payload) -> Value {
    serde_json::from_slice(&payload.body(&["T".into()])).unwrap()
}

fn request(provider: Provider, style: &str, message: &Message) -> Result<Value, PayloadError> {
    Ok(body(&payload(provider, style, message)?)["message"].take())
}

fn apns_request(style: &str, message: &Message) -> Value {
    let payload = payload(Apns, style, message).unwrap();
    let headers = payload.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    json!({"headers": Value::from_iter(headers), "body": body(&payload)})
}

fn full_message() -> Message {
    Message {
        image: Some("https://cdn.example/a.png".into()),
        link: Some("wallet://offers".into()),
        channel: Some("offers".into()),
        category: Some("MARKETING".into()),
        importance: Some("LOW".into()),
        sent_at: jiff::Timestamp::from_second(1_800_000_000).unwrap(),
        ..message()
    }
}

#[test]
fn fcm_notification_carries_tag_and_lifetime_for_both_platforms() {
    let style = "tap_action = 'OFFER'
        extra.android.notification = { defaultSound = true, channel_id = 'general' }";
    let expected = json!({
        "token": "T",
        "notification":
            {"title": "Weekend bundle", "body": "5 GB until Sunday", "image": "https://cdn.example/a.png"},
        "data": {"campaign_id": "c42", "link": "wallet://offers"},
        "fcm_options": {"analytics_label": "a42"},
        "android": {
            "ttl": "3600s",
            "notification": {"tag": "tag-42", "channel_id": "offers", "click_action": "OFFER", "defaultSound": true},
        },
        "apns": {
            "headers": {"apns-collapse-id": "tag-42", "apns-expiration": "1800003600"},
            "payload": {"aps": {"mutable-content": 1, "sound": "default"}},
            "fcm_options": {"image": "https://cdn.example/a.png"},
        },
    });
    assert_eq!(request(Fcm, style, &full_message()), Ok(expected));
}

#[test]
fn fcm_data_message_is_urgent_and_has_no_tag() {
    let style = "mode = 'data'\ntarget = 'fid'\ndata_keys = { body = 'messageText', campaign_id = '' }";
    let expected = json!({
        "fid": "T",
        "data": {"title": "Weekend bundle", "messageText": "5 GB until Sunday"},
        "fcm_options": {"analytics_label": "a42"},
        "android": {"ttl": "3600s", "priority": "high"},
        "apns": {
            "headers": {"apns-expiration": "3600", "apns-priority": "5", "apns-push-type": "background"},
            "payload": {"aps": {"content-available": 1}},
        },
    });
    assert_eq!(request(Fcm, style, &message()), Ok(expected));
}

#[test]
fn fcm_data_message_can_be_an_alert_on_iphones_alone() {
    let expected = json!({
        "token": "T",
        "data": {
            "title": "Weekend bundle", "body": "5 GB until Sunday", "image": "https://cdn.example/a.png",
            "campaign_id": "c42", "link": "wallet://offers",
        },
        "fcm_options": {"analytics_label": "a42"},
        "android": {"ttl": "3600s", "priority": "high"},
        "apns": {
            "headers": {
                "apns-collapse-id": "tag-42", "apns-expiration": "1800003600",
                "apns-priority": "10", "apns-push-type": "alert",
            },
            "payload": {"aps": {
                "alert": {"title": "Weekend bundle", "body": "5 GB until Sunday"},
                "mutable-content": 1, "sound": "default",
            }},
            "fcm_options": {"image": "https://cdn.example/a.png"},
        },
    });
    assert_eq!(request(Fcm, "mode = 'data'\niphone_alert = true", &full_message()), Ok(expected));
}

#[test]
fn iphones_image_joins_the_options_as_extra_spells_them() {
    let apns =
        request(Fcm, "extra.apns.fcmOptions.analyticsLabel = 'ios'", &full_message()).unwrap()["apns"].take();
    assert_eq!(apns["fcmOptions"], json!({"analyticsLabel": "ios", "image": "https://cdn.example/a.png"}));
    assert_eq!(apns.get("fcm_options"), None);
}

#[test]
fn sound_in_extra_stands_unless_the_message_has_its_own_or_none() {
    for (in_extra, in_message, played) in [
        ("'app.caf'", Some("default"), json!("app.caf")),
        ("{ name = 'app.caf', critical = 1 }", Some("default"), json!({"name": "app.caf", "critical": 1})),
        ("{ name = 'app.caf', critical = 1 }", Some("coin.caf"), json!("coin.caf")),
        ("'default'", None, Value::Null),
    ] {
        let message = Message { sound: in_message.map(Into::into), ..message() };
        let direct = apns_request(&format!("extra.aps.sound = {in_extra}"), &message);
        assert_eq!(direct["body"]["aps"]["sound"], played);
        for mode in ["", "mode = 'data'\niphone_alert = true"] {
            let style = format!("{mode}\nextra.apns.payload.aps.sound = {in_extra}");
            assert_eq!(request(Fcm, &style, &message).unwrap()["apns"]["payload"]["aps"]["sound"], played);
        }
    }
}

#[test]
fn huawei_is_told_which_message_is_a_test() {
    let test = request(Huawei, "", &Message { is_test: true, ..message() }).unwrap();
    assert_eq!(test["android"]["target_user_type"], 1);
}

#[test]
fn huawei_notification_carries_its_data_as_a_string() {
    let style = r#"tap_action = 'link'
        extra = '{"android": {"notification": {"icon": "/raw/logo"}}}'"#;
    let expected = json!({
        "token": ["T"],
        "data": r#"{"campaign_id":"c42","link":"wallet://offers"}"#,
        "android": {"ttl": "3600s", "bi_tag": "c42", "category": "MARKETING", "notification": {
            "title": "Weekend bundle", "body": "5 GB until Sunday", "image": "https://cdn.example/a.png",
            "tag": "tag-42", "channel_id": "offers", "importance": "LOW", "icon": "/raw/logo",
            "click_action": {"type": 1, "intent": "wallet://offers"},
        }},
    });
    assert_eq!(request(Huawei, style, &full_message()), Ok(expected));
}

#[test]
fn huawei_data_message_has_no_notification() {
    let expected = json!({
        "token": ["T"],
        "data": r#"{"body":"5 GB until Sunday","campaign_id":"c42","title":"Weekend bundle"}"#,
        "android": {"ttl": "3600s", "bi_tag": "c42"},
    });
    assert_eq!(request(Huawei, "mode = 'data'", &message()), Ok(expected));
}

#[test]
fn apns_notification_carries_its_data_and_image_beside_the_alert() {
    let expected = json!({
        "headers": {
            "apns-topic": "com.example.wallet", "apns-push-type": "alert", "apns-priority": "10",
            "apns-expiration": "1800003600", "apns-collapse-id": "tag-42",
        },
        "body": {
            "aps": {
                "alert": {"title": "Weekend bundle", "body": "5 GB until Sunday"},
                "mutable-content": 1, "sound": "default",
            },
            "campaign_id": "c42", "link": "wallet://offers", "image": "https://cdn.example/a.png",
        },
    });
    assert_eq!(apns_request("", &full_message()), expected);
}

#[test]
fn apns_data_message_is_a_background_push() {
    let expected = json!({
        "headers": {
            "apns-topic": "com.example.wallet", "apns-push-type": "background", "apns-priority": "5",
            "apns-expiration": "3600",
        },
        "body": {
            "aps": {"content-available": 1},
            "campaign_id": "c42", "title": "Weekend bundle", "text": "5 GB until Sunday",
        },
    });
    assert_eq!(apns_request("mode = 'data'\ndata_keys.body = 'text'", &message()), expected);
    let refusal = payload(Apns, "mode = 'data'\nextra.aps.badge = 1", &message()).unwrap_err();
    assert!(refusal.to_string().starts_with("`extra.aps.badge`"), "{refusal}");
}

#[test]
fn lifetime_is_cut_to_the_providers_limit() {
    let message = Message { lifetime: Duration::MAX, ..message() };
    let ttl = |provider| request(provider, "", &message).unwrap()["android"]["ttl"].take();
    assert_eq!(ANDROID.map(ttl), ["2419200s", "1296000s"]);
    assert_eq!(apns_request("", &message)["headers"]["apns-expiration"], "2592000");
}

#[test]
fn extra_cannot_change_the_target_or_lose_the_tag() {
    for provider in ANDROID {
        for style in [
            "extra.token = 'other'",
            "extra.topic = 'everyone'",
            "extra.android.notification.tag = 'other'",
            "mode = 'data'\nextra.android.notification.icon = 'logo'",
        ] {
            let refusal = request(provider, style, &message()).unwrap_err().to_string();
            assert!(refusal.starts_with("`extra."), "{style}: {refusal}");
        }
        let flattened = request(provider, "extra.android = 'text'", &message()).unwrap();
        assert_eq!(flattened["android"]["notification"]["tag"], "tag-42");
    }
}

#[test]
fn message_that_would_be_refused_says_why() {
    let with_key = |key: &str| Message { data: [(key.into(), "x".into())].into(), ..message() };
    for (provider, message, fault) in [
        (Fcm, with_key("google.a"), "reserves the data key \"google.a\""),
        (Fcm, with_key("from"), "reserves the data key \"from\""),
        (Fcm, Message { tag: "x".repeat(65), ..message() }, "the tag"),
        (Fcm, Message { body: "ب".repeat(2048), ..message() }, "fcm takes 4096"),
        (Fcm, Message { link: Some("offers".into()), ..message() }, "the link"),
        (Huawei, with_key("campaign_id"), "used twice"),
        (Huawei, Message { image: Some("http://cdn.example/a".into()), ..message() }, "the image"),
        (Huawei, Message { title: String::new(), ..message() }, "needs a title"),
        (Apns, with_key("aps"), "reserves the data key \"aps\""),
        (Apns, Message { tag: "a\nb".into(), ..message() }, "apns-collapse-id"),
        (Apns, Message::default(), "needs a title or a body"),
    ] {
        let refusal = request(provider, "", &message).unwrap_err().to_string();
        assert!(refusal.contains(fault), "{refusal}");
    }
}

#[tokio::test]
async fn sandbox_accepts_the_fullest_message_in_either_mode() {
    for (provider, mode) in ALL
        .into_iter()
        .flat_map(|p| [(p, fanfare_providers::Mode::Notification), (p, fanfare_providers::Mode::Data)])
    {
        let mut rig = Rig::start(provider).await;
        match &mut rig.settings {
            Settings::Fcm(fcm) => fcm.mode = mode,
            Settings::Huawei(huawei) => huawei.mode = mode,
            Settings::Apns(apns) => apns.mode = mode,
        }
        let mut message = full_message();
        message.body += &"x".repeat(rig.settings.payload(&message).unwrap().bytes_left());
        rig.payload = rig.settings.payload(&message).unwrap();
        assert_eq!(rig.verdict("T").await, Verdict::Accepted);
        assert_eq!(rig.sandbox.tally().log[0].body, body(&rig.payload));
    }
}
