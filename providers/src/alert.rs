//! What an iPhone shows and plays, whether APNs or FCM carries it.

use serde_json::{Value, json};

use crate::{Message, PayloadError, style::given};

/// The tag as Apple takes it.
pub(crate) fn collapse_id(message: &Message) -> Result<Option<&str>, PayloadError> {
    const LONGEST: usize = 64;
    if message.tag.len() > LONGEST {
        return Err(PayloadError::Invalid("body", format!("the tag is over {LONGEST} bytes; shorten it")));
    }
    Ok(given(&message.tag))
}

/// The value of `aps.alert`.
pub(crate) fn text(message: &Message) -> Value {
    json!({"title": given(&message.title), "body": given(&message.body)})
}

/// The fields of `aps` that `extra` may change. An image is shown only if the app's extension may alter
/// the notification.
pub(crate) fn defaults(message: &Message) -> Value {
    json!({"sound": message.sound, "mutable-content": message.image.as_ref().map(|_| 1)})
}

/// `extra` says what the app's default sound is. A message that has another, or none, overrules it.
pub(crate) fn overrule_sound(aps: Option<&mut Value>, message: &Message) {
    let Some(Value::Object(aps)) = aps else { return };
    match message.sound.as_deref() {
        Some(Message::DEFAULT_SOUND) => {}
        Some(sound) => drop(aps.insert("sound".into(), sound.into())),
        None => drop(aps.remove("sound")),
    }
}
