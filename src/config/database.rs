//! The `database` setting.

use std::{fmt, path::PathBuf};

use serde::Deserialize;
use sqlx::postgres::PgConnectOptions;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl TryFrom<String> for Database {
    type Error = String;

    fn try_from(url: String) -> Result<Self, String> {
        match url.split_once("://") {
            Some(("sqlite", file)) if !file.is_empty() => Ok(Self::Sqlite(file.into())),
            Some(("postgres" | "postgresql", _)) => url
                .parse()
                .map(|options| Self::Postgres(Box::new(options)))
                .map_err(|error| error.to_string()),
            _ => Err("write sqlite://FILE or postgres://USER@HOST/NAME".into()),
        }
    }
}

/// Leaves out the password.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => write!(f, "sqlite://{}", file.display()),
            Self::Postgres(url) => {
                let user = url.get_username();
                let host = url.get_host();
                let port = url.get_port();
                write!(f, "postgres://{user}@{host}:{port}/{}", url.get_database().unwrap_or(user))
            }
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
