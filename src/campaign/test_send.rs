//! Sends a campaign's payload to a few phones, outside the campaign.

use bytes::Bytes;
use fanfare_providers::{Answer, Message, Verdict, one_off};
use serde::{Deserialize, Serialize};

use super::report::find;
use crate::{
    Fanfare, Msisdn, Provider, Refusal,
    model::{Campaign, CampaignId, Content, DeliveryState, TestSend, Translation},
};

/// More than this is a campaign, and should be accounted for as one.
const MOST_NUMBERS: usize = 20;
/// One for all tests, because Firebase reports only 100 labels a day.
const ANALYTICS_LABEL: &str = "test";
/// The language that stands for the campaign's own title and body.
pub const MAIN_LANGUAGE: &str = "main";

#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct TestTarget {
    /// Send to these numbers' devices
    pub to: Vec<String>,
    /// Send to this token, whether or not it is registered
    pub token: Option<String>,
    /// The token's provider: fcm, huawei or apns
    pub provider: Option<Provider>,
    /// Send this translation, or `main` for the main text, whatever the list says
    pub language: Option<String>,
}

pub struct Tested {
    /// Finds the answers again, with [`recall_test`].
    pub tag: String,
    pub answers: Vec<TestAnswer>,
}

/// What a provider said to one test message.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct TestAnswer {
    pub to: Option<Msisdn>,
    pub provider: Provider,
    /// `accepted`, `failed`, or `unconfirmed` if no answer came and it may have arrived all the same.
    pub state: DeliveryState,
    /// Whether the state is `accepted`.
    pub accepted: bool,
    pub reason: Option<String>,
    /// The HTTP status and body, as they came.
    pub status: Option<u16>,
    pub body: Option<String>,
}

pub async fn test(fanfare: &Fanfare, id: CampaignId, target: &TestTarget) -> anyhow::Result<Tested> {
    let config = &fanfare.config;
    let mut campaign = find(fanfare, id).await?;
    let language = target.language.as_deref().map(|name| choose(&mut campaign.content, name)).transpose()?;
    let devices = devices(fanfare, &campaign, target).await?;
    if campaign.lacks_approval(config) {
        let test_phones = fanfare.store.test_phones().await?;
        if !devices.iter().all(|(to, ..)| to.is_some_and(|to| test_phones.contains(&to))) {
            let message =
                "until it is approved, a test goes only to numbers that an admin has listed as test phones";
            return Err(Refusal::invalid("to", message).into());
        }
    }
    // Under the campaign's own tag or id, the phone or the app could take the real one for a repeat.
    let tag = format!("test-{id}-{:08x}", rand::random::<u32>());

    let whom: Vec<_> =
        devices.iter().map(|(to, provider, _)| (to.map(|to| format!("{to:?}")), provider)).collect();
    fanfare.audit_alone("campaign.test", &format!("campaign {id}"), (), whom).await?;

    let network = config.network()?;
    let mut answers = Vec::new();
    for settings in config.app(Some(&campaign.app))?.1.settings() {
        let devices: Vec<_> =
            devices.iter().filter(|(_, provider, _)| *provider == settings.provider()).collect();
        if devices.is_empty() {
            continue;
        }
        let client = settings.connect(&network)?;
        for (to, provider, token) in devices {
            let message = Message {
                tag: tag.clone(),
                label: tag.clone(),
                analytics_label: ANALYTICS_LABEL.into(),
                is_test: true,
                ..campaign.message_to(fanfare, *to).await?
            };
            let payload = settings.payload(&message)?;
            let sent = to.map(|to| TestSend {
                campaign: id,
                version: campaign.status.version,
                language: language.clone(),
                to,
                provider: *provider,
                state: DeliveryState::Unconfirmed,
                reason: None,
                sent_by: fanfare.actor.to_string(),
                at: fanfare.store.now(),
            });
            let send = async {
                let timeout = config.dispatch.request_timeout;
                TestAnswer::new(
                    *to,
                    *provider,
                    one_off::send(&*client, &payload, token.clone(), timeout).await,
                )
            };
            answers.push(match sent {
                Some(sent) => remember(fanfare, &tag, &sent, send).await?,
                None => send.await,
            });
        }
    }
    Ok(Tested { tag, answers })
}

