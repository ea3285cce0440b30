//! A message in APNs' terms: `aps` with the data beside it, and headers for the rest.

use http::{HeaderName, HeaderValue};
use serde_json::json;

use super::Settings;
use crate::{Message, Mode, Payload, PayloadError, Provider, alert, style::add_part};

const LONGEST_LIFETIME_SECONDS: u64 = 30 * 24 * 3600;
/// The push type must match the payload, and a background push shows nothing.
const RESERVED_IN_DATA_MODE: &[&str] = &["/aps/alert", "/aps/badge", "/aps/sound"];

pub(crate) fn payload(settings: &Settings, message: &Message) -> Result<Payload, PayloadError> {
    let mut own = settings.data_keys.data(message, settings.mode)?;
    let (defaults, aps, reserved) = match settings.mode {
        Mode::Notification if message.title.is_empty() && message.body.is_empty() => {
            return Err(PayloadError::Invalid(
                "title",
                "an APNs notification needs a title or a body; give one".into(),
            ));
        }
        // An alert has no place for an image: the app's extension fetches it, if it may alter the alert.
        Mode::Notification => {
            add_part(&mut own, &settings.data_keys.image, message.image.as_deref())?;
            (alert::defaults(message), json!({"alert": alert::text(message)}), &[][..])
        }
        Mode::Data => (json!({}), json!({"content-available": 1}), RESERVED_IN_DATA_MODE),
    };
    if own.insert("aps".into(), aps).is_some() {
        return Err(PayloadError::Invalid(
            "data",
            r#"APNs reserves the data key "aps"; choose another"#.into(),
        ));
    }
    let mut fields = settings.extra.between(json!({"aps": defaults}), own.into(), settings.mode, reserved)?;
    if settings.mode == Mode::Notification {
        alert::overrule_sound(fields.get_mut("aps"), message);
    }
    Payload::without_tokens(Provider::Apns, headers(settings, message)?, fields, message.validate_only)
}

fn headers(settings: &Settings, message: &Message) -> Result<Vec<(HeaderName, HeaderValue)>, PayloadError> {
    let (push_type, priority, tag) = match settings.mode {
        Mode::Notification => ("alert", "10", alert::collapse_id(message)?),
        Mode::Data => ("background", "5", None),
    };
    let expiration = match message.lifetime.as_secs().min(LONGEST_LIFETIME_SECONDS) {
        // Apple's way to ask for one attempt and no storage.
        0 => 0,
        lifetime => message.sent_at.as_second().saturating_add_unsigned(lifetime),
    };
    let header = |(name, value): (&'static str, &str)| match HeaderValue::from_str(value) {
        Ok(value) => Ok((HeaderName::from_static(name), value)),
        Err(_) => {
            Err(PayloadError::Invalid("body", format!("{value:?} cannot be sent as {name}; use plain text")))
        }
    };
    [
        ("apns-topic", &*settings.topic),
        ("apns-push-type", push_type),
        ("apns-priority", priority),
        ("apns-expiration", &expiration.to_string()),
    ]
    .into_iter()
    .chain(tag.map(|tag| ("apns-collapse-id", tag)))
    .map(header)
    .collect()
}
