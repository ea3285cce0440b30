//! Everything the imitation providers know, and the routing of a request to one of them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header::CONTENT_TYPE, request::Parts};
use parking_lot::Mutex;
use rand::distr::{Alphanumeric, SampleString};
use tokio::sync::{Notify, watch};

use crate::{
    Faults, Options, Tally,
    apns::{self, Apns},
    control,
    faults::Meter,
    fcm::Fcm,
    huawei::Huawei,
    keys::{App, Keys},
    oauth, send,
};
use fanfare_providers::Provider;

pub(crate) const BEARER_LIFETIME: Duration = Duration::from_secs(3600);

pub(crate) type Response = http::Response<Bytes>;

pub(crate) struct World {
    pub keys: Keys,
    pub options: Options,
    pub state: Mutex<State>,
    pub tallied: Notify,
    pub held: watch::Sender<bool>,
}

#[derive(Default)]
pub(crate) struct State {
    apps: Vec<Arc<App>>,
    pub bearers: HashMap<Vec<u8>, Bearer>,
    pub conditions: BTreeMap<Provider, Condition>,
    pub tally: Tally,
}

pub(crate) struct Bearer {
    pub provider: Provider,
    pub app: Arc<App>,
    pub expires_at: Instant,
}

/// A provider's faults, and the counters that they run on.
#[derive(Default)]
pub(crate) struct Condition {
    pub faults: Faults,
    pub arrivals: u64,
    /// The devices of the real sends that passed the quotas.
    pub devices_sent: u64,
    pub second: Meter,
    pub window: Meter,
}

/// The connection that a request came on.
#[derive(Default)]
pub(crate) struct Link {
    pub http2: bool,
    pub tallied: AtomicBool,
    /// Whether it has carried a valid access token.
    pub authenticated: AtomicBool,
    /// Set to have the server end the connection gracefully.
    pub closing: AtomicBool,
}

impl World {
    pub fn new(keys: Keys, options: Options) -> Self {
        Self {
            keys,
            options,
            state: Mutex::default(),
            tallied: Notify::new(),
            held: watch::Sender::new(false),
        }
    }

    /// `None` refuses the stream.
    pub async fn respond(&self, link: &Link, head: &Parts, body: &[u8]) -> Option<Response> {
        let path = head.uri.path();
        let post = head.method == Method::POST;
        let target = path.strip_prefix("/v1/").and_then(|path| path.strip_suffix("/messages:send"));
        let plan = match target {
            Some(target) if post => match target.strip_prefix("projects/") {
                Some(project) => send::take::<Fcm>(self, link, project, head, body),
                None => send::take::<Huawei>(self, link, target, head, body),
            },
            _ if post && link.http2 && path.starts_with(apns::PATH) => {
                send::take::<Apns>(self, link, send::header(head, "apns-topic"), head, body)
            }
            _ if post && path == oauth::GOOGLE_PATH => return Some(oauth::google(self, body)),
            _ if post && path == oauth::HUAWEI_PATH => return Some(oauth::huawei(self, body)),
            _ => return Some(control::respond(self, &head.method, path, body)),
        };
        self.tallied.notify_waiters();
        plan.carry_out(&self.held).await
    }

    pub fn register(&self, name: &str) -> Arc<App> {
        let mut state = self.state.lock();
        state.find_app(|app| app.name == name).unwrap_or_else(|| {
            let app = Arc::new(self.keys.app(name));
            state.apps.push(app.clone());
            app
        })
    }

    pub fn set_faults(&self, provider: Provider, faults: Faults) {
        self.state.lock().conditions.insert(provider, Condition { faults, ..Condition::default() });
    }

    pub fn reset(&self) {
        let mut state = self.state.lock();
        state.conditions.clear();
        state.tally = Tally::default();
        self.tallied.notify_waiters();
    }
}

impl State {
    pub fn find_app(&self, fits: impl Fn(&App) -> bool) -> Option<Arc<App>> {
        self.apps.iter().find(|app| fits(app)).cloned()
    }

    /// The app that an access token stands for, while it is good.
    pub fn bearer_of(&self, provider: Provider, token: &str) -> Option<Arc<App>> {
        let bearer = self.bearers.get(token.as_bytes())?;
        (bearer.provider == provider && Instant::now() < bearer.expires_at).then(|| bearer.app.clone())
    }

    /// Issues an access token.
    pub fn grant(&mut self, provider: Provider, app: Arc<App>) -> String {
        let now = Instant::now();
        // A revoked JWT that was forgotten would pass for a new one.
        self.bearers.retain(|_, bearer| bearer.provider == Provider::Apns || now < bearer.expires_at);
        // The slash gives Huawei's reply something to escape.
        let token = format!("sandbox/{}", Alphanumeric.sample_string(&mut rand::rng(), 32));
        self.bearers
            .insert(token.clone().into(), Bearer { provider, app, expires_at: now + BEARER_LIFETIME });
        token
    }
}

pub(crate) fn empty(status: u16) -> Response {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::from_u16(status).expect("the sandbox uses real statuses");
    response
}

pub(crate) fn json(status: u16, body: impl Into<Bytes>) -> Response {
    typed(status, const { HeaderValue::from_static("application/json; charset=UTF-8") }, body.into())
}

pub(crate) fn bad_gateway() -> Response {
    let page = "<!DOCTYPE html><title>502</title><p>The gateway got no answer.";
    typed(502, HeaderValue::from_static("text/html"), page.into())
}

fn typed(status: u16, content_type: HeaderValue, body: Bytes) -> Response {
    let mut response = empty(status).map(|_| body);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}
