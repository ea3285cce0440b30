//! Single messages, which other systems hand over one at a time: by HTTP, by Redis or on the command line.
//!
//! All three end in [`store`], which has a message on disk before it returns and takes each id once.
//! [`crate::dispatch`] then sends it through the campaigns' lanes, ahead of them.

mod intake;
pub(crate) mod redis;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

pub use self::intake::{Busy, Intake, LARGEST_BATCH};
use crate::{
    Fanfare, Msisdn, Provider, Refusal, Time,
    campaign::{Content, Fate},
    config::URGENT,
    device::DeviceId,
    rules::RuleSet,
    store::{NewDelivery, Topic},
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

/// A message that can be stored.
pub struct Checked {
    pub(crate) id: String,
    pub(crate) app: String,
    pub(crate) to: Msisdn,
    pub(crate) r#type: String,
    pub(crate) rules: RuleSet,
    content: String,
    providers: Vec<Provider>,
    priority: i16,
    expires_at: Time,
}

/// What has become of a message. It never holds the text.
#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Message {
    pub id: String,
    pub app: String,
    pub to: Msisdn,
    pub r#type: String,
    pub state: Fate,
    pub created_at: Time,
    pub deliveries: Vec<MessageDelivery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct MessageDelivery {
    pub device: DeviceId,
    pub provider: Provider,
    pub state: Fate,
    pub attempts: i64,
    pub reason: Option<String>,
    pub request_id: Option<String>,
    pub at: Time,
}

impl NewMessage {
    pub fn check(self, fanfare: &Fanfare) -> Result<Checked, Refusal> {
        let Self { id, to, title, body, app, r#type, link, data, expires_at } = self;
        if id.is_empty() || id.len() > LONGEST_ID || id.contains(char::is_control) {
            return Err(Refusal::invalid("id", format!("an id has 1 to {LONGEST_ID} printable bytes")));
        }
        let (config, r#type) = (&fanfare.config, r#type.map_or(URGENT.into(), |name| name.to_lowercase()));
        let ((name, app), kind) = (config.app(app.as_deref())?, config.kind(&r#type)?);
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
        Ok(Checked {
            id,
            app: name.into(),
            to: config.number("to", &to)?,
            r#type,
            rules: config.rules_for(kind),
            content: stored,
            providers: app.providers(),
            priority: kind.priority,
            expires_at: expires_at.map_or(latest, |own| own.min(latest)),
        })
    }
}

impl Message {
    /// A message takes the first state that any of its deliveries has, as a recipient does.
    pub(crate) fn add(&mut self, delivery: MessageDelivery) {
        self.state = self.state.min(delivery.state);
        self.deliveries.push(delivery);
    }
}

/// Stores messages in one commit, and returns each as it stands: for a repeated id, the first message.
pub async fn store(fanfare: &Fanfare, messages: &[Checked]) -> anyhow::Result<Vec<Message>> {
    let (store, mut targets) = (&fanfare.store, HashMap::<_, Vec<_>>::new());
    let mut numbers = BTreeMap::<&str, std::collections::BTreeSet<_>>::new();
    for message in messages {
        numbers.entry(&message.app).or_default().insert(message.to);
    }
    for (app, numbers) in numbers {
        for target in store.targets(app, &Vec::from_iter(numbers), i64::MAX).await? {
            targets.entry((app, target.msisdn)).or_default().push(target);
        }
    }

    let (mut tx, now) = (store.begin().await?, store.now());
    let mut ids = tx.add_messages(messages, now).await?;
    let (mut deliveries, mut stored, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
    for (position, checked) in messages.iter().enumerate() {
        let Checked { id, app, to, r#type, .. } = checked;
        let mut message = Message {
            id: id.clone(),
            app: app.clone(),
            to: *to,
            r#type: r#type.clone(),
            state: Fate::NoDevice,
            created_at: now,
            deliveries: Vec::new(),
        };
        let devices = targets.get(&(app.as_str(), *to)).into_iter().flatten();
        match ids.remove(&(app.clone(), id.clone())) {
            None => repeats.push(position),
            Some(row) => {
                for target in devices.filter(|target| checked.providers.contains(&target.provider)) {
                    let (device, provider) = (target.device, target.provider);
                    deliveries.push(NewDelivery(
                        row,
                        device,
                        app,
                        provider,
                        checked.priority,
                        &checked.content,
                        checked.expires_at.0,
                    ));
                    message.add(MessageDelivery {
                        device,
                        provider,
                        state: Fate::Waiting,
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
        false => fanfare.store.messages(&[(fanfare.config.app(app)?.0, id)]).await?.pop(),
    };
    Ok(found.ok_or_else(|| Refusal::NotFound(format!("message {id:?}")))?)
}
