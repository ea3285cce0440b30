//! Frequency caps and quiet hours.

use std::{num::NonZeroU32, time::Duration};

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::Time;

/// At most `limit` messages to one number in any stretch of time of this length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    pub limit: NonZeroU32,
    #[serde(with = "fanfare_providers::duration")]
    pub per: Duration,
}

/// A stretch of every day, by the clock on the wall.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct QuietHours {
    from: civil::Time,
    to: civil::Time,
}

impl TryFrom<String> for QuietHours {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let clock = |text: &str| civil::Time::strptime("%H:%M", text.trim()).ok();
        let hours = text.split_once(['-', '–']).and_then(|(from, to)| clock(from).zip(clock(to)));
        let (from, to) =
            hours.filter(|(from, to)| from != to).ok_or("write two times of day, such as \"21:00-08:00\"")?;
        Ok(Self { from, to })
    }
}

impl From<QuietHours> for String {
    fn from(QuietHours { from, to }: QuietHours) -> Self {
        format!("{}-{}", from.strftime("%H:%M"), to.strftime("%H:%M"))
    }
}

impl QuietHours {
    /// The start and end of each quiet period that ends after `time`, in order. Where a clock change skips
    /// or repeats one of the two times, the reading that is quiet for longer stands.
    pub fn periods_after(self, time: Time, zone: &TimeZone) -> impl Iterator<Item = (Time, Time)> {
        let yesterday = zone.to_datetime(Timestamp::from(time)).date().yesterday().ok();
        let period = move |day: civil::Date| {
            let last_day = if self.to < self.from { day.tomorrow().ok()? } else { day };
            let at = |day, clock| zone.to_ambiguous_timestamp(civil::DateTime::from_parts(day, clock));
            Some((at(day, self.from).earlier().ok()?.into(), at(last_day, self.to).later().ok()?.into()))
        };
        std::iter::successors(yesterday, |day| day.tomorrow().ok())
            .map_while(period)
            .filter(move |(_, end)| *end > time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(hours: &str, time: &str) -> Option<String> {
        let hours = QuietHours::try_from(hours.to_owned()).unwrap();
        let time = Time::from(time.parse::<Timestamp>().unwrap());
        let next = hours.periods_after(time, &TimeZone::get("Europe/Berlin").unwrap()).next();
        next.filter(|(start, _)| *start <= time).map(|(_, end)| end.to_string())
    }

    #[test]
    fn quiet_hours_follow_the_wall_clock_through_a_clock_change() {
        for (hours, time, expected) in [
            ("21:00-08:00", "2030-03-30T20:59+01", None),
            ("21:00-08:00", "2030-03-30T21:00+01", Some("2030-03-31T06:00:00Z")),
            ("21:00-08:00", "2030-03-31T08:00+02", None),
            ("21:00-08:00", "2030-10-27T02:30+02", Some("2030-10-27T07:00:00Z")),
            ("13:00 - 14:00", "2030-06-01T13:59+02", Some("2030-06-01T12:00:00Z")),
            ("22:00-2:30", "2030-03-30T23:00+01", Some("2030-03-31T01:30:00Z")),
            ("22:00-2:30", "2030-10-27T02:45+02", Some("2030-10-27T01:30:00Z")),
        ] {
            assert_eq!(end(hours, time).as_deref(), expected, "{hours} at {time}");
        }
    }
}
