//! Which app a caller means when it names none.
//!
//! While there is one app, that is written down for every API key and for the Redis list. So they go on
//! meaning it when a second is added.

use super::Fanfare;
use crate::{Refusal, config::App};

impl Fanfare {
    /// The app of that name. Without a name, it is the only app, or else the caller's default.
    pub fn app(&self, name: Option<&str>) -> Result<(&str, &App), Refusal> {
        self.config.app(name.or(self.config.only_app()).or(self.default_app.as_deref()))
    }

    pub fn with_default_app(self, app: Option<&str>) -> Self {
        Self { default_app: app.map(Into::into), ..self }
    }

    pub async fn remember_only_app(&self) -> anyhow::Result<()> {
        let Some(app) = self.config.only_app() else { return Ok(()) };
        let mut tx = self.store.begin().await?;
        if self.config.redis.is_some() {
            tx.offer_default_app_to_redis(app).await?;
        }
        tx.offer_default_app_to_keys(app).await?;
        Ok(tx.commit().await?)
    }
}
