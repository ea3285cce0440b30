//! What a change came to, carried over its redirect and shown once.
//!
//! It travels in a cookie for the page that shows it. So it is in no address, which histories and logs would
//! keep, and it arrives whichever process serves that page.

use axum::{
    extract::Request,
    http::{
        Method,
        header::{LOCATION, SET_COOKIE},
    },
    middleware::Next,
    response::Response,
};
use cookie::{Cookie, SameSite};
use serde::{Deserialize, Serialize};

use crate::web::{Result, visitor};

const COOKIE_NAME: &str = "fanfare_flash";
/// Marks the script's requests, which must not take what is meant for a page that is being opened.
const FROM_SCRIPT: &str = "x-requested-with";

/// A cookie holds 4 KB, so a large result is stored and only named here.
#[derive(Clone, Serialize, Deserialize)]
pub enum Flash {
    /// A sentence for the top of the page.
    Notice(String),
    NewKey {
        name: String,
        secret: String,
    },
    /// The number to look up.
    Number(String),
    /// The tag of a test that has been sent.
    Test(String),
}

impl Flash {
    pub fn notice(&self) -> Option<&str> {
        if let Self::Notice(text) = self { Some(text) } else { None }
    }
}

/// Takes a [`Flash`] from a redirect's extensions, and puts it in those of the request that follows.
pub async fn carry(mut request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let is_secure = visitor::is_secure(headers);
    let is_opening = request.method() == Method::GET && !headers.contains_key(FROM_SCRIPT);
    let arrived = visitor::cookie_named(headers, COOKIE_NAME).filter(|_| is_opening).and_then(decode);
    let shown_at = arrived.is_some().then(|| request.uri().path().to_owned());
    if let Some(flash) = arrived {
        request.extensions_mut().insert(flash);
    }

    let (mut head, body) = next.run(request).await.into_parts();
    // With a lifetime, a browser would write it to disk.
    let cookie = |path: &str, value: String| {
        let cookie = Cookie::build((COOKIE_NAME, value)).path(path.to_owned());
        cookie.http_only(true).same_site(SameSite::Strict).secure(is_secure)
    };
    if let Some(path) = shown_at {
        head.headers.append(SET_COOKIE, cookie(&path, String::new()).removal().to_string().try_into()?);
    }
    if let Some(flash) = head.extensions.remove::<Flash>()
        && let Some(address) = head.headers.get(LOCATION)
    {
        let path = address.to_str()?.split(['?', '#']).next().unwrap_or_default();
        let cookie = cookie(path, hex::encode(serde_json::to_vec(&flash)?));
        head.headers.append(SET_COOKIE, cookie.to_string().try_into()?);
    }
    Ok(Response::from_parts(head, body))
}

fn decode(value: String) -> Option<Flash> {
    serde_json::from_slice(&hex::decode(value).ok()?).ok()
}
