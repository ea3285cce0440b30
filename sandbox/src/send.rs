//! The course of a send at any provider: faults, credentials, quota, payload, then each device.
//!
//! A request is judged and tallied as it arrives. Only its answer waits.

use std::{
    borrow::Cow,
    future::pending,
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use http::{HeaderValue, header::RETRY_AFTER, request::Parts};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{
    Entry, Faults, Tally, WindowQuota,
    device::{Device, is_foreign},
    keys::{App, Keys},
    world::{self, Condition, Link, Response, State, World},
};
use fanfare_providers::Provider;

/// One provider's wire format.
pub(crate) trait Dialect {
    const PROVIDER: Provider;

    /// What stands for `app` in a request.
    fn app_id(app: &App) -> &str;

    /// The app whose access token the request carries.
    fn authenticate(_: &Keys, state: &mut State, head: &Parts) -> Result<Arc<App>, Refusal> {
        let token = header(head, "authorization").strip_prefix("Bearer ");
        token.and_then(|token| state.bearer_of(Self::PROVIDER, token)).ok_or(Refusal::Unauthorized)
    }

    /// `None` if the body does not have the provider's shape.
    fn parse<'a>(head: &'a Parts, body: &'a [u8]) -> Option<Submission<'a>>;

    /// `serial` numbers the provider's requests.
    fn refuse(refusal: Refusal, serial: u64) -> Response;

    /// Answers a request that got as far as its devices, of which there is one for each token.
    fn answer(send: &Submission, devices: &[Device], app: &App, serial: u64) -> Response;
}

#[derive(Default)]
pub(crate) struct Submission<'a> {
    pub tokens: Vec<Cow<'a, str>>,
    pub validate_only: bool,
    /// What the provider finds wrong with the request itself.
    pub flaw: Option<Refusal>,
}

/// Why a provider turns away a whole request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    Unavailable,
    Internal,
    Unauthorized,
    /// The access token was signed with a key that is not the app's.
    WrongKey,
    WrongKeyEnvironment,
    WrongProject,
    OverQuota,
    BadPayload,
    SensitiveText,
    TooBig,
    TokenCount,
}

/// What ends a request before any device accepts it.
enum Obstacle {
    BlackHole,
    BadGateway,
    WrongPath,
    OverSecondQuota,
    Refusal(Refusal),
}

pub(crate) enum Plan {
    Answer { response: Response, after: Duration },
    Ignore,
    RefuseStream,
}

impl Plan {
    pub async fn carry_out(self, held: &watch::Sender<bool>) -> Option<Response> {
        match self {
            Self::Answer { response, after } => {
                if !after.is_zero() {
                    tokio::time::sleep(after).await;
                }
                if *held.borrow() {
                    held.subscribe().wait_for(|held| !held).await.ok();
                }
                Some(response)
            }
            Self::Ignore => pending().await,
            Self::RefuseStream => None,
        }
    }
}

pub(crate) fn take<D: Dialect>(world: &World, link: &Link, app_id: &str, head: &Parts, body: &[u8]) -> Plan {
    let send = D::parse(head, body)
        .unwrap_or_else(|| Submission { flaw: Some(Refusal::BadPayload), ..Submission::default() });
    let state = &mut *world.state.lock();
    let caller = D::authenticate(&world.keys, state, head);
    let app = caller.clone().ok().or_else(|| state.find_app(|app| D::app_id(app) == app_id));
    let app = app.as_ref().map_or("", |app| &app.name);
    let condition = state.conditions.entry(D::PROVIDER).or_default();
    let tally = &mut state.tally;

    condition.arrivals += 1;
    let serial = condition.arrivals;
    let is_due = |every: Option<u64>| every.is_some_and(|every| serial.is_multiple_of(every));
    link.closing.fetch_or(is_due(condition.faults.go_away_every), Relaxed);
    tally.totals_mut(D::PROVIDER).connections += u64::from(!link.tallied.swap(true, Relaxed));
    if link.http2 && is_due(condition.faults.refuse_stream_every) {
        tally.totals_mut(D::PROVIDER).refused_streams += 1;
        return Plan::RefuseStream;
    }

    let outcome = admit::<D>(condition, link, &caller, app_id, &send)
        .and_then(|caller| Ok((caller, reach_devices(tally, D::PROVIDER, app, &send, &condition.faults)?)));
    let devices = outcome.as_ref().map_or(&[][..], |(_, devices)| devices);
    let throttled = matches!(outcome, Err(Obstacle::OverSecondQuota | Obstacle::Refusal(Refusal::OverQuota)));
    let at = Timestamp::now();
    record(tally, D::PROVIDER, app, &send, devices, throttled, at);

    let after = if devices.contains(&Device::Slow) {
        condition.faults.slow_latency.unwrap_or(world.options.slow_latency)
    } else {
        condition.faults.latency.unwrap_or(world.options.latency)
    };
    let response = match outcome {
        Ok((caller, devices)) => Some(D::answer(&send, &devices, caller, serial)),
        Err(obstacle) => obstacle.response::<D>(serial),
    };
    if world.options.log {
        tally.log.push(Entry {
            at,
            provider: D::PROVIDER,
            app: app.into(),
            tokens: send.tokens.iter().map(|token| token.to_string()).collect(),
            body: serde_json::from_slice(body).unwrap_or_default(),
            probe: send.validate_only,
            status: response.as_ref().map(|response| response.status().as_u16()),
        });
    }
    response.map_or(Plan::Ignore, |response| Plan::Answer { response, after })
}

