//! A message in Huawei's terms.

use serde_json::{Value, json};

use super::Settings;
use crate::{
    Message, Mode, Payload, PayloadError, Provider,
    style::{given, is_https},
};

const LONGEST_LIFETIME_SECONDS: u64 = 15 * 24 * 3600;

pub(crate) fn payload(settings: &Settings, message: &Message) -> Result<Payload, PayloadError> {
    // Huawei does not say that it takes a lifetime of zero.
    let lifetime = message.lifetime.as_secs().clamp(1, LONGEST_LIFETIME_SECONDS);
    let mut own = json!({
        "data": settings.data_keys.data(message, settings.mode)?,
        "android": {
            "ttl": format!("{lifetime}s"),
            "bi_tag": given(&message.label),
            "category": message.category,
            // Exempts a tester's phone from the daily cap, past which Huawei drops messages silently.
            "target_user_type": message.is_test.then_some(1),
        },
    });
    let defaults = match settings.mode {
        Mode::Notification => {
            own["android"]["notification"] = notification(message)?;
            let click_action = click_action(settings.tap_action.as_deref(), message.link.as_deref());
            json!({"android": {"notification": {"click_action": click_action}}})
        }
        Mode::Data => Value::Null,
    };
    let mut fields = settings.extra.between(defaults, own, settings.mode, &[])?;
    // Huawei takes the data as JSON inside a string.
    if let Some(data) = fields.get_mut("data") {
        *data = data.to_string().into();
    }
    Payload::new(Provider::Huawei, "token", fields, message.validate_only)
}

fn notification(message: &Message) -> Result<Value, PayloadError> {
    if message.title.is_empty() || message.body.is_empty() {
        return Err(PayloadError::Invalid(
            "title",
            "a Huawei notification needs a title and a body; give both".into(),
        ));
    }
    Ok(json!({
        "title": message.title,
        "body": message.body,
        "image": message.image,
        "tag": given(&message.tag),
        "channel_id": message.channel,
        "importance": message.importance,
    }))
}

/// Type 1 opens a page of the app, 2 a web page, and 3 the app itself.
fn click_action(tap_action: Option<&str>, link: Option<&str>) -> Value {
    let destination = if tap_action == Some("link") { link } else { tap_action };
    match destination {
        None => json!({"type": 3}),
        Some(url) if is_https(url) => json!({"type": 2, "url": url}),
        Some(intent) if intent.contains(':') => json!({"type": 1, "intent": intent}),
        Some(action) => json!({"type": 1, "action": action}),
    }
}
