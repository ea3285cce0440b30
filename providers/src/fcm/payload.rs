//! A message in FCM's terms, for Android phones and iPhones alike.

use serde_json::{Map, Value, json};

use super::Settings;
use crate::{Message, Mode, Payload, PayloadError, Provider, alert, style::given};

const LONGEST_LIFETIME_SECONDS: u64 = 28 * 24 * 3600;
/// Fields that would displace the tag, or repeat one of ours under its other spelling.
const RESERVED: &[&str] = &["/apns/headers/apns-collapse-id", "/androidV2", "/android_v2", "/fcmOptions"];

pub(crate) fn payload(settings: &Settings, message: &Message) -> Result<Payload, PayloadError> {
    let lifetime = message.lifetime.as_secs().min(LONGEST_LIFETIME_SECONDS);
    let expiration = message.sent_at.as_second().saturating_add_unsigned(lifetime);
    let mut own = json!({
        "data": settings.data_keys.data(message, settings.mode)?,
        "fcm_options": {"analytics_label": analytics_label(&message.analytics_label)},
        "android": {"ttl": format!("{lifetime}s")},
        "apns": {"headers": {"apns-expiration": expiration.to_string()}},
    });
    let mut defaults = match settings.mode {
        Mode::Notification => {
            own["notification"] =
                json!({"title": given(&message.title), "body": given(&message.body), "image": message.image});
            own["android"]["notification"] =
                json!({"tag": given(&message.tag), "channel_id": message.channel});
            json!({"android": {"notification": {"click_action": settings.tap_action}}})
        }
        // Only high priority wakes an Android phone.
        Mode::Data => json!({"android": {"priority": "high"}}),
    };
    defaults["apns"] = if settings.alerts_iphones() {
        add_alert(&mut own["apns"], settings, message)?
    } else {
        // Apple demands low priority for data.
        json!({
            "headers": {"apns-priority": "5", "apns-push-type": "background"},
            "payload": {"aps": {"content-available": 1}},
        })
    };
    let mut fields = settings.extra.between(defaults, own, settings.mode, RESERVED)?;
    if settings.alerts_iphones() {
        alert::overrule_sound(
            fields.get_mut("apns").and_then(|apns| apns.pointer_mut("/payload/aps")),
            message,
        );
    }
    check_data(&fields)?;
    Payload::new(Provider::Fcm, settings.target.into(), fields, message.validate_only)
}

/// Adds the message's own fields to `apns`, and returns those that `extra` may change.
fn add_alert(apns: &mut Value, settings: &Settings, message: &Message) -> Result<Value, PayloadError> {
    apns["headers"]["apns-collapse-id"] = json!(alert::collapse_id(message)?);
    // One field must not go out under both its spellings.
    let options = if settings.extra.has("/apns/fcmOptions") { "fcmOptions" } else { "fcm_options" };
    apns[options] = json!({"image": message.image});
    let mut defaults = json!({"payload": {"aps": alert::defaults(message)}});
    // FCM makes these itself only for a message that has a notification.
    if settings.mode == Mode::Data {
        apns["payload"] = json!({"aps": {"alert": alert::text(message)}});
        defaults["headers"] = json!({"apns-priority": "10", "apns-push-type": "alert"});
    }
    Ok(defaults)
}

/// A label that FCM would refuse is left out of its analytics rather than fail the message.
fn analytics_label(label: &str) -> Option<&str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~%".contains(&byte);
    given(label).filter(|label| label.len() <= 50 && label.bytes().all(allowed))
}

fn check_data(fields: &Map<String, Value>) -> Result<(), PayloadError> {
    for (key, value) in fields.get("data").and_then(Value::as_object).into_iter().flatten() {
        let reserved = matches!(key.as_str(), "" | "from" | "message_type" | "collapse_key")
            || key.starts_with("google")
            || key.starts_with("gcm");
        if reserved {
            return Err(PayloadError::Invalid(
                "data",
                format!("FCM reserves the data key {key:?}; choose another"),
            ));
        }
        if !value.is_string() {
            return Err(PayloadError::Invalid(
                "data",
                format!("FCM's data is text; put `extra.data.{key}` in quotes"),
            ));
        }
    }
    Ok(())
}
