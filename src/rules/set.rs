//! The rules that one campaign or single message obeys.
//!
//! A campaign stores the set that it was made under, and a worker applies the stricter of that and its own.
//! So a worker with other settings can add to a campaign's rules, and cannot lift one.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{
    Config, Time,
    config::{Cap, QuietHours, Type},
};

pub const NO_ZONE: &str =
    "quiet hours need `time_zone`; set it to the recipients' zone in the settings, and reload them";

/// Quiet hours that together cover the whole day would otherwise join into one period without end.
const MOST_JOINS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleSet {
    pub opt_outs: bool,
    pub caps: Vec<Cap>,
    quiet_hours: Vec<ZonedHours>,
    approval: bool,
    approval_above: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ZonedHours {
    hours: QuietHours,
    /// Absent if the settings name none. The machine's own says nothing of where the recipients live.
    #[serde(with = "jiff::fmt::serde::tz::optional")]
    zone: Option<TimeZone>,
}

impl Config {
    /// Whether these settings have quiet hours, and no telling when they are.
    pub fn lacks_zone(&self) -> bool {
        self.rules.quiet_hours.is_some() && self.named_zone().is_none()
    }

    /// What these settings ask of a type.
    pub fn rules_for(&self, kind: &Type) -> RuleSet {
        let zoned = |hours| ZonedHours { hours, zone: self.named_zone().cloned() };
        let all = RuleSet {
            caps: self.rules.caps.clone(),
            quiet_hours: self.rules.quiet_hours.map(zoned).into_iter().collect(),
            approval_above: self.rules.approval_above,
            ..RuleSet::default()
        };
        all.for_type(kind)
    }
}

impl RuleSet {
    /// The part of these rules that a type obeys.
    pub fn for_type(mut self, kind: &Type) -> Self {
        self.caps.retain(|_| kind.caps);
        self.quiet_hours.retain(|_| kind.quiet_hours);
        Self { opt_outs: kind.opt_outs, approval: kind.approval, ..self }
    }

    /// These stored rules, and also whatever the present settings ask of the type.
    pub fn tightened(mut self, config: &Config, kind: &Type) -> Self {
        for stored in &mut self.quiet_hours {
            stored.zone = stored.zone.take().or_else(|| config.named_zone().cloned());
        }
        let own = config.rules_for(kind);
        Self {
            opt_outs: self.opt_outs || own.opt_outs,
            caps: union(self.caps, own.caps),
            quiet_hours: union(self.quiet_hours, own.quiet_hours),
            approval: self.approval || own.approval,
            approval_above: self.approval_above.into_iter().chain(own.approval_above).min(),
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

impl TryFrom<String> for RuleSet {
    type Error = serde_json::Error;

    fn try_from(json: String) -> serde_json::Result<Self> {
        serde_json::from_str(&json)
    }
}

fn union<T: PartialEq>(mut first: Vec<T>, mut second: Vec<T>) -> Vec<T> {
    second.retain(|rule| !first.contains(rule));
    first.append(&mut second);
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rules of a promotion that was made under one file of settings, as a worker with another sees them.
    fn rules(made_under: &str, worker: &str) -> RuleSet {
        let [made_under, worker] =
            [made_under, worker].map(|toml| Config::parse(toml, "/".as_ref(), [].into()).unwrap());
        let stored = serde_json::to_string(&made_under.rules_for(&Type::default())).unwrap();
        RuleSet::try_from(stored).unwrap().tightened(&worker, &Type::default())
    }

    fn quiet(hours: &str) -> String {
        format!("time_zone = 'UTC'\nrules.quiet_hours = '{hours}'")
    }

    fn at(clock: &str) -> Time {
        format!("2030-01-01T{clock}Z").parse::<jiff::Timestamp>().unwrap().into()
    }

    #[test]
    fn the_stricter_of_two_settings_applies() {
        let strict = "[rules]\napproval_above = 10\ncaps = [{ limit = 1, per = '168h' }]";
        for both in [rules(strict, ""), rules("rules.approval_above = 50", strict), rules(strict, strict)] {
            assert!(both.needs_approval(11) && !both.needs_approval(10));
            assert_eq!(both.caps.len(), 1);
        }
    }

    #[test]
    fn quiet_hours_that_overlap_are_joined() {
        let both = rules(&quiet("01:00-03:00"), &quiet("02:00-05:00"));
        assert_eq!(both.quiet_until(at("00:59")), None);
        assert_eq!(both.quiet_until(at("01:00")), Some(at("05:00")));
        let always = rules(&quiet("01:00-13:00"), &quiet("13:00-01:00"));
        assert!(always.quiet_until(at("13:00")).is_some());
    }

    #[test]
    fn quiet_hours_without_a_zone_take_the_one_that_is_set_later() {
        let no_zone = "rules.quiet_hours = '21:00-08:00'";
        assert!(rules(no_zone, "").lacks_zone() && rules("", no_zone).lacks_zone());
        let mended = rules(no_zone, "time_zone = 'Asia/Karachi'");
        assert!(!mended.lacks_zone() && mended.quiet_until(at("02:00")) == Some(at("03:00")));
    }
}
