//! The `database` setting. A PostgreSQL server on another machine must prove who it is, unless told not to.

use std::{
    env, fmt,
    net::IpAddr,
    path::{Path, PathBuf},
};

use reqwest::Url;
use serde::Deserialize;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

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
                .map(|options| Self::Postgres(Box::new(verified_if_remote(options, &url))))
                .map_err(|error| error.to_string()),
            _ => Err("write sqlite://FILE or postgres://USER@HOST/NAME".into()),
        }
    }
}

impl Database {
    /// Trusts `ca_file` beside the system's roots, unless this database's `url` names its own authority.
    pub fn trust(&mut self, ca_file: &Path, url: &str) {
        if let Self::Postgres(options) = self
            && parameter(url, &["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT").is_none()
        {
            **options = options.clone().ssl_root_cert(ca_file);
        }
    }

    /// What to do about `error`, if it is that of a server which could not prove who it is.
    pub fn tls_advice(error: &anyhow::Error) -> Option<&'static str> {
        match error.downcast_ref()? {
            sqlx::Error::Tls(cause) if cause.to_string().contains("does not support TLS") => Some(
                "turn on TLS in the server or, on a network that you trust, add `sslmode=disable` to the URL",
            ),
            sqlx::Error::Io(cause) if cause.to_string().contains("peer certificate") => Some(
                "set `ca_file` to the server's authority and use the host name in its certificate, or add \
                 `sslmode=require` to the URL to encrypt without this check",
            ),
            _ => None,
        }
    }
}

/// The driver's default takes any certificate, or none.
fn verified_if_remote(options: PgConnectOptions, url: &str) -> PgConnectOptions {
    let mode = parameter(url, &["sslmode", "ssl-mode"], "PGSSLMODE");
    let is_chosen = mode.is_some_and(|mode| mode.parse::<PgSslMode>().is_ok());
    let host = options.get_host();
    let is_local = (options.get_socket().is_some() || host.starts_with('/') || is_loopback(host))
        && parameter(url, &["hostaddr"], "PGHOSTADDR").is_none_or(|address| is_loopback(&address));
    if is_chosen || is_local { options } else { options.ssl_mode(PgSslMode::VerifyFull) }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// A parameter under any of its names, or else from its variable. The driver reads both, but does not
/// tell a default from a choice.
fn parameter(url: &str, names: &[&str], variable: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let named = url.query_pairs().filter(|(name, _)| names.contains(&name.as_ref())).last();
    named.map(|(_, value)| value.into()).or_else(|| env::var(variable).ok().filter(|it| !it.is_empty()))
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
                write!(f, "postgres://{user}@{host}:{port}/{}", url.get_database().unwrap_or(user))?;
                url.get_socket().map_or(Ok(()), |folder| write!(f, "?host={}", folder.display()))
            }
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_remote_server_is_verified_unasked() {
        for (rest, mode) in [
            ("db.example/f", "VerifyFull"),
            ("192.0.2.1/f?application_name=sslmode", "VerifyFull"),
            ("localhost.example/f", "VerifyFull"),
            ("localhost/f?host=db.example", "VerifyFull"),
            ("localhost/f?hostaddr=192.0.2.1", "VerifyFull"),
            ("db.example/f?sslmode=prefer", "Prefer"),
            ("db.example/f?ssl-mode=disable", "Disable"),
            ("localhost/f", "Prefer"),
            ("127.0.0.2/f", "Prefer"),
            ("[::1]:5432/f", "Prefer"),
            ("%2Frun%2Fpostgresql/f", "Prefer"),
            ("db.example/f?host=/run/postgresql", "Prefer"),
        ] {
            let Ok(Database::Postgres(options)) = format!("postgres://u@{rest}").try_into() else {
                panic!("{rest}")
            };
            assert_eq!(format!("{:?}", options.get_ssl_mode()), mode, "{rest}");
        }
    }
}
