//! The flags that several of the campaign commands have, or that fill one of the operations' types.

use std::time::Duration;

use clap::Args;
use fanfare_providers::duration;

use crate::{
    Provider, Refusal,
    campaign::{Schedule, Seen, Speed, TestTarget, Timing},
    model::{CampaignId, Content, Translation},
};

#[derive(Args)]
pub struct SeenArgs {
    id: CampaignId,
    /// Refuse if the campaign has changed since this revision, which `show` prints
    #[arg(long)]
    revision: Option<i64>,
}

#[derive(Args)]
pub struct TextArgs {
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    body: Option<String>,
    /// A picture to show
    #[arg(long, value_name = "URL")]
    image: Option<String>,
    /// What the app should open
    #[arg(long, value_name = "URL")]
    link: Option<String>,
    /// A value for the app; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    data: Vec<(String, String)>,
    /// The list's column that chooses a translation
    #[arg(long, value_name = "NAME")]
    language_column: Option<String>,
    /// The text for one language; may be repeated
    #[arg(long, num_args = 3, value_names = ["LANGUAGE", "TITLE", "BODY"], allow_hyphen_values = true)]
    translation: Vec<String>,
}

#[derive(Args)]
pub struct TimingArgs {
    /// Send as soon as a worker sees it
    #[arg(long, conflicts_with = "at")]
    now: bool,
    /// Send at this time: RFC 3339, or "2030-05-17 18:00" in the configured zone
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Send nothing after this time; an empty value removes it
    #[arg(long, value_name = "TIME")]
    expires: Option<String>,
}

#[derive(Args)]
pub struct ScheduleArgs {
    #[command(flatten)]
    timing: TimingArgs,
    /// The campaign's own limit in devices a second, or 0 for none
    #[arg(long)]
    rate: Option<u32>,
    #[command(flatten)]
    spread: SpreadArgs,
}

#[derive(Args)]
pub struct SpreadArgs {
    /// Set the lowest limit that gets through those who are waiting within this time, such as 2h
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    spread_over: Option<Duration>,
}

#[derive(Args)]
pub struct TestArgs {
    /// Send to this number's devices; may be repeated
    #[arg(long, value_name = "NUMBER", required_unless_present = "token")]
    to: Vec<String>,
    /// Send to this token, whether or not it is registered
    #[arg(long, requires = "provider")]
    token: Option<String>,
    /// The token's provider: fcm, huawei or apns
    #[arg(long, requires = "token")]
    provider: Option<Provider>,
    /// Send this translation, or `main` for the main text [default: as the list says]
    #[arg(long)]
    language: Option<String>,
}

impl From<SeenArgs> for Seen {
    fn from(SeenArgs { id, revision }: SeenArgs) -> Self {
        Self { id, revision }
    }
}

impl From<TimingArgs> for Timing {
    fn from(TimingArgs { now, at, expires }: TimingArgs) -> Self {
        Self { now, at, expires }
    }
}

impl ScheduleArgs {
    pub fn read(self) -> Result<Schedule, Refusal> {
        Ok(Schedule { timing: self.timing.into(), speed: self.spread.or(self.rate)? })
    }
}

impl SpreadArgs {
    pub fn or(self, rate: Option<u32>) -> Result<Option<Speed>, Refusal> {
        Speed::of(rate.map(Speed::per_second), self.spread_over)
    }
}

impl From<TestArgs> for TestTarget {
    fn from(TestArgs { to, token, provider, language }: TestArgs) -> Self {
        Self { to, token, provider, language }
    }
}

impl TextArgs {
    /// An empty value removes an image, a link, a key or a translation.
    pub fn lay_over(self, content: &mut Content) {
        let Content { title, body, image, link, mut data, language_column, mut translations } =
            std::mem::take(content);
        for [language, title, body] in self.translation.as_chunks().0.iter().cloned() {
            translations.insert(language, Translation { title, body });
        }
        translations.retain(|_, text| *text != Translation::default());
        for (key, value) in self.data {
            if data.remove(&key).is_none() || !value.is_empty() {
                data.insert(key, value);
            }
        }
        *content = Content {
            title: self.title.unwrap_or(title),
            body: self.body.unwrap_or(body),
            image: self.image.or(image).filter(|url| !url.is_empty()),
            link: self.link.or(link).filter(|url| !url.is_empty()),
            data,
            language_column: self.language_column.or(language_column).filter(|name| !name.is_empty()),
            translations,
        };
    }
}

pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
