//! The way to the sign-in, and back to the page that the browser was on.

use axum::{
    Extension,
    extract::Request,
    http::{
        Method, Uri,
        header::{ACCEPT, REFERER},
    },
    response::{IntoResponse, Redirect, Response},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::flash::Flash;
use crate::web::api;

/// Whether a browser will show the answer as a page.
pub fn is_navigation(request: &Request) -> bool {
    let accept = request.headers().get(ACCEPT).and_then(|types| types.to_str().ok());
    accept.is_some_and(|types| types.contains("text/html"))
}

/// Whether somebody has followed a link or sent a form, and is not a program that lacks its key.
pub fn is_from_a_page(request: &Request) -> bool {
    is_navigation(request) && request.headers().contains_key(REFERER)
}

/// The answer to a browser that is not signed in. A form is never sent again on its behalf, because what it
/// would act on may have changed by then.
pub fn to_sign_in(request: &Request) -> Response {
    if request.uri().path() == "/sign-out" {
        // They have what they asked for, and nothing to go back to.
        return Redirect::to("/sign-in").into_response();
    }
    let is_form = request.method() != Method::GET;
    let page = if is_form || api::owns(request.uri().path()) {
        request.headers().get(REFERER).and_then(|page| Uri::try_from(page.as_bytes()).ok())
    } else {
        Some(request.uri().clone())
    };
    let next = page.as_ref().and_then(Uri::path_and_query).map(|page| page.as_str());
    let address = match next.filter(|&next| is_navigation(request) && next != "/") {
        Some(next) => format!("/sign-in?next={}", utf8_percent_encode(next, NON_ALPHANUMERIC)),
        None => "/sign-in".into(),
    };
    let notice = "Your sign-in had ended, so nothing was changed. Sign in, and then try again.";
    let flash = (is_form && is_navigation(request)).then(|| Extension(Flash::Notice(notice.into())));
    (flash, Redirect::to(&address)).into_response()
}

/// A refused form leaves the browser at the form's address, which lies below its page's.
pub fn to_page_of_form(address: &Uri) -> Response {
    let page = address.path().rsplit_once('/').map(|(page, _)| page);
    // A user has no page of their own.
    let page = page.map(|page| if page.starts_with("/users/") { "/users" } else { page });
    Redirect::to(on_this_site(page)).into_response()
}

/// The address if it is a path here, and otherwise the first page. Browsers read a backslash as a slash and
/// drop tabs, so either could make `//host` of it.
pub fn on_this_site(address: Option<&str>) -> &str {
    let is_plain = |address: &str| address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    address.filter(|it| it.starts_with('/') && !it.starts_with("//") && is_plain(it)).unwrap_or("/")
}
