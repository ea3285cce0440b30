//! A campaign's life, as plain decisions. Nothing here does I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Msisdn, Provider, Rate, Reason, Refusal, Time};

/// A gap that is longer than this, beyond what its own rate explains, was not slow sending.
const LONGEST_GAP: Duration = Duration::from_secs(60);

/// An approval is for a time, and is not good for a campaign that is resumed more than this after it.
const APPROVAL_LASTS: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = CampaignState)]
pub enum State {
    #[default]
    Draft,
    Scheduled,
    Running,
    Paused,
    Done,
    Cancelled,
    Expired,
}

/// The part of a campaign that changes, other than its counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub state: State,
    /// Why it is paused, waiting or ended early.
    pub reason: Option<Reason>,
    /// The version of the content that is sent from now on.
    pub version: i64,
    /// Its own limit.
    pub rate: Option<Rate>,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// Who approved its text, list and time as they now stand.
    pub approved_by: Option<String>,
    pub approved_at: Option<Time>,
    /// Everybody who has set its text or time, a name to a line.
    pub authors: String,
    /// Grows with every change that workers must act on.
    pub revision: i64,
    /// The device clock when it started. Devices that moved later are passed over.
    pub device_clock: i64,
    /// The last number that has been put into batches, until the whole list has.
    pub walked_to: Option<Msisdn>,
    /// How many recipients the retry that is under way is for. Each keeps its outcome until a new one comes.
    pub retrying: Option<i64>,
    pub resend: Resend,
    /// How it had ended, while a retry runs that leaves the unsent alone.
    pub returns_to: Option<State>,
    /// When it last sent, or had a good reason not to.
    pub active_at: Time,
    /// The time before that in which it should have been sending and could not.
    pub stalled_ms: i64,
    /// When its progress was last noted for the chart.
    pub sampled_at: Time,
}

/// Whom a retry sends to again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resend {
    pub failed: bool,
    pub unconfirmed: bool,
    /// The last number that has been put into batches, until all have.
    pub from: Option<Msisdn>,
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled | Self::Expired)
    }
}

impl Status {
    /// Refuses unless the campaign is in one of the `allowed` states.
    pub fn expect(&self, allowed: &[State], to_be: &str) -> Result<(), Refusal> {
        if allowed.contains(&self.state) {
            return Ok(());
        }
        let names = Vec::from_iter(allowed.iter().map(State::to_string));
        let allowed = match names.split_last() {
            Some((last, rest @ [_, ..])) => format!("{} or {last}", rest.join(", ")),
            _ => names.concat(),
        };
        Err(Refusal::Conflict(format!("the campaign is {}, and must be {allowed} to be {to_be}", self.state)))
    }

    pub fn waits_for_resume_all(&self) -> bool {
        self.reason == Some(Reason::AllPaused)
    }

