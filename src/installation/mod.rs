//! The handle that every operation takes, and how operations read and write files through it.

mod default_app;
pub mod export;
mod live;
mod reading;

use std::sync::Arc;

pub use self::{export::Export, live::Live, reading::on_own_thread};
use crate::{Config, Store, jobs::Jobs};

/// An installation, as seen by whoever is acting on it.
#[derive(Clone)]
pub struct Fanfare {
    pub config: Arc<Config>,
    pub store: Store,
    /// The name that the audit log gives to changes made through this handle.
    pub actor: Arc<str>,
    /// What the actor means by naming no app, where there are several.
    pub default_app: Option<Arc<str>>,
}

impl Fanfare {
    /// Opens the configured database, creating and migrating it as needed.
    pub async fn open(config: Config, actor: &str) -> anyhow::Result<Self> {
        let store = Store::open(&config.database).await?;
        Ok(Self { config: Arc::new(config), store, actor: actor.into(), default_app: None })
    }

    pub fn jobs(&self) -> Jobs {
        Jobs::new(&self.store, &self.actor)
    }

    /// The same installation, with its changes recorded under another name.
    pub fn acting_as(&self, actor: &str) -> Self {
        Self { actor: actor.into(), ..self.clone() }
    }
}
