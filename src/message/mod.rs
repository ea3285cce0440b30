//! Single messages, which other systems hand over one at a time: by HTTP, by Redis or on the command line.
//!
//! All three end in [`store`], which has a message on disk before it returns and takes each id once.
//! [`crate::send`] then sends it through the campaigns' lanes, at its type's priority.

mod intake;
pub(crate) mod outbox;
pub(crate) mod redis;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

pub use self::intake::{Busy, Intake, LARGEST_BATCH};
use crate::{
    Fanfare, Refusal, Time,
    config::URGENT,
    model::{CODE_PRIORITY, CheckedMessage, Content, DeliveryState, Message, MessageDelivery},
    store::Topic,
};

const LONGEST_ID: usize = 200;

/// Its text goes out exactly as written.
#[derive(Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    /// The sender's own name for it. A repeat within one app sends nothing more.
    pub id: String,
    pub to: String,
    pub title: String,
    pub body: String,
    pub app: Option<String>,
    /// `urgent`, unless it is given.
    pub r#type: Option<String>,
    pub link: Option<String>,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
    /// It is not sent or shown after this, nor after its type's lifetime.
    pub expires_at: Option<Time>,
}

impl NewMessage {
    pub fn check(self, fanfare: &Fanfare) -> Result<CheckedMessage, Refusal> {
        let Self { id, to, title, body, app, r#type, link, data, expires_at } = self;
        if id.is_empty() || id.len() > LONGEST_ID || id.contains(char::is_control) {
            return Err(Refusal::invalid("id", format!("an id has 1 to {LONGEST_ID} printable bytes")));
        }
        let config = &fanfare.config;
        let r#type = r#type.map_or(URGENT.into(), |name| name.to_lowercase());
        let (name, app) = fanfare.app(app.as_deref())?;
        let kind = config.kind(&r#type)?;
        if kind.approval {
            return Err(Refusal::invalid(
                "type",
                format!("the type {type} needs approval, so it can only be a campaign"),
            ));
        }
        let content = Content { title, body, link, data, ..Content::default() };
        let stored = serde_json::to_string(&content).expect("content has string keys only");
        let now = fanfare.store.now();
        content.check_as_written(app, kind, now)?;
        let latest = now + kind.single_lifetime;
        Ok(CheckedMessage {
            id,
            app: name.into(),
            to: config.number("to", &to)?,
            priority: if r#type == URGENT { CODE_PRIORITY } else { kind.priority },
            r#type,
            rules: config.rules_for(kind),
            content: stored,
            providers: app.providers(),
            is_pausable: kind.quiet_hours,
            expires_at: expires_at.map_or(latest, |own| own.min(latest)),
        })
    }
}

/// Stores messages in one commit, and returns each as it stands: for a repeated id, the first message.
pub async fn store(fanfare: &Fanfare, messages: &[CheckedMessage]) -> anyhow::Result<Vec<Message>> {
    let store = &fanfare.store;
    let mut targets = HashMap::<_, Vec<_>>::new();
    let mut numbers = BTreeMap::<&str, std::collections::BTreeSet<_>>::new();
    for message in messages {
        numbers.entry(&message.app).or_default().insert(message.to);
    }
    for (app, numbers) in numbers {
        for target in store.targets(app, &Vec::from_iter(numbers), i64::MAX).await? {
            targets.entry((app, target.msisdn)).or_default().push(target);
        }
    }

    let mut tx = store.begin().await?;
    let now = store.now();
    let mut ids = tx.add_messages(messages, now).await?;
    let mut deliveries = Vec::new();
    let mut stored = Vec::new();
    let mut repeats = Vec::new();
    for (position, checked) in messages.iter().enumerate() {
        let CheckedMessage { id, app, to, r#type, .. } = checked;
        let mut message = Message {
            id: id.clone(),
            app: app.clone(),
            to: *to,
            r#type: r#type.clone(),
            state: DeliveryState::NoDevice,
            created_at: now,
            deliveries: Vec::new(),
        };
        let devices = targets.get(&(app.as_str(), *to)).into_iter().flatten();
        match ids.remove(&(app.clone(), id.clone())) {
            None => repeats.push(position),
            Some(row) => {
                for target in devices.filter(|target| checked.providers.contains(&target.provider)) {
                    deliveries.push((row, checked, target));
                    message.add(MessageDelivery {
                        device: target.device,
                        provider: target.provider,
                        state: DeliveryState::Waiting,
                        attempts: 0,
                        reason: None,
                        request_id: None,
                        at: now,
                    });
                }
            }
        }
        stored.push(message);
    }
    tx.add_message_deliveries(&deliveries, now).await?;
    tx.commit().await?;
    store.wake(Topic::Messages).await;

    if !repeats.is_empty() {
        let keys: Vec<_> =
            repeats.iter().map(|&position| (&*messages[position].app, &*messages[position].id)).collect();
        let firsts: HashMap<_, _> = store
            .messages(&keys)
            .await?
            .into_iter()
            .map(|first| ((first.app.clone(), first.id.clone()), first))
            .collect();
        for position in repeats {
            let repeat = &mut stored[position];
            *repeat = firsts.get(&(repeat.app.clone(), repeat.id.clone())).unwrap_or(repeat).clone();
        }
    }
    Ok(stored)
}

pub async fn find(fanfare: &Fanfare, app: Option<&str>, id: &str) -> anyhow::Result<Message> {
    let found = match id.contains('\0') {
        true => None,
        false => fanfare.store.messages(&[(fanfare.app(app)?.0, id)]).await?.pop(),
    };
    Ok(found.ok_or_else(|| Refusal::NotFound(format!("message {id:?}")))?)
}
