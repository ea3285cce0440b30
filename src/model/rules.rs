//! The rules that one campaign or single message obeys.
//!
//! A campaign stores the set that it was made under, and a worker applies the stricter of that and its own.
//! So a worker with other settings can add to a campaign's rules, and cannot lift one.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{CampaignId, Cap, MessageId, Msisdn, QuietHours, Time};

pub const NO_ZONE: &str =
    "quiet hours need `time_zone`; set it to the recipients' zone in the settings, and reload them";

/// Quiet hours that together cover the whole day would otherwise join into one period without end.
const MOST_JOINS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleSet {
    pub opt_outs: bool,
    pub caps: Vec<Cap>,
    pub quiet_hours: Vec<ZonedHours>,
    pub approval: bool,
    pub approval_above: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZonedHours {
    pub hours: QuietHours,
    /// Absent if the settings name none. The machine's other says nothing of where the recipients live.
    #[serde(with = "jiff::fmt::serde::tz::optional")]
    pub zone: Option<TimeZone>,
}

impl RuleSet {
    /// The stricter of two sets.
    pub fn and(self, other: Self) -> Self {
        Self {
            opt_outs: self.opt_outs || other.opt_outs,
            caps: union(self.caps, other.caps),
            quiet_hours: union(self.quiet_hours, other.quiet_hours),
            approval: self.approval || other.approval,
            approval_above: self.approval_above.into_iter().chain(other.approval_above).min(),
        }
    }

    pub fn needs_approval(&self, recipients: i64) -> bool {
        self.approval || self.approval_above.is_some_and(|most| recipients > most)
    }

    /// Whether there are quiet hours, and no telling when they are.
    pub fn lacks_zone(&self) -> bool {
        self.quiet_hours.iter().any(|quiet| quiet.zone.is_none())
    }

    /// When the quiet ends, if it is quiet at `time`.
    pub fn quiet_until(&self, time: Time) -> Option<Time> {
        self.quiet_periods(time).next().filter(|(start, _)| *start <= time).map(|(_, end)| end)
    }

    /// The start and end of each quiet period that ends after `time`, in order. Those that overlap are joined.
    pub fn quiet_periods(&self, time: Time) -> impl Iterator<Item = (Time, Time)> {
        let first_after = move |time| {
            let next = |quiet: &ZonedHours| quiet.hours.periods_after(time, quiet.zone.as_ref()?).next();
            self.quiet_hours.iter().filter_map(next).min()
        };
        let joined = move |time| {
            let (start, end) = first_after(time)?;
            let ends = std::iter::successors(Some(end), |&end| {
                first_after(end).filter(|(start, _)| *start <= end).map(|(_, end)| end)
            });
            Some((start, ends.take(MOST_JOINS).last()?))
        };
        std::iter::successors(joined(time), move |&(_, end)| joined(end))
    }
}

fn union<T: PartialEq>(mut first: Vec<T>, mut second: Vec<T>) -> Vec<T> {
    second.retain(|rule| !first.contains(rule));
    first.append(&mut second);
    first
}

/// What a frequency cap counts once against a number, however many devices and attempts it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sending {
    Campaign(CampaignId),
    Message(MessageId),
}

/// One place under a number's caps, and when it was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CapUse {
    pub msisdn: Msisdn,
    pub by: Sending,
    pub at: Time,
}
