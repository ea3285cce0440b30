//! The app that API keys and the Redis list mean when they name none.

use super::{Result, Store, Tx, sql};

impl Store {
    pub async fn redis_default_app(&self) -> Result<Option<String>> {
        sql!("SELECT redis_default_app FROM controls").value(self).await
    }
}

/// Whether the default in `$column` gives way to the app `$1`. One with devices is still meant, even while it is
/// out of the settings. One without has only been renamed, or tried.
macro_rules! gives_way {
    ($column:literal) => {
        concat!(
            $column,
            " IS NULL OR ",
            $column,
            " <> $1 AND NOT EXISTS (SELECT 1 FROM devices WHERE app = ",
            $column,
            ")"
        )
    };
}

impl Tx {
    pub async fn offer_default_app_to_keys(&mut self, app: &str) -> Result<()> {
        sql!(concat!("UPDATE api_keys SET default_app = $1 WHERE ", gives_way!("default_app")), app)
            .run(self)
            .await
    }

    pub async fn offer_default_app_to_redis(&mut self, app: &str) -> Result<()> {
        sql!(
            concat!("UPDATE controls SET redis_default_app = $1 WHERE ", gives_way!("redis_default_app")),
            app
        )
        .run(self)
        .await
    }
}
