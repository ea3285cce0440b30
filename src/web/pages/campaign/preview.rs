//! What stands beside the form while a message is typed.

use askama::Template;

use super::{phone::Phone, typed};
use crate::{
    Fanfare, Refusal,
    campaign::{self, LanguageValue, SAMPLE},
    model::{Content, List},
    web::pages::{filters, form::Form},
};

const MOST_VALUES: usize = 15;

#[derive(Template)]
#[template(path = "campaign/preview.html")]
pub struct Preview {
    phone: Phone,
    /// The bytes that are left, or why the message cannot be sent.
    room: Result<usize, Refusal>,
    /// Those of the language column, if one is chosen.
    values: Vec<LanguageValue>,
    is_sample: bool,
}

impl Preview {
    pub async fn of(fanfare: &Fanfare, list: &List, form: &Form) -> anyhow::Result<Self> {
        let (name, app) = fanfare.config.app(form.given("app"))?;
        let attempt = async {
            let content = so_far(typed::content(form, &Content::default())?);
            content.check_limits()?;
            let phone = Phone::for_list(fanfare, name, list.id, &content).await?;
            let kind = fanfare.config.kind(form.text("type"))?;
            let room = content.check_columns(&list.summary.columns).and(content.check(
                app,
                kind,
                fanfare.store.now(),
            ));
            anyhow::Ok((phone, room))
        };
        let (phone, room) = match attempt.await {
            Ok(shown) => shown,
            Err(error) => (Phone::as_written(name, &so_far(typed::wording(form))), Err(error.downcast()?)),
        };
        let values = match form.given("language_column") {
            Some(column) => campaign::language_values(fanfare, list, column).await?,
            None => Vec::new(),
        };
        Ok(Self { phone, room, values, is_sample: list.summary.total > SAMPLE as u64 })
    }
}

/// A part that has not been written yet is no mistake while somebody is still typing.
fn so_far(mut content: Content) -> Content {
    let translations = content.translations.values_mut().map(|text| (&mut text.title, &mut text.body));
    for (title, body) in translations.chain([(&mut content.title, &mut content.body)]) {
        for (text, stand_in) in [(title, "Title"), (body, "The message appears here as you write it.")] {
            if text.is_empty() {
                *text = stand_in.into();
            }
        }
    }
    content.language_column.take_if(|_| content.translations.is_empty());
    content
}
