//! The back office.

use axum::response::{IntoResponse, Response};

use super::{Problem, Routes};

pub fn routes() -> Routes {
    Routes::new()
}

/// What a browser is shown when its request fails.
pub fn explain(problem: &Problem) -> Response {
    problem.detail.clone().into_response()
}
