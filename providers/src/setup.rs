//! The checks that a provider's settings pass before anything is sent.

use std::{fmt, fs, net::IpAddr, path::Path, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::Uri;
use reqwest::Url;
use ring::digest;
use serde::Deserialize;

/// A fault in the set-up and its remedy. It never quotes a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

impl SetupError {
    pub(crate) fn in_file(path: &Path, fault: impl fmt::Display) -> Self {
        Self(format!("{}: {fault}", path.display()))
    }
}

/// Reads the file that `setting` names.
pub(crate) fn read_file(path: &Path, setting: &str) -> Result<String, SetupError> {
    fs::read_to_string(path).map_err(|error| {
        SetupError::in_file(path, format!("{error}; set `{setting}` to a text file that Fanfare may read"))
    })
}

/// A digest that changes with any of `parts` and reveals none.
pub(crate) fn fingerprint(parts: &[&str]) -> String {
    let digest = digest::digest(&digest::SHA256, parts.join("\0").as_bytes());
    BASE64_URL_SAFE_NO_PAD.encode(&digest.as_ref()[..12])
}

/// A URL that credentials may be sent to: HTTPS, or plain HTTP on loopback.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint(Url);

impl Endpoint {
    pub(crate) fn official(url: &'static str) -> Self {
        url.parse().expect("a provider's own URL is valid")
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The URL of `segments` under this endpoint, each escaped as needed.
    pub(crate) fn join(&self, segments: &[&str]) -> Result<Uri, SetupError> {
        let mut url = self.0.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
        url.as_str().parse().map_err(|error| SetupError(format!("{url}: {error}; check `endpoint`")))
    }
}

impl FromStr for Endpoint {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        let url = Url::parse(text).ok().filter(|url| url.as_str().parse::<Uri>().is_ok());
        match url {
            Some(url) if url.password().is_some() => {
                Err(SetupError("an endpoint holds a password; remove it from the URL".into()))
            }
            Some(url) if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) => {
                Ok(Self(url))
            }
            _ => Err(SetupError(format!(
                "{text:?} is not an endpoint; write an https:// URL (http:// is for loopback only)"
            ))),
        }
    }
}

impl TryFrom<String> for Endpoint {
    type Error = SetupError;

    fn try_from(text: String) -> Result<Self, SetupError> {
        text.parse()
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for good in ["https://push.example", "http://localhost:1", "http://127.0.0.2", "http://[::1]:1"] {
            assert!(good.parse::<Endpoint>().is_ok(), "{good}");
        }
        for bad in ["http://push.example", "http://localhost.example", "push.example", "https://a:b@c", ""] {
            assert!(bad.parse::<Endpoint>().is_err(), "{bad}");
        }
    }

    #[test]
    fn segments_are_escaped_and_keep_the_base_path() {
        let endpoint: Endpoint = "https://gateway.example/push/".parse().unwrap();
        let uri = endpoint.join(&["a/b", "messages:send"]).unwrap();
        assert_eq!(uri, "https://gateway.example/push/a%2Fb/messages:send");
    }
}
