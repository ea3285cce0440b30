//! A campaign's life, as plain decisions. Nothing here does I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Msisdn, Refusal, Time, store::text_column};

/// The reason that marks a campaign as paused along with everything else, and to be resumed with it.
pub(super) const ALL_PAUSED: &str = "everything is paused; `fanfare campaign resume --all` lifts that";

/// The lowest rate is one a second, so a longer gap than this was not slow sending.
const LONGEST_GAP: Duration = Duration::from_secs(60);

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
text_column!(State);

/// The part of a campaign that changes, other than its counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, sqlx::FromRow, utoipa::ToSchema)]
#[schema(as = CampaignStatus)]
pub struct Status {
    pub state: State,
    /// Why it is paused, waiting or ended early.
    pub reason: Option<String>,
    /// The version of the content that is sent from now on.
    pub version: i64,
    /// Its own limit, in devices a second.
    pub rate: Option<i64>,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// Who approved its text, list and time as they now stand.
    pub approved_by: Option<String>,
    /// Everybody who has set its text or time, a name to a line.
    #[serde(skip)]
    pub authors: String,
    /// Grows with every change that workers must act on.
    pub revision: i64,
    /// The device clock when it started. Devices that moved later are passed over.
    #[serde(skip)]
    pub device_clock: i64,
    /// The last number that has been put into shares, until the whole list has.
    #[serde(skip)]
    pub walked_to: Option<Msisdn>,
    /// How it had ended, while a retry runs that must leave the unsent alone.
    #[serde(skip)]
    pub returns_to: Option<State>,
    /// When it last sent, or had a good reason not to.
    #[serde(skip)]
    pub active_at: Time,
    /// The time before that in which it should have been sending and could not.
    #[serde(skip)]
    pub stalled_ms: i64,
    /// When its progress was last noted for the chart.
    #[serde(skip)]
    pub sampled_at: Time,
    /// An operator has vouched for the set-up, so doubtful refusals are final.
    #[serde(skip)]
    pub accepts_refusals: bool,
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled | Self::Expired)
    }
}

impl Status {
    /// Refuses unless the campaign is in one of the `allowed` states.
    pub(crate) fn expect(&self, allowed: &[State], to_be: &str) -> Result<(), Refusal> {
        if allowed.contains(&self.state) {
            return Ok(());
        }
        let allowed = allowed.iter().map(State::to_string).collect::<Vec<_>>().join(" or ");
        Err(Refusal::Conflict(format!("the campaign is {}, and must be {allowed} to be {to_be}", self.state)))
    }

    pub(crate) fn enter(&mut self, state: State, reason: Option<String>, now: Time) {
        if self.state == State::Running {
            self.note_activity(now);
        }
        self.active_at = if state == State::Scheduled { self.send_at.unwrap_or(now) } else { now };
        self.ended_at = state.has_ended().then_some(now);
        (self.state, self.reason) = (state, reason);
    }

    /// Notes that somebody has changed what is sent or when, which withdraws any approval.
    pub(crate) fn authored_by(&mut self, actor: &str) {
        self.approved_by = None;
        if !self.authors.lines().any(|author| author == actor) {
            self.authors.extend([actor, "\n"]);
        }
    }

    pub(crate) fn note_activity(&mut self, now: Time) {
        let gap = now.since(self.active_at);
        if gap > LONGEST_GAP {
            self.stalled_ms += gap.as_millis() as i64;
        }
        self.active_at = self.active_at.max(now);
    }

    /// Why the campaign is too late to send, if it is.
    pub(crate) fn expiry(&self, patience: Duration, now: Time) -> Option<String> {
        if self.expires_at.is_some_and(|expires_at| expires_at <= now) {
            return Some("it reached the time at which it was set to expire".into());
        }
        let stalled = now.since(Time(self.active_at.0 - self.stalled_ms));
        (self.state != State::Paused && stalled > patience).then(|| {
            let patience = jiff::SignedDuration::try_from(patience).unwrap_or_default();
            let cause = self.reason.as_deref().unwrap_or("no worker was running, or it could not send");
            format!("it could not be sent for {patience:#}: {cause}")
        })
    }

    /// Where the walk through the list goes on from, if it does.
    pub(crate) fn walks_from(&self) -> Option<Msisdn> {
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
    fn slow_sending_never_expires() {
        let mut status = Status::default();
        status.enter(State::Running, None, at(0));
        for second in (0..36_000).step_by(30) {
            status.note_activity(Time(second * 1000));
        }
        assert!(!is_expired(&status, at(10)));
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
