//! What every request and every answer passes through, whatever its route.

use std::time::Duration;

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderName, HeaderValue, Method, StatusCode, header::*},
    middleware::{Next, from_fn, map_response},
    response::{IntoResponse, Response},
};
use tower_http::{
    csrf::{CsrfLayer, ProtectionError},
    timeout::RequestBodyTimeoutLayer,
};

use super::{Problem, api, pages};

/// For JSON and forms. An upload streams, under a limit of its own.
const LARGEST_BODY: usize = 2 << 20;
const LONGEST_STALL: Duration = Duration::from_secs(30);

/// A handler may set any of these to something else.
const HEADERS: [(HeaderName, &str); 6] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (CACHE_CONTROL, "no-store"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (X_FRAME_OPTIONS, "DENY"),
    // Under `no-referrer` a browser would hide the origin of our own forms from the CSRF check.
    (REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// A request meets these from the last to the first.
pub fn around(router: Router) -> Router {
    router
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(RequestBodyTimeoutLayer::new(LONGEST_STALL))
        .layer(CsrfLayer::new().with_rejection_response(|_: ProtectionError| {
            Problem::new(StatusCode::FORBIDDEN, "the request came from another site").into_response()
        }))
        .layer(from_fn(explain))
        .layer(map_response(add_headers))
}

/// Gives every error one form, axum's own included: problem+json in the API, and a page in a browser.
async fn explain(request: Request, next: Next) -> Response {
    let is_api = api::owns(request.uri().path());
    let wants_page = !is_api && pages::detour::is_navigation(&request);
    let opened = (wants_page && request.method() == Method::GET).then(|| request.uri().clone());

    let response = next.run(request).await;
    if let Some(address) = opened.filter(|_| response.status() == StatusCode::METHOD_NOT_ALLOWED) {
        return pages::detour::to_page_of_form(&address);
    }
    let is_error = response.status().is_client_error() || response.status().is_server_error();
    let is_page =
        response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    if !is_error || is_page || !(is_api || wants_page) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let problem = match head.extensions.remove::<Problem>() {
        Some(problem) => problem,
        None => Problem::of_rejection(head.status, body, is_api).await,
    };
    head.status = problem.status;
    let (explained, body) =
        if is_api { problem.into_response() } else { pages::explain(&problem) }.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    head.headers.extend(explained.headers);
    Response::from_parts(head, body)
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