    /// Whether its reason says what is wrong with a provider.
    pub fn tells_of(&self, provider: &Provider) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.trouble_at(*provider).is_some())
    }

    pub fn enter(&mut self, state: State, reason: Option<Reason>, now: Time) {
        if self.state == State::Running {
            self.note_activity(now);
        }
        self.active_at = if state == State::Scheduled { self.send_at.unwrap_or(now) } else { now };
        self.ended_at = state.has_ended().then_some(now);
        self.state = state;
        self.reason = reason;
    }

    /// Ends it as `state`. A retry ends by returning the campaign to how it had ended before.
    pub fn end(&mut self, state: State, reason: Option<Reason>, now: Time) {
        self.retrying = None;
        self.resend = Resend::default();
        let Some(earlier) = self.returns_to.take() else { return self.enter(state, reason, now) };
        let reason = match reason {
            Some(reason) => Some(Reason::RetryEndedEarly(reason.into())),
            None if earlier == State::Done => None,
            None => Some(Reason::OnlyFailuresRetried(earlier)),
        };
        self.enter(earlier, reason, now);
    }

    /// Withdraws an approval whose time is long past.
    pub fn drop_stale_approval(&mut self, now: Time) {
        if self.send_at.max(self.approved_at).is_some_and(|time| now.since(time) > APPROVAL_LASTS) {
            self.approved_by = None;
        }
    }

    /// Notes that somebody has changed what is sent or when, which withdraws any approval.
    pub fn authored_by(&mut self, actor: &str) {
        self.approved_by = None;
        if !self.authors.lines().any(|author| author == actor) {
            self.authors.extend([actor, "\n"]);
        }
    }

    /// A person is the same on the command line, where the name comes from the system.
    pub fn has_author(&self, user: &str) -> bool {
        let is_them =
            |author: &str| author.split_once(':').map_or(author, |(_, name)| name).eq_ignore_ascii_case(user);
        self.authors.lines().any(is_them)
    }

    pub fn note_activity(&mut self, now: Time) {
        let gap = now.since(self.active_at);
        if gap > LONGEST_GAP + self.slowness() {
            self.stalled_ms += gap.as_millis() as i64;
        }
        self.active_at = self.active_at.max(now);
    }

    /// The longest gap that its own rate explains. Providers divide the rate, and may all send at one moment.
    pub fn slowness(&self) -> Duration {
        self.rate.map_or(Duration::ZERO, |rate| rate.between_devices() * Provider::VARIANTS.len() as u32)
    }

    /// For how long a provider may keep a message that is sent at `time`: its type's `longest`, or what is left.
    pub fn lifetime(&self, longest: Duration, time: Time) -> Duration {
        self.expires_at.map_or(longest, |at| at.since(time).min(longest))
    }

    /// For how long in all it should have been sending and could not.
    pub fn stalled(&self, now: Time) -> Duration {
        now.since(Time(self.active_at.0 - self.stalled_ms))
    }

    /// Takes back a stall that only a jump of the clock has made. `stalled` is the time from before it.
    pub fn excuse_jump(&mut self, stalled: Duration, now: Time) {
        self.active_at = now;
        self.stalled_ms = stalled.as_millis() as i64;
    }

    /// Why the campaign is too late to send, if it is.
    pub fn expiry(&self, patience: Duration, now: Time) -> Option<Reason> {
        if self.expires_at.is_some_and(|expires_at| expires_at <= now) {
            return Some(Reason::ReachedExpiry);
        }
        (self.state != State::Paused && self.stalled(now) > patience.saturating_add(self.slowness())).then(
            || Reason::Stalled {
                for_as_long_as: patience.try_into().unwrap_or_default(),
                cause: self.reason.clone().map(Box::new),
            },
        )
    }

    /// How many recipients it is being sent to again, during a retry that leaves the unsent alone.
    pub fn resending(&self) -> Option<i64> {
        self.returns_to.and(self.retrying)
    }

    /// Where the walk through the list goes on from, if it does.
    pub fn walks_from(&self) -> Option<Msisdn> {
        self.walked_to.filter(|_| self.returns_to.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn at(hours: u32) -> Time {
        Time(0) + HOUR * hours
    }

    fn is_expired(status: &Status, now: Time) -> bool {
        status.expiry(HOUR * 4, now).is_some()
    }

    #[test]
    fn a_campaign_that_nobody_started_expires_four_hours_after_its_time() {
        let mut status = Status { send_at: Some(at(18)), ..Status::default() };
        status.enter(State::Scheduled, None, at(1));
        assert!(!is_expired(&status, at(21)));
        assert!(is_expired(&status, at(27)));
    }

    #[test]
    fn an_approval_lasts_a_day_from_its_time_or_from_when_it_was_given() {
        for (approved_at, resumed_at, lasts) in
            [(1, 34, true), (1, 35, false), (40, 64, true), (40, 65, false)]
        {
            let mut status = Status {
                send_at: Some(at(10)),
                approved_at: Some(at(approved_at)),
                approved_by: Some("bilal".into()),
                ..Status::default()
            };
            status.drop_stale_approval(at(resumed_at));
            assert_eq!(status.approved_by.is_some(), lasts, "resumed at {resumed_at}");
        }
    }

    #[test]
    fn slow_sending_never_expires() {
        let mut status = Status::default();
        status.enter(State::Running, None, at(0));
        for second in (0..36_000).step_by(30) {
            status.note_activity(Time(second * 1000));
        }
        assert!(!is_expired(&status, at(10)));
    }

    #[test]
    fn nor_does_a_list_that_is_spread_thinly() {
        let mut status = Status { rate: Some(Rate { per_hour: 1 }), ..Status::default() };
        status.enter(State::Running, None, at(0));
        (1..=10).for_each(|hour| status.note_activity(at(hour)));
        assert!(!is_expired(&status, at(11)) && is_expired(&status, at(18)));
    }

    #[test]
    fn stalls_add_up_and_a_pause_between_them_does_not() {
        let mut status = Status::default();
        status.enter(State::Running, None, at(0));
        status.enter(State::Paused, None, at(3));
        assert!(!is_expired(&status, at(50)));
        status.enter(State::Running, None, at(50));
        assert!(!is_expired(&status, at(51)));
        assert!(is_expired(&status, at(52)));
    }
}
