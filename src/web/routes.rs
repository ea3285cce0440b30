//! The table of routes. It is the only way to serve anything, and takes no route without its rule.

use std::time::Duration;

use axum::{
    Router,
    extract::{Request, State},
    handler::Handler,
    http::{Method, StatusCode},
    middleware::{Next, from_fn, from_fn_with_state},
    response::Response,
    routing::{self, MethodRouter},
};
use tower_http::timeout::RequestBodyDeadlineLayer;

use super::{Caller, Problem, Result, Web, api, pages};
use crate::model::Permission;

/// A stranger cannot hold a connection by sending a body a byte at a time.
const PUBLIC_BODY_TIME: Duration = Duration::from_secs(30);

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Public,
    /// Any user, and no key.
    SignedIn,
    Needs(Permission),
    /// A user who has the permission, and no key.
    UserWith(Permission),
}

pub struct Route {
    pub method: Method,
    pub path: String,
    pub rule: Rule,
    handler: MethodRouter<Web>,
}

#[derive(Default)]
pub struct Routes(Vec<Route>);

impl Routes {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn get<T: 'static>(self, path: &str, rule: Rule, handler: impl Handler<T, Web>) -> Self {
        self.add(Method::GET, path, rule, routing::get(handler))
    }

    pub fn post<T: 'static>(self, path: &str, rule: Rule, handler: impl Handler<T, Web>) -> Self {
        self.add(Method::POST, path, rule, routing::post(handler))
    }

    pub(super) fn add(mut self, method: Method, path: &str, rule: Rule, handler: MethodRouter<Web>) -> Self {
        self.0.push(Route { method, path: path.into(), rule, handler });
        self
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn table(&self) -> &[Route] {
        &self.0
    }

    pub(super) fn into_router(self, web: Web) -> Router {
        let router = self.0.into_iter().fold(Router::new(), |router, Route { path, rule, handler, .. }| {
            let guarded = match rule {
                Rule::Public => handler.route_layer(RequestBodyDeadlineLayer::new(PUBLIC_BODY_TIME)),
                _ => handler.route_layer(from_fn_with_state((web.clone(), rule), admit)),
            };
            let carried =
                if api::owns(&path) { guarded } else { guarded.route_layer(from_fn(pages::flash::carry)) };
            router.route(&path, carried)
        });
        router.with_state(web)
    }
}

impl Rule {
    fn check(self, caller: &Caller) -> Result<()> {
        match self {
            Self::Public => Ok(()),
            Self::SignedIn => caller.signed_in().map(drop),
            Self::Needs(permission) if caller.may(permission) => Ok(()),
            Self::Needs(permission) => Err(caller.lacks(permission)),
            Self::UserWith(permission) => {
                Self::SignedIn.check(caller).and(Self::Needs(permission).check(caller))
            }
        }
    }
}

/// Runs before the handler's extractors, so no body is read for a caller who is turned away.
async fn admit(State((web, rule)): State<(Web, Rule)>, mut request: Request, next: Next) -> Result<Response> {
    let is_api = api::owns(request.uri().path());
    match Caller::identify(&web, request.headers(), is_api).await? {
        Some(caller) => {
            rule.check(&caller)?;
            request.extensions_mut().insert(caller);
            Ok(next.run(request).await)
        }
        None if is_api && !pages::detour::is_from_a_page(&request) => {
            Err(Problem::new(StatusCode::UNAUTHORIZED, "send a valid key as `Authorization: Bearer KEY`"))
        }
        None => Ok(pages::detour::to_sign_in(&request)),
    }
}