/// What became of an earlier test's messages to numbers.
pub async fn recall_test(fanfare: &Fanfare, id: CampaignId, tag: &str) -> anyhow::Result<Vec<TestSend>> {
    Ok(fanfare.store.test_sends_tagged(id, tag).await?)
}

/// The row comes before the request, so a test that is cut short stays on record as unconfirmed.
async fn remember(
    fanfare: &Fanfare,
    tag: &str,
    sent: &TestSend,
    send: impl Future<Output = TestAnswer>,
) -> anyhow::Result<TestAnswer> {
    let mut tx = fanfare.store.begin().await?;
    let row = tx.add_test_send(tag, sent).await?;
    tx.commit().await?;

    let answer = send.await;
    let mut tx = fanfare.store.begin().await?;
    tx.record_test_answer(row, answer.state, answer.reason.as_deref()).await?;
    tx.commit().await?;
    Ok(answer)
}

/// Leaves the content with one language, and returns that as the campaign spells it.
fn choose(content: &mut Content, wanted: &str) -> Result<String, Refusal> {
    let main = Translation { title: content.title.clone(), body: content.body.clone() };
    let mut texts = Vec::from_iter(std::mem::take(&mut content.translations));
    texts.push((MAIN_LANGUAGE.into(), main));
    let is_wanted = |(language, _): &(String, _)| language.to_lowercase() == wanted.trim().to_lowercase();
    let Some(at) = texts.iter().position(is_wanted) else {
        let known = Vec::from_iter(texts.into_iter().map(|(language, _)| language)).join(", ");
        return Err(Refusal::invalid(
            "language",
            format!("there is no text in {wanted:?}; choose from {known}"),
        ));
    };
    let (language, text) = texts.swap_remove(at);
    content.title = text.title;
    content.body = text.body;
    content.language_column = None;
    Ok(language)
}

impl TestAnswer {
    fn new(to: Option<Msisdn>, provider: Provider, answer: Answer) -> Self {
        let state = match answer.verdict {
            Verdict::Accepted => DeliveryState::Accepted,
            Verdict::Unknown => DeliveryState::Unconfirmed,
            _ => DeliveryState::Failed,
        };
        let (status, body) = answer.response.unzip();
        Self {
            to,
            provider,
            state,
            accepted: state == DeliveryState::Accepted,
            reason: Some(answer.reason.into_owned()).filter(|reason| !reason.is_empty()),
            status,
            body: body.map(|body| String::from_utf8_lossy(&body).into()),
        }
    }
}

async fn devices(
    fanfare: &Fanfare,
    campaign: &Campaign,
    target: &TestTarget,
) -> anyhow::Result<Vec<(Option<Msisdn>, Provider, Bytes)>> {
    let configured = fanfare.config.app(Some(&campaign.app))?.1.providers();
    let mut devices = Vec::new();
    if let Some(token) = &target.token {
        let provider = target.provider.filter(|provider| configured.contains(provider));
        let provider =
            provider.ok_or(Refusal::invalid("provider", "name a provider that this app has configured"))?;
        devices.push((None, provider, Bytes::from(token.trim().to_owned())));
    }
    if target.to.len() > MOST_NUMBERS || (target.to.is_empty() && devices.is_empty()) {
        return Err(
            Refusal::invalid("to", format!("a test goes to between 1 and {MOST_NUMBERS} numbers")).into()
        );
    }
    for text in &target.to {
        let number = fanfare.config.number("to", text)?;
        let mut targets = fanfare.store.targets(&campaign.app, &[number], i64::MAX).await?;
        targets.retain(|target| configured.contains(&target.provider));
        if targets.is_empty() {
            return Err(Refusal::invalid(
                "to",
                format!("{number} has no device, so no test was sent; register one, or leave it out"),
            )
            .into());
        }
        devices.extend(targets.into_iter().map(|target| (Some(number), target.provider, target.token)));
    }
    devices.sort();
    devices.dedup();
    Ok(devices)
}
