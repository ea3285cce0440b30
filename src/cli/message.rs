//! `fanfare send` and `fanfare message`.

use clap::Args;

use super::{Global, campaign::key_value};
use crate::{
    Fanfare,
    message::{self, NewMessage},
    model::Message,
};

#[derive(Args)]
pub struct Send {
    /// The phone number
    #[arg(long, value_name = "NUMBER")]
    to: String,
    #[arg(long, allow_hyphen_values = true)]
    title: String,
    #[arg(long, allow_hyphen_values = true)]
    body: String,
    /// Your name for the message; a repeat sends nothing more [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// [default: urgent]
    #[arg(long)]
    r#type: Option<String>,
    /// What the app should open
    #[arg(long, value_name = "URL")]
    link: Option<String>,
    /// A value for the app; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    data: Vec<(String, String)>,
    /// Do not send or show it after this time
    #[arg(long, value_name = "TIME")]
    expires: Option<String>,
}

impl Send {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let Self { to, title, body, id, r#type, link, data, expires } = self;
        let read = |text: String| fanfare.config.future_time("expires", &text, fanfare.store.now());
        let expires_at = expires.map(read).transpose()?;
        let id = id.unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()));
        let new = NewMessage {
            id,
            to,
            title,
            body,
            app: global.app.clone(),
            r#type,
            link,
            data: data.into_iter().collect(),
            expires_at,
        };
        let stored = message::store(fanfare, &[new.check(fanfare)?]).await?;
        stored.iter().try_for_each(|message| global.print(message, describe))
    }
}

pub async fn show(global: &Global, fanfare: &Fanfare, id: &str) -> anyhow::Result<()> {
    global.print(&message::find(fanfare, global.app.as_deref(), id).await?, describe)
}

pub fn describe(Message { id, to, state, deliveries, .. }: &Message) -> String {
    let lines = deliveries.iter().map(|delivery| {
        let reason = delivery.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("\n  {} {}{reason}", delivery.provider, delivery.state)
    });
    format!("Message {id} to {to}: {state}{}", String::from_iter(lines))
}
