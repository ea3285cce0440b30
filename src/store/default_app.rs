//! The app that API keys and the Redis list mean when they name none.

use super::{Result, Store, Tx, sql};

impl Store {
    pub async fn redis_default_app(&self) -> Result<Option<String>> {
        sql!("SELECT redis_default_app FROM controls").value(self).await
    }
}

impl Tx {
    pub async fn set_default_app_of_keys(&mut self, app: &str) -> Result<()> {
        sql!("UPDATE api_keys SET default_app = $1 WHERE default_app IS DISTINCT FROM $1", app)
            .run(self)
            .await
    }

    pub async fn set_redis_default_app(&mut self, app: &str) -> Result<()> {
        sql!("UPDATE controls SET redis_default_app = $1 WHERE redis_default_app IS DISTINCT FROM $1", app)
            .run(self)
            .await
    }
}