/// Empty if it is absent or not text.
pub(crate) fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The checks that concern the whole request, from the network inwards.
fn admit<'a, D: Dialect>(
    Condition { faults, devices_sent, second, window, .. }: &mut Condition,
    link: &Link,
    caller: &'a Result<Arc<App>, Refusal>,
    app_id: &str,
    send: &Submission,
) -> Result<&'a App, Obstacle> {
    let stop_if = |blocked: bool, obstacle| if blocked { Err(obstacle) } else { Ok(()) };
    stop_if(faults.black_hole, Obstacle::BlackHole)?;
    stop_if(faults.bad_gateway, Obstacle::BadGateway)?;
    stop_if(faults.wrong_path, Obstacle::WrongPath)?;
    stop_if(faults.unavailable, Refusal::Unavailable.into())?;
    stop_if(faults.unauthorized, Refusal::Unauthorized.into())?;
    let caller = caller.as_deref().map_err(|&refusal| refusal)?;
    let has_environments = D::PROVIDER == Provider::Apns;
    stop_if(faults.wrong_key_environment && has_environments, Refusal::WrongKeyEnvironment.into())?;
    link.authenticated.store(true, Relaxed);
    stop_if(faults.wrong_project || D::app_id(caller) != app_id, Refusal::WrongProject.into())?;

    let devices = send.tokens.len() as u64;
    if let Some(limit) = faults.quota_per_second {
        let quota = WindowQuota { window: Duration::from_secs(1), limit, used_by_others: 0 };
        stop_if(!second.admit(quota, devices, Instant::now()), Obstacle::OverSecondQuota)?;
    }
    if let Some(quota) = faults.window_quota {
        stop_if(!window.admit(quota, devices, Instant::now()), Refusal::OverQuota.into())?;
    }
    if !send.validate_only {
        let is_due = faults.throttle_once_after.take_if(|after| *devices_sent >= *after).is_some();
        stop_if(is_due, Refusal::OverQuota.into())?;
        *devices_sent += devices;
        stop_if(faults.sends_fail, Refusal::Internal.into())?;
    }
    stop_if(faults.payload_refused, Refusal::BadPayload.into())?;
    send.flaw.map_or(Ok(caller), |flaw| Err(flaw.into()))
}

/// No provider reports an internal error or a denial by token, so one such device fails its whole request.
fn reach_devices(
    tally: &mut Tally,
    provider: Provider,
    app: &str,
    send: &Submission,
    faults: &Faults,
) -> Result<Vec<Device>, Obstacle> {
    let reach = |token: &Cow<str>| {
        if faults.wrong_sender || is_foreign(token, app) {
            return Device::Mismatched;
        }
        if faults.tokens_refused {
            return Device::Malformed;
        }
        Device::of(token, provider, || {
            !send.validate_only && !mem::replace(&mut tally.counts_mut(app, provider, token).has_failed, true)
        })
    };
    match send.tokens.iter().map(reach).collect::<Vec<_>>() {
        devices if devices.contains(&Device::Bouncing) => Err(Obstacle::BadGateway),
        devices if devices.contains(&Device::Failing) => Err(Refusal::Internal.into()),
        devices if devices.contains(&Device::Denied) => Err(Refusal::WrongProject.into()),
        devices if devices.contains(&Device::Sensitive) => Err(Refusal::SensitiveText.into()),
        devices => Ok(devices),
    }
}

/// `devices` is empty if the request did not reach them.
fn record(
    tally: &mut Tally,
    provider: Provider,
    app: &str,
    send: &Submission,
    devices: &[Device],
    throttled: bool,
    at: Timestamp,
) {
    let mut totals = tally.totals(provider);
    for (position, token) in send.tokens.iter().enumerate() {
        let counts = tally.counts_mut(app, provider, token);
        if send.validate_only {
            counts.probes = counts.probes.saturating_add(1);
            continue;
        }
        counts.requests = counts.requests.saturating_add(1);
        totals.foreign += u64::from(is_foreign(token, app));
        if devices.get(position).is_some_and(|device| device.accepts()) {
            counts.accepted = counts.accepted.saturating_add(1);
            totals.accepted += 1;
            totals.accepted_twice += u64::from(counts.accepted == 2);
        }
    }
    if send.validate_only {
        totals.probes += 1;
    } else {
        totals.requests += 1;
        totals.throttled += u64::from(throttled);
        totals.first_request_at.get_or_insert(at);
        totals.last_request_at = Some(at);
    }
    *tally.totals_mut(provider) = totals;
}

impl Obstacle {
    fn response<D: Dialect>(self, serial: u64) -> Option<Response> {
        Some(match self {
            Self::BlackHole => return None,
            Self::BadGateway => world::bad_gateway(),
            Self::WrongPath => world::empty(404),
            Self::OverSecondQuota => {
                let mut response = D::refuse(Refusal::OverQuota, serial);
                response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
                response
            }
            Self::Refusal(refusal) => D::refuse(refusal, serial),
        })
    }
}

impl From<Refusal> for Obstacle {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal)
    }
}

/// Whether `ttl` is a number of seconds such as `3600s`, and no more than `longest`.
pub(crate) fn is_ttl(ttl: &str, longest: f64) -> bool {
    let seconds = ttl.strip_suffix('s').and_then(|seconds| seconds.parse().ok());
    seconds.is_some_and(|seconds| (0.0..=longest).contains(&seconds))
}
