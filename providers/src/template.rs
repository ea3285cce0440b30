//! Payloads that differ only in their text, without building JSON for each.
//!
//! One payload is built with a mark in place of each text, and cut at the marks. So the provider's own
//! code still decides where every text goes.

use crate::{Message, Payload, PayloadError, Settings, style};

pub struct PayloadTemplate {
    /// A provider may open an `https` link in another way than the app's own, so there is a cut for each.
    cuts: [Result<Cut, PayloadError>; 2],
    has_link: bool,
}

struct Cut {
    blank: Payload,
    /// What comes before each text, which text it is, and how many JSON strings deep it lies.
    pieces: Vec<(String, usize, usize)>,
    tail: String,
}

impl PayloadTemplate {
    /// For messages like `model`, whose title, body, link and data values are to be replaced.
    pub fn new(settings: &Settings, model: &Message) -> Self {
        let cuts = ["app", "https"].map(|scheme| Cut::new(settings, model, scheme));
        Self { cuts, has_link: model.link.is_some() }
    }

    /// `texts` are the title, the body, the link if the model has one, and the data's values in key order.
    pub fn fill(&self, texts: &[impl AsRef<str>]) -> Result<Payload, PayloadError> {
        let text = |index: usize| texts.get(index).map_or("", AsRef::as_ref);
        let is_https = self.has_link && style::parse_link(text(2))?.scheme() == "https";
        let Cut { blank, pieces, tail } = self.cuts[usize::from(is_https)].as_ref().map_err(Clone::clone)?;
        let mut fields = String::with_capacity(blank.fields().len() + 128);
        for (before, index, depth) in pieces {
            fields.push_str(before);
            push_escaped(&mut fields, text(*index), *depth);
        }
        fields.push_str(tail);
        blank.with_fields(fields)
    }
}

impl Cut {
    fn new(settings: &Settings, model: &Message, scheme: &str) -> Result<Self, PayloadError> {
        // It is a URL, as a link must be, and how its quote is escaped shows how deep it lies.
        let prefix = format!("{scheme}://{:x}/", rand::random::<u32>());
        let mut marked = model.clone();
        let Message { title, body, link, data, .. } = &mut marked;
        for (index, text) in [title, body].into_iter().chain(link).chain(data.values_mut()).enumerate() {
            *text = format!("{prefix}{index}\"");
        }
        let blank = settings.payload(&marked)?;

        let mut parts = blank.fields().split(&prefix);
        let mut pieces = Vec::new();
        let mut before = parts.next().unwrap_or_default();
        for (mark, after) in parts.filter_map(|part| part.split_once('"')) {
            let index = mark.trim_end_matches('\\');
            let depth = (mark.len() - index.len() + 1).ilog2() as usize;
            pieces.push((before.to_owned(), index.parse().expect("a mark holds its index"), depth));
            before = after;
        }
        Ok(Self { tail: before.to_owned(), pieces, blank })
    }
}

fn push_escaped(out: &mut String, text: &str, depth: usize) {
    if depth == 0 || text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        return out.push_str(text);
    }
    let quoted = serde_json::Value::from(text).to_string();
    push_escaped(out, &quoted[1..quoted.len() - 1], depth - 1);
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_filled_template_is_the_payload_that_would_have_been_built() {
        let each = ["notification", "data"].into_iter().flat_map(|mode| {
            let huawei = json!({"client_id": "1", "client_secret_file": "none", "mode": mode});
            let fcm = json!({"service_account": "none", "mode": mode, "iphone_alert": true});
            let apns = json!({
                "key_file": "none", "key_id": "KEY1234567", "team_id": "TEAM123456", "topic": "a.b", "mode": mode,
            });
            [Settings::Fcm(from_value(fcm).unwrap()), Settings::Huawei(from_value(huawei).unwrap()), Settings::Apns(from_value(apns).unwrap())]
        });
        let long = "x".repeat(3000);
        for settings in each {
            for text in ["plain", "\"q\" \\ \n {{ سلام }} \u{1}", &long] {
                for link in ["https://example.com/?a=\"1\"", "wallet://offer", "no link"] {
                    let message = Message {
                        title: text.into(),
                        body: format!("b{text}"),
                        link: Some(link.into()),
                        data: [("offer".into(), format!("d{text}"))].into(),
                        ..Message::default()
                    };
                    let texts = [text, &message.body, link, &message.data["offer"]];
                    assert_eq!(
                        PayloadTemplate::new(&settings, &message).fill(&texts),
                        settings.payload(&message)
                    );
                }
            }
        }
    }
}
