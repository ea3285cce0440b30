//! The API.

use axum::http::Uri;

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}

pub fn owns(uri: &Uri) -> bool {
    uri.path().starts_with("/api/")
}
