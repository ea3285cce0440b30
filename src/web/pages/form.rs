//! What was typed into a form, kept as text so that a mistake can be shown without losing any of it.

use std::{collections::BTreeMap, str::FromStr};

use askama::Template;
use axum::{
    extract::{self, FromRequest, Request},
    http::StatusCode,
    response::IntoResponse,
};

use super::{
    answer::{Answer, render},
    filters::sentence,
};
use crate::{Refusal, access::Denied, web::Problem};

/// The fields of a POST's body, or of a GET's query.
#[derive(Default)]
pub struct Form {
    typed: BTreeMap<String, String>,
    mistake: Option<Problem>,
    /// The field to show the mistake beside, if the form has one for it.
    mistaken: Option<String>,
}

impl<S: Send + Sync> FromRequest<S> for Form {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let extract::Form(typed) = extract::Form::from_request(request, state)
            .await
            .map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))?;
        Ok(Self { typed, ..Self::default() })
    }
}

impl Form {
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.typed.insert(name.into(), value.to_string());
        self
    }

    pub fn with_some(self, name: &str, value: Option<impl ToString>) -> Self {
        self.with(name, value.map(|value| value.to_string()).unwrap_or_default())
    }

    /// With a new idempotency key in the field `once`, so that sending the form twice acts once.
    pub fn with_key(self) -> Self {
        self.with("once", format!("{:032x}", rand::random::<u128>()))
    }

    pub fn key(&self) -> Option<&str> {
        self.given("once")
    }

    pub fn text(&self, name: &str) -> &str {
        self.typed.get(name).map_or("", String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.typed.contains_key(name)
    }

    pub fn is(&self, name: &str, value: impl ToString) -> bool {
        self.text(name) == value.to_string()
    }

    /// The field without its surrounding space, unless that leaves nothing.
    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name).trim()).filter(|text| !text.is_empty())
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.given(name).map(String::from)
    }

    /// The filled fields whose names start with `prefix`, each by the rest of its name.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.typed.keys().filter_map(move |name| Some((name.strip_prefix(prefix)?, self.given(name)?)))
    }

    pub fn is_ticked(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    /// `what` completes the sentence "it is not …".
    pub fn parsed<T: FromStr>(&self, name: &'static str, what: &str) -> Result<Option<T>, Refusal> {
        let parse =
            |text: &str| text.parse().map_err(|_| Refusal::invalid(name, format!("{text:?} is not {what}")));
        self.given(name).map(parse).transpose()
    }

    pub fn needed<T: FromStr>(&self, name: &'static str, what: &str) -> Result<T, Refusal> {
        self.parsed(name, what)?.ok_or_else(|| Refusal::invalid(name, format!("choose {what}")))
    }

    /// The form with the user's mistake noted in it. Any other error is passed on.
    pub fn refused(self, error: impl Into<anyhow::Error>) -> anyhow::Result<Self> {
        let error = error.into();
        if !error.is::<Refusal>() && !error.is::<Denied>() {
            return Err(error);
        }
        let mut problem = Problem::from(error);
        let mistaken = problem.field.filter(|field| self.has(field)).map(String::from);
        problem.for_pages = sentence(&problem.for_pages);
        Ok(Self { mistake: Some(problem), mistaken, ..self })
    }

    /// For a field whose name the refusal cannot know.
    pub fn with_mistake_in(self, name: Option<String>) -> Self {
        Self { mistaken: name.or(self.mistaken), ..self }
    }

    pub fn mistake_in(&self, name: &str) -> Option<&str> {
        self.mistake_at(Some(name))
    }

    pub fn other_mistake(&self) -> Option<&str> {
        self.mistake_at(None)
    }

    fn mistake_at(&self, field: Option<&str>) -> Option<&str> {
        self.mistake
            .as_ref()
            .filter(|_| self.mistaken.as_deref() == field)
            .map(|mistake| mistake.for_pages.as_str())
    }

    /// The page that holds this form, with a status that says whether the form was refused.
    pub fn on(&self, page: &impl Template) -> Answer {
        let status = self.mistake.as_ref().map_or(StatusCode::OK, |mistake| mistake.status);
        Ok((status, render(page)?).into_response())
    }
}
