//! One access token for all of a client's requests.
//!
//! A token is fetched once however many wait for it, renewed in the background before it expires, and
//! replaced once however many requests it is refused on. This is also where a revoked token is told
//! from credentials that will never work.

use std::{
    collections::VecDeque,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{Answer, Verdict, reply::Reading};

/// How much of a token endpoint's reply is read.
pub(crate) const MAX_GRANT: usize = 64 * 1024;

const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
pub(crate) const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// The wait before another early renewal, after one failed.
const RENEW_AGAIN: Duration = Duration::from_secs(10);

/// A token first used this soon after its issue had little chance to be revoked in between.
const AT_ONCE: Duration = Duration::from_millis(250);
/// Credentials are wrong when this many tokens in a row were used at once and only ever refused...
const PROMPT_STRIKES: usize = 4;
/// ...or this many however late they were used, so that a slow sender finds out too.
const STRIKES: usize = 12;
/// Each strike delays the next fetch by this much more. That spares the token endpoint's quota, and
/// keeps fetches from falling into step with a provider that revokes on a beat.
const PAUSE_PER_STRIKE: Duration = Duration::from_millis(100);

/// Where a provider's access tokens come from.
pub(crate) trait Issuer: Send + Sync + 'static {
    fn issue(&self) -> BoxFuture<'_, Result<Grant, Answer>>;

    /// What to tell the user when the provider refuses every token from this issuer.
    fn remedy(&self) -> &'static str;

    /// The `authorization` scheme, as the provider spells it.
    fn scheme(&self) -> &'static str {
        "Bearer"
    }
}

pub(crate) struct Grant {
    pub access_token: String,
    pub lifetime: Option<Duration>,
}

pub(crate) struct Credentials {
    issuer: Arc<dyn Issuer>,
    fetch_timeout: Duration,
    state: Arc<Mutex<State>>,
}

type Fetch = Shared<BoxFuture<'static, Result<Arc<AccessToken>, Answer>>>;

#[derive(Default)]
struct State {
    current: Option<Arc<AccessToken>>,
    renew_at: Option<Instant>,
    fetch: Option<Fetch>,
    /// The latest refused tokens, newest first. They are kept because an answer that clears one can
    /// arrive after its refusal.
    refused: VecDeque<Arc<AccessToken>>,
}

pub(crate) struct AccessToken {
    authorization: HeaderValue,
    issued_at: Instant,
    lifetime: Duration,
    first_used_at: OnceLock<Instant>,
    honoured: AtomicBool,
    refused: AtomicBool,
    remedy: &'static str,
    state: Weak<Mutex<State>>,
}

impl Credentials {
    pub fn new(issuer: impl Issuer, fetch_timeout: Duration) -> Self {
        Self { issuer: Arc::new(issuer), fetch_timeout, state: Arc::default() }
    }

    /// Waits only when there is no usable token.
    pub async fn access_token(&self) -> Result<Arc<AccessToken>, Answer> {
        let fetch = {
            let mut state = self.state.lock();
            let now = Instant::now();
            match state.current.clone().filter(|token| token.is_usable(now)) {
                Some(token) => {
                    if state.renew_at.is_some_and(|due| due <= now) {
                        self.start_fetch(&mut state);
                    }
                    return Ok(token);
                }
                None => self.start_fetch(&mut state).clone(),
            }
        };
        fetch.await
    }

    /// Starts a fetch unless one is under way. It runs as a task, so it needs nobody to wait for it.
    fn start_fetch<'a>(&self, state: &'a mut State) -> &'a Fetch {
        let pause = PAUSE_PER_STRIKE * state.strikes().count() as u32;
        state.fetch.get_or_insert_with(|| {
            let issuer = self.issuer.clone();
            let limit = self.fetch_timeout;
            let owner = Arc::downgrade(&self.state);
            let task = AbortOnDropHandle::new(tokio::spawn(async move {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                let token = fetch(&*issuer, limit)
                    .await
                    .and_then(|grant| AccessToken::new(grant, &*issuer, owner.clone()));
                if let Some(state) = owner.upgrade() {
                    state.lock().finish_fetch(token.as_ref().ok());
                }
                token
            }));
            task.map(|ended| ended.unwrap_or_else(|_| Err(unreadable_grant()))).boxed().shared()
        })
    }
}

