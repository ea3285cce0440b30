//! How an app that has already shipped expects its messages, whichever provider carries them.

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Message, PayloadError};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The system shows the message.
    #[default]
    Notification,
    /// The app receives the text as data and decides what to show.
    Data,
}

/// Where the app looks for each part of a message in its data. An empty name leaves that part out.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DataKeys {
    pub title: String,
    pub body: String,
    pub image: String,
    pub link: String,
    pub campaign_id: String,
}

impl Default for DataKeys {
    fn default() -> Self {
        Self {
            title: "title".into(),
            body: "body".into(),
            image: "image".into(),
            link: "link".into(),
            campaign_id: "campaign_id".into(),
        }
    }
}

impl DataKeys {
    /// The message's own data, and beside it each part that no notification carries.
    pub(crate) fn data(&self, message: &Message, mode: Mode) -> Result<Map<String, Value>, PayloadError> {
        let mut parts =
            vec![(&self.campaign_id, given(&message.label)), (&self.link, message.link.as_deref())];
        if mode == Mode::Data {
            parts.push((&self.title, given(&message.title)));
            parts.push((&self.body, given(&message.body)));
            parts.push((&self.image, message.image.as_deref()));
        }
        let mut data: Map<_, _> =
            message.data.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect();
        for (key, value) in parts {
            add_part(&mut data, key, value)?;
        }
        Ok(data)
    }
}

/// Puts a part of the message into its data, unless the part is absent or its key is empty.
pub(crate) fn add_part(
    data: &mut Map<String, Value>,
    key: &str,
    part: Option<&str>,
) -> Result<(), PayloadError> {
    if let (Some(key), Some(part)) = (given(key), part)
        && data.insert(key.into(), part.into()).is_some()
    {
        return Err(PayloadError::Invalid(
            "data",
            format!("the data key {key:?} is used twice; choose another, or rename it in `data_keys`"),
        ));
    }
    Ok(())
}

/// Provider JSON to merge into every message: a table, or a string that holds a JSON object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Extra(Value);

impl TryFrom<Value> for Extra {
    type Error = String;

    fn try_from(mut value: Value) -> Result<Self, String> {
        if let Value::String(text) = &value {
            value = serde_json::from_str(text).map_err(|error| format!("`extra` is not JSON: {error}"))?;
        }
        if !value.is_object() {
            return Err("`extra` must be a table, or a string that holds a JSON object".into());
        }
        Ok(Self(value))
    }
}

impl Extra {
    pub(crate) fn has(&self, pointer: &str) -> bool {
        self.0.pointer(pointer).is_some()
    }

    /// Lays this over `defaults`, and the message's `own` fields over both. It may not touch the
    /// target, the data as a whole, or the provider's `reserved` JSON pointers.
    pub(crate) fn between(
        &self,
        defaults: Value,
        own: Value,
        mode: Mode,
        reserved: &[&str],
    ) -> Result<Map<String, Value>, PayloadError> {
        let always = ["/token", "/fid", "/topic", "/condition", "/android/data", "/android/notification/tag"];
        // Either would turn a data message into a notification without a tag.
        let display: &[_] =
            if mode == Mode::Data { &["/notification", "/android/notification"] } else { &[] };
        if let Some(path) = always.iter().chain(display).chain(reserved).find(|path| self.has(path)) {
            let path = path.replace('/', ".");
            return Err(PayloadError::Invalid(
                "data",
                format!("`extra{path}` is not allowed here; remove it"),
            ));
        }
        let mut message = Map::new();
        for layer in [defaults, self.0.clone(), own] {
            if let Value::Object(layer) = layer {
                merge(&mut message, layer);
            }
        }
        Ok(message)
    }
}

/// Merges deeply. A null or an empty object adds nothing, so an absent part needs no special case.
fn merge(base: &mut Map<String, Value>, layer: Map<String, Value>) {
    for (name, value) in layer {
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                let mut merged = match base.remove(&name) {
                    Some(Value::Object(existing)) => existing,
                    _ => Map::new(),
                };
                merge(&mut merged, fields);
                if !merged.is_empty() {
                    base.insert(name, merged.into());
                }
            }
            value => {
                base.insert(name, value);
            }
        }
    }
}

pub(crate) fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub(crate) fn is_https(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.scheme() == "https")
}

pub(crate) fn check_urls(message: &Message) -> Result<(), PayloadError> {
    if let Some(image) = message.image.as_ref().filter(|image| !is_https(image)) {
        return Err(PayloadError::Invalid("image", format!("the image {image:?} must be an https:// URL")));
    }
    message.link.as_deref().map(parse_link).transpose().map(drop)
}

/// The refusal does not quote the link, which may be made of a customer's data.
pub(crate) fn parse_link(link: &str) -> Result<Url, PayloadError> {
    let fault = "the link is not a URL; begin it with https:// or the app's own scheme";
    Url::parse(link).map_err(|_| PayloadError::Invalid("link", fault.into()))
}
