//! The three ways in which a page answers: with itself, with another address, or with what went wrong.

use askama::Template;
use axum::{
    Extension,
    response::{Html, IntoResponse, Redirect, Response},
};

use super::{filters, flash::Flash};
use crate::web::{Problem, Result};

pub type Answer = Result<Response>;

pub fn render(page: &impl Template) -> Answer {
    Ok(Html(page.render()?).into_response())
}

/// Ends a form that worked, so that reloading does not send it again.
pub fn go_to(address: &str) -> Answer {
    Ok(Redirect::to(address).into_response())
}

/// The same, with a result for that page to show once.
pub fn go_to_with(address: &str, flash: Flash) -> Answer {
    Ok((Extension(flash), Redirect::to(address)).into_response())
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Explanation<'a> {
    problem: &'a Problem,
}

/// What a browser is shown when its request fails.
pub fn explain(problem: &Problem) -> Response {
    render(&Explanation { problem }).into_response()
}
