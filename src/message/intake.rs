//! Lets the requests that bring single messages share commits.

use std::sync::Arc;

use anyhow::{Context, anyhow};

use super::{NewMessage, store};
use crate::{
    Fanfare, Refusal,
    model::{CheckedMessage, Message},
    store::Writer,
};

pub const LARGEST_BATCH: usize = 1000;
/// Messages that may wait for the writer: about a second of its work.
const BACKLOG: usize = 10_000;
/// Small enough for a commit to hold SQLite only briefly.
const GROUP: usize = 500;

type Stored = Result<Message, Arc<str>>;

#[derive(Clone)]
pub struct Intake {
    commits: Arc<Writer<CheckedMessage, Stored>>,
}

/// Nothing was stored, and the caller should try again in a second.
#[derive(Debug, thiserror::Error)]
#[error("too many messages are waiting to be stored; try again shortly")]
pub struct Busy;

impl Intake {
    /// The writer lives as long as any clone of this does.
    pub fn start(fanfare: &Fanfare) -> Self {
        let fanfare = fanfare.clone();
        Self { commits: Arc::new(Writer::spawn(GROUP, move |messages| commit(fanfare.clone(), messages))) }
    }

    /// Returns once the messages are on disk, in their order. One that is refused refuses them all, and a
    /// full backlog is [`Busy`].
    pub async fn submit(&self, fanfare: &Fanfare, messages: Vec<NewMessage>) -> anyhow::Result<Vec<Message>> {
        if !(1..=LARGEST_BATCH).contains(&messages.len()) {
            let limit = format!("send 1 to {LARGEST_BATCH} messages at a time");
            return Err(Refusal::invalid("messages", limit).into());
        }
        if self.commits.waiting_requests() + messages.len() > BACKLOG {
            return Err(Busy.into());
        }
        let is_batch = messages.len() > 1;
        let check = |(position, message): (usize, NewMessage)| {
            message.check(fanfare).map_err(|mut refusal| {
                if is_batch && let Refusal::Invalid { message, .. } = &mut refusal {
                    *message = format!("message {}: {message}", position + 1);
                }
                refusal
            })
        };
        let checked: Vec<_> = messages.into_iter().enumerate().map(check).collect::<Result<_, _>>()?;
        let mut stored = Vec::new();
        for reply in Vec::from_iter(checked.into_iter().map(|message| self.commits.ask(message))) {
            stored.push(reply.await.context("the writer has stopped")?.map_err(|error| anyhow!(error))?);
        }
        Ok(stored)
    }
}

async fn commit(fanfare: Fanfare, messages: Vec<CheckedMessage>) -> Vec<Stored> {
    match store(&fanfare, &messages).await {
        Ok(stored) => stored.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(format!("cannot store messages: {error:#}").into()); messages.len()],
    }
}
