//! The `[rules]` table. Each type says which of these it obeys, and all are off until they are set.

use serde::Deserialize;

use super::{Config, Type};
use crate::model::{Cap, QuietHours, RuleSet, ZonedHours};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub caps: Vec<Cap>,
    pub quiet_hours: Option<QuietHours>,
    /// A campaign with more recipients than this needs approval, whatever its type.
    pub approval_above: Option<i64>,
}

impl Config {
    /// Whether these settings have quiet hours, and no telling when they are.
    pub fn lacks_zone(&self) -> bool {
        self.rules.quiet_hours.is_some() && self.named_zone().is_none()
    }

    /// What these settings ask of a type.
    pub fn rules_for(&self, kind: &Type) -> RuleSet {
        let zoned = |hours| ZonedHours { hours, zone: self.named_zone().cloned() };
        kind.part_of(RuleSet {
            caps: self.rules.caps.clone(),
            quiet_hours: self.rules.quiet_hours.map(zoned).into_iter().collect(),
            approval_above: self.rules.approval_above,
            ..RuleSet::default()
        })
    }

    /// The `stored` rules, and also whatever these settings ask of the type.
    pub fn tighten(&self, mut stored: RuleSet, kind: &Type) -> RuleSet {
        for quiet in &mut stored.quiet_hours {
            quiet.zone = quiet.zone.take().or_else(|| self.named_zone().cloned());
        }
        stored.and(self.rules_for(kind))
    }
}

impl Type {
    /// The part of some rules that this type obeys.
    pub fn part_of(&self, mut rules: RuleSet) -> RuleSet {
        rules.caps.retain(|_| self.caps);
        rules.quiet_hours.retain(|_| self.quiet_hours);
        RuleSet { opt_outs: self.opt_outs, approval: self.approval, ..rules }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Time;

    /// The rules of a promotion that was made under one file of settings, as a worker with another sees them.
    fn rules(made_under: &str, worker: &str) -> RuleSet {
        let [made_under, worker] =
            [made_under, worker].map(|toml| Config::parse(toml, "/".as_ref(), [].into()).unwrap());
        let stored = serde_json::to_string(&made_under.rules_for(&Type::default())).unwrap();
        worker.tighten(serde_json::from_str(&stored).unwrap(), &Type::default())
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