async fn fetch(issuer: &dyn Issuer, limit: Duration) -> Result<Grant, Answer> {
    // yup-oauth2 panics on an absurd `expires_in`, which must not leave the fetch unfinished for ever.
    let issue = std::panic::AssertUnwindSafe(issuer.issue()).catch_unwind();
    match timeout(limit, issue).await {
        Ok(issued) => issued.unwrap_or_else(|_| Err(unreadable_grant())),
        Err(_) => Err(Answer::outage("the token endpoint did not answer in time")),
    }
}

pub(crate) fn unreadable_grant() -> Answer {
    Answer::outage("the token endpoint gave no access token")
}

impl State {
    fn finish_fetch(&mut self, token: Option<&Arc<AccessToken>>) {
        self.fetch = None;
        let mut wait = RENEW_AGAIN;
        if let Some(token) = token {
            wait = token.renew_after();
            self.current = Some(token.clone());
        }
        self.renew_at = Some(Instant::now() + wait);
    }

    /// The unbroken run of latest tokens that drew nothing but refusals.
    fn strikes(&self) -> impl Iterator<Item = &Arc<AccessToken>> {
        self.refused.iter().take_while(|token| !token.honoured.load(Relaxed))
    }
}

impl AccessToken {
    fn new(grant: Grant, issuer: &dyn Issuer, state: Weak<Mutex<State>>) -> Result<Arc<Self>, Answer> {
        let mut authorization = HeaderValue::try_from(format!("{} {}", issuer.scheme(), grant.access_token))
            .map_err(|_| unreadable_grant())?;
        // This costs no compression: h2 never puts `authorization` in its HPACK table.
        authorization.set_sensitive(true);
        Ok(Arc::new(Self {
            authorization,
            issued_at: Instant::now(),
            lifetime: grant.lifetime.unwrap_or(USUAL_LIFETIME).clamp(Duration::from_secs(1), USUAL_LIFETIME),
            first_used_at: OnceLock::new(),
            honoured: AtomicBool::new(false),
            refused: AtomicBool::new(false),
            remedy: issuer.remedy(),
            state,
        }))
    }

    pub fn renew_after(&self) -> Duration {
        self.lifetime - RENEW_AHEAD.min(self.lifetime / 2)
    }

    /// The header for a request that is about to be written.
    pub fn authorization(&self) -> HeaderValue {
        self.first_used_at.get_or_init(Instant::now);
        self.authorization.clone()
    }

    /// Learns from the reply to a request that carried this token, and gives that request's answer.
    pub fn settle(self: &Arc<Self>, reading: Reading) -> Answer {
        match reading {
            Reading::Final(answer) => {
                self.honoured.store(true, Relaxed);
                answer
            }
            Reading::Unauthorized(answer) if self.refusal_proves_credentials_wrong() => {
                Answer { verdict: Verdict::Misconfigured, reason: self.remedy.into(), ..answer }
            }
            Reading::Unauthorized(answer) => answer,
        }
    }

    fn refusal_proves_credentials_wrong(self: &Arc<Self>) -> bool {
        let Some(state) = self.state.upgrade() else { return false };
        let mut state = state.lock();
        if !self.refused.swap(true, Relaxed) {
            state.refused.push_front(self.clone());
            state.refused.truncate(STRIKES);
        }
        state.strikes().count() == STRIKES
            || state.strikes().filter(|token| token.was_used_at_once()).count() >= PROMPT_STRIKES
    }

    fn is_usable(&self, now: Instant) -> bool {
        !self.refused.load(Relaxed) && now < self.issued_at + self.lifetime
    }

    fn was_used_at_once(&self) -> bool {
        self.first_used_at.get().is_some_and(|&used_at| used_at <= self.issued_at + AT_ONCE)
    }
}

#[cfg(test)]
mod tests;
