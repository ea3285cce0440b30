//! Tells those who poll that there is something to find. A wake-up may be lost: it only shortens a wait.
//!
//! It reaches this process at once, and on PostgreSQL the others too, by `NOTIFY`.

use std::{convert::Infallible, time::Duration};

use sqlx::Executor;
use tokio::{sync::watch, time::timeout};
use tracing::debug;

use super::{
    Pools, Result, Store,
    postgres::{Pool, promptly},
    sql,
};

/// A listener that has heard nothing for so long checks that its server is still there.
const LONGEST_QUIET: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, strum::AsRefStr, strum::EnumString, strum::EnumCount)]
pub enum Topic {
    Campaigns,
    Jobs,
    Messages,
    /// One has joined.
    Workers,
}

pub struct Wakeups(watch::Receiver<()>);

impl Store {
    /// Call it after the commit.
    pub async fn wake(&self, topic: Topic) {
        self.0.wakeups[topic as usize].send_replace(());
        if let Pools::Postgres(_) = self.pools() {
            let _ =
                sql!("SELECT TRUE FROM pg_notify('fanfare', $1)", topic.as_ref()).value::<bool>(self).await;
        }
    }

    /// Subscribe before looking, so that nothing can happen unnoticed between the look and the wait.
    pub fn wakeups(&self, topic: Topic) -> Wakeups {
        Wakeups(self.0.wakeups[topic as usize].subscribe())
    }

    /// Relays other processes' wake-ups, for as long as it is awaited.
    pub async fn listen(&self) -> Infallible {
        let Pools::Postgres(pool) = self.pools() else { return std::future::pending().await };
        loop {
            if let Err(error) = self.relay_wakeups(pool).await {
                debug!(%error, "cannot listen for wake-ups");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Returns when its connection ends.
    async fn relay_wakeups(&self, pool: &Pool) -> Result<()> {
        let mut listener = pool.listener().await?;
        promptly(listener.listen("fanfare")).await?;
        loop {
            let Ok(heard) = timeout(LONGEST_QUIET, listener.try_recv()).await else {
                promptly(listener.execute("SELECT 1")).await?;
                continue;
            };
            let Some(notification) = heard? else { return Ok(()) };
            if let Ok(topic) = notification.payload().parse::<Topic>() {
                self.0.wakeups[topic as usize].send_replace(());
            }
        }
    }
}

impl Wakeups {
    /// Waits for a wake-up since the last one, or until it is time to poll anyway.
    pub async fn wait(&mut self, poll: Duration) {
        let _ = tokio::time::timeout(poll, self.0.changed()).await;
    }
}
