//! Tells another system when a campaign finishes, pauses by itself or expires.
//!
//! The event is a job that commits with the change, so none is lost. It may arrive twice, under one id.

use anyhow::{Context, ensure};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::warn;

use super::{Change, Locked};
use crate::{
    Fanfare,
    config::Webhook,
    jobs::{Job, Options, Progress},
    model::{Campaign, Reason, Status},
    observe::metrics,
};

/// The waits between them double. From 10 s, they come to 11 hours.
const ATTEMPTS: u32 = 13;

/// Common firewalls refuse a request that has none.
const USER_AGENT: &str = concat!("fanfare/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case", prefix = "campaign.")]
pub enum Event {
    Finished,
    Paused,
    Expired,
}

/// One attempt to post one event.
#[derive(Serialize, Deserialize)]
pub struct Post {
    body: Value,
    attempt: u32,
}

/// Has `event` posted if `change` commits. The body leaves out what the campaign says.
pub async fn announce(fanfare: &Fanfare, change: &mut Change<'_>, event: Event) -> anyhow::Result<()> {
    if fanfare.config.webhook.is_none() {
        return Ok(());
    }
    let Locked { tx, campaign, now, .. } = &mut change.locked;
    let Campaign { id, app, r#type, status: Status { state, reason, .. }, total, counts, .. } = campaign;
    let body = json!({
        "id": format!("{:032x}", rand::random::<u128>()),
        "event": event.to_string(),
        "at": now,
        "campaign": {
            "id": id, "app": app, "type": r#type, "state": state, "reason": reason.as_ref().map(Reason::to_string),
            "total": total, "counts": counts,
        },
    });
    fanfare.jobs().enqueue_in(tx, &Post { body, attempt: 1 }, Options::default()).await.map(drop)
}

impl Job for Post {
    const KIND: &str = "webhook";
    const QUEUE: &str = "webhooks";
    const MAY_RUN_AGAIN: bool = true;
    type Context = Fanfare;
    type Output = ();

    async fn run(self, fanfare: Fanfare, progress: Progress) -> anyhow::Result<()> {
        let webhook = fanfare.config.webhook.as_ref().context("[webhook] has left the settings")?;
        let Err(error) = progress.until_cancelled(self.send(&fanfare, webhook)).await? else { return Ok(()) };
        warn!(job = progress.job, attempt = self.attempt, "the webhook failed: {error:#}");
        if self.attempt >= ATTEMPTS {
            metrics::count_webhook_given_up();
            return Err(error.context("given up"));
        }
        let wait = webhook.retry_delay.saturating_mul(1 << self.attempt.saturating_sub(1));
        let later = Options { not_before: Some(fanfare.store.now() + wait), ..Options::default() };
        let next = fanfare.jobs().enqueue(&Self { attempt: self.attempt + 1, ..self }, later).await?;
        Err(error.context(format!("to be tried again as job {}", next.id())))
    }
}

impl Post {
    async fn send(&self, fanfare: &Fanfare, webhook: &Webhook) -> anyhow::Result<()> {
        let body = self.body.to_string();
        let request = fanfare.config.network()?.http().post(webhook.url.as_str());
        let response = request
            .header("content-type", "application/json")
            .header("user-agent", USER_AGENT)
            .header("fanfare-signature", signature(&webhook.key()?, fanfare.store.now().0 / 1000, &body))
            .body(body)
            .send()
            .await
            // A URL can hold a token.
            .map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "the receiver answered {}", response.status());
        Ok(())
    }
}

/// The time is signed too, so that a receiver can refuse an old request that is played again.
fn signature(key: &hmac::Key, seconds: i64, body: &str) -> String {
    let tag = hmac::sign(key, format!("{seconds}.{body}").as_bytes());
    let hex: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("t={seconds},v1={hex}")
}
