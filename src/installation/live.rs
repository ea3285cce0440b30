//! An installation whose settings can be replaced while it runs.

use std::sync::Arc;

use anyhow::ensure;
use tokio::sync::watch;

use super::Fanfare;
use crate::{Config, Store, store::Side};

/// Hands out a [`Fanfare`] for each piece of work, which keeps the settings that it began with.
#[derive(Clone)]
pub struct Live {
    pub store: Store,
    config: watch::Sender<Arc<Config>>,
}

impl Live {
    pub fn new(fanfare: &Fanfare) -> Self {
        Self { store: fanfare.store.clone(), config: watch::Sender::new(fanfare.config.clone()) }
    }

    /// The installation under its present settings, acting on its own account.
    pub fn current(&self) -> Fanfare {
        Fanfare {
            config: self.config.borrow().clone(),
            store: self.store.clone(),
            actor: "fanfare".into(),
            default_app: None,
        }
    }

    pub fn on_side(&self, side: Side) -> Self {
        Self { store: self.store.on_side(side), config: self.config.clone() }
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Config>> {
        self.config.subscribe()
    }

    /// Puts new settings in force, or none of them if any cannot be used.
    pub fn reload(&self, new: Config) -> anyhow::Result<()> {
        let old = self.current().config;
        ensure!(new.database.to_string() == old.database.to_string(), "a new `database` needs a restart");
        ensure!(new.listen == old.listen, "a new `listen` needs a restart");
        ensure!(new.redis == old.redis, "a new [redis] needs a restart");
        new.check_keys()?;
        self.config.send_replace(Arc::new(new));
        Ok(())
    }
}
