//! A browser that may not be signed in, and the cookie that signs it in.

use std::net::{IpAddr, SocketAddr};

use anyhow::Context;
use axum::{
    extract::{ConnectInfo, FromRequestParts},
    http::{
        HeaderMap, HeaderName,
        header::{COOKIE, ORIGIN, SET_COOKIE},
        request::Parts,
    },
};
use cookie::{Cookie, SameSite};

use super::{Problem, Result, Web};
use crate::{Fanfare, access};

const COOKIE_NAME: &str = "fanfare";

/// A part of a response: return `(cookie, Redirect::to("/"))`.
pub type SetCookie = [(HeaderName, String); 1];

pub struct Visitor {
    pub fanfare: Fanfare,
    address: IpAddr,
    is_secure: bool,
    secret: Option<String>,
}

impl Visitor {
    /// Fails with [`access::Denied`].
    pub async fn sign_in(&self, name: &str, password: &str) -> anyhow::Result<SetCookie> {
        let sign_in = access::sign_in(&self.fanfare, name, password, self.address).await?;
        self.set_cookie(sign_in.secret, access::SIGN_IN_LIFETIME)
    }

    pub async fn sign_out(&self) -> anyhow::Result<SetCookie> {
        if let Some(secret) = &self.secret {
            access::sign_out(&self.fanfare, secret).await?;
        }
        self.set_cookie(String::new(), std::time::Duration::ZERO)
    }

    fn set_cookie(&self, secret: String, lifetime: std::time::Duration) -> anyhow::Result<SetCookie> {
        let cookie = Cookie::build((COOKIE_NAME, secret))
            .path("/")
            .max_age(lifetime.try_into()?)
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.is_secure);
        Ok([(SET_COOKIE, cookie.to_string())])
    }
}

/// The secret of the browser's sign-in.
pub fn cookie(headers: &HeaderMap) -> Option<String> {
    cookie_named(headers, COOKIE_NAME)
}

pub fn cookie_named(headers: &HeaderMap, name: &str) -> Option<String> {
    // Another site on this host may have set a cookie that is not ASCII.
    let lines = headers.get_all(COOKIE).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let ours = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name);
    ours.map(|cookie| cookie.value().to_owned())
}

/// Whether the browser reached us over TLS, which a proxy has taken off.
pub fn is_secure(headers: &HeaderMap) -> bool {
    let says_https = |name: &str| headers.get(name).is_some_and(|it| it.as_bytes().starts_with(b"https"));
    says_https(ORIGIN.as_str()) || says_https("x-forwarded-proto")
}

/// The address that a proxy on this machine or a private network vouches for, or else the peer's own.
fn address(peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let peer = peer.to_canonical();
    let may_be_proxy = match peer {
        IpAddr::V4(peer) => peer.is_loopback() || peer.is_private(),
        IpAddr::V6(peer) => peer.is_loopback() || peer.is_unique_local(),
    };
    // The proxy adds the last one. The client could have written any before it.
    let line = headers.get_all("x-forwarded-for").into_iter().next_back();
    let forwarded = line.and_then(|line| line.to_str().ok()?.rsplit(',').next()?.trim().parse().ok());
    forwarded.filter(|_| may_be_proxy).unwrap_or(peer)
}

impl FromRequestParts<Web> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(Parts { headers, extensions, .. }: &mut Parts, web: &Web) -> Result<Self> {
        let ConnectInfo::<SocketAddr>(peer) = extensions.get().context("the request has no peer")?;
        Ok(Self {
            fanfare: web.fanfare(),
            address: address(peer.ip(), headers),
            is_secure: is_secure(headers),
            secret: cookie(headers),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_nearby_proxy_can_name_the_address() {
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", "192.0.2.1, 192.0.2.2".parse().unwrap());
        let seen = |peer: &str| address(peer.parse().unwrap(), &headers).to_string();
        assert_eq!(seen("127.0.0.1"), "192.0.2.2");
        assert_eq!(seen("::ffff:10.0.0.5"), "192.0.2.2");
        assert_eq!(seen("198.51.100.7"), "198.51.100.7");
    }
}
