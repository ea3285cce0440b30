//! Lets many requests share a commit, through a bounded channel to one writer.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::{Checked, Message, NewMessage, store};
use crate::{Fanfare, Refusal};

pub const LARGEST_BATCH: usize = 1000;
/// Messages that may wait for the writer: about a second of its work.
const BACKLOG: usize = 10_000;
/// Small enough for a commit to hold SQLite only briefly.
const GROUP: usize = 500;

type Letter = (Checked, oneshot::Sender<Result<Message, Arc<str>>>);

#[derive(Clone)]
pub struct Intake {
    letters: mpsc::Sender<Letter>,
    _writer: Arc<AbortOnDropHandle<()>>,
}

/// Nothing was stored, and the caller should try again in a second.
#[derive(Debug, thiserror::Error)]
#[error("too many messages are waiting to be stored; try again shortly")]
pub struct Busy;

impl Intake {
    /// The writer lives as long as any clone of this does.
    pub fn start(fanfare: &Fanfare) -> Self {
        let (letters, inbox) = mpsc::channel(BACKLOG);
        Self {
            letters,
            _writer: Arc::new(AbortOnDropHandle::new(tokio::spawn(write(fanfare.clone(), inbox)))),
        }
    }

    /// Returns once the messages are on disk, in their order. One that is refused refuses them all, and a
    /// full channel is [`Busy`].
    pub async fn submit(&self, fanfare: &Fanfare, messages: Vec<NewMessage>) -> anyhow::Result<Vec<Message>> {
        if !(1..=LARGEST_BATCH).contains(&messages.len()) {
            return Err(Refusal::invalid(
                "messages",
                format!("send 1 to {LARGEST_BATCH} messages at a time"),
            )
            .into());
        }
        let places = self.letters.try_reserve_many(messages.len()).map_err(|_| Busy)?;
        let is_batch = messages.len() > 1;
        let check = |(position, message): (usize, NewMessage)| {
            message.check(fanfare).map_err(|refusal| match refusal {
                Refusal::Invalid { field, message } if is_batch => {
                    Refusal::invalid(field, format!("message {}: {message}", position + 1))
                }
                refusal => refusal,
            })
        };
        let checked: Vec<_> = messages.into_iter().enumerate().map(check).collect::<Result<_, _>>()?;
        let post = |(place, message): (mpsc::Permit<_>, _)| {
            let (reply, stored) = oneshot::channel();
            place.send((message, reply));
            stored
        };
        let mut stored = Vec::new();
        for reply in Vec::from_iter(places.zip(checked).map(post)) {
            stored.push(reply.await.context("the writer has stopped")?.map_err(|error| anyhow!(error))?);
        }
        Ok(stored)
    }
}

async fn write(fanfare: Fanfare, mut inbox: mpsc::Receiver<Letter>) {
    let mut letters = Vec::new();
    while inbox.recv_many(&mut letters, GROUP).await > 0 {
        let (messages, replies): (Vec<_>, Vec<_>) = letters.drain(..).unzip();
        let results: Vec<_> = match store(&fanfare, &messages).await {
            Ok(stored) => stored.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(format!("cannot store messages: {error:#}").into()); replies.len()],
        };
        for (reply, result) in replies.into_iter().zip(results) {
            // A caller who has left can find the message by its id.
            let _ = reply.send(result);
        }
    }
}
