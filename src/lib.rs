//! Fanfare sends push campaigns to lists of phone numbers.
//!
//! Imports point one way: [`cli`] and [`web`] call the operations, which call the [`store`] and the providers.
//! Every operation takes a [`Fanfare`].

pub mod access;
pub mod audit;
mod background;
pub mod backup;
pub mod campaign;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod device;
pub mod dispatch;
pub mod doctor;
pub mod erasure;
pub mod export;
pub mod health;
pub mod import;
pub mod jobs;
mod live;
pub mod message;
mod metrics;
pub mod msisdn;
pub mod number;
mod one_off;
pub mod opt_out;
pub mod population;
mod refusal;
pub mod retention;
pub mod rules;
pub mod store;
pub mod test_phone;
mod time;
pub mod upload;
mod vitals;
pub mod web;
mod webhook;

use std::sync::Arc;

pub use fanfare_providers::Provider;

pub use self::{config::Config, live::Live, msisdn::Msisdn, refusal::Refusal, store::Store, time::Time};

/// An installation, as seen by whoever is acting on it.
#[derive(Clone)]
pub struct Fanfare {
    pub config: Arc<Config>,
    pub store: Store,
    /// The name that the audit log gives to changes made through this handle.
    pub actor: Arc<str>,
}

impl Fanfare {
    /// Opens the configured database, creating and migrating it as needed.
    pub async fn open(config: Config, actor: &str) -> anyhow::Result<Self> {
        let store = Store::open(&config.database).await?;
        Ok(Self { config: Arc::new(config), store, actor: actor.into() })
    }
}
