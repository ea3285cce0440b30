//! Dates as databases and spreadsheets write them.
//!
//! `03/04/2025` has two readings. Both are kept until the rest of the file, or an option, says which.

use jiff::{
    Timestamp,
    civil::{self, Date},
    fmt::{strtime::BrokenDownTime, temporal::Pieces},
    tz::{AmbiguousOffset, Offset, TimeZone},
};
use serde::{Deserialize, Serialize};

/// Spellings that can be read in one way only. Nobody puts the month first between dots.
const CERTAIN: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %B %Y",
    "%d %b %Y",
    "%d %b %y",
    "%d/%b/%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    "%Y%m%d",
];
const DAY_FIRST: &[&str] = &["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"];
const MONTH_FIRST: &[&str] = &["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"];
/// Oracle puts dots between the parts.
const CLOCKS: &[&str] =
    &["%I:%M:%S%.f %p", "%I.%M.%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H.%M.%S%.f", "%H:%M", "%H%M%S"];
/// No push token is older. The bound also keeps a two-digit year from being taken as written.
const FIRST_YEAR: i16 = 1970;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Certain(Timestamp),
    /// It is a date in this order only, which is a hint for the rest of the file.
    Only(DateOrder, Timestamp),
    Either {
        day_first: Timestamp,
        month_first: Timestamp,
    },
}

impl Reading {
    /// A time without an offset is in `zone`.
    pub fn of(text: &str, zone: &TimeZone) -> Option<Self> {
        let first =
            |formats: &[&str]| formats.iter().find_map(|format| Written::read(format, text)?.in_zone(zone));
        if let Some(time) = counted(text, zone).or_else(|| first(&CERTAIN[..1])) {
            return Some(Self::Certain(time));
        }
        match (first(DAY_FIRST), first(MONTH_FIRST)) {
            (Some(one), Some(other)) if one == other => Some(Self::Certain(one)),
            (Some(day_first), Some(month_first)) => Some(Self::Either { day_first, month_first }),
            (Some(time), None) => Some(Self::Only(DateOrder::Dmy, time)),
            (None, Some(time)) => Some(Self::Only(DateOrder::Mdy, time)),
            (None, None) => first(&CERTAIN[1..]).map(Self::Certain),
        }
    }
}

/// Unix time in seconds, milliseconds or microseconds, or a spreadsheet's count of days.
fn counted(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let count: f64 = text.parse().ok().filter(|_| !text.contains(['e', 'E']))?;
    let milliseconds = match count {
        36_526.0..73_051.0 => {
            let since_1900 = jiff::SignedDuration::from_secs((count * 86_400.0).round() as i64);
            let local = civil::datetime(1899, 12, 30, 0, 0, 0, 0).checked_add(since_1900).ok()?;
            return zone.to_timestamp(local).ok();
        }
        1e9..1e10 => count * 1e3,
        1e12..1e13 => count,
        1e15..1e16 => count / 1e3,
        _ => return None,
    };
    Timestamp::from_millisecond(milliseconds as i64).ok()
}

/// A time that a person typed, and whether it has a time of day. Unlike a file, which must be read as it
/// is, a person can be asked what they meant, so a time that has two readings is refused.
pub fn typed(text: &str, zone: &TimeZone) -> Result<(Timestamp, bool), String> {
    let unreadable = || "is not a time; write 2030-05-17 18:00, or 2030-05-17T18:00:00+05:00".to_owned();
    if let Some(time) = counted(text, zone) {
        return Ok((time, true));
    }
    let (written, named_zone) = Written::read_clearly(text).ok_or_else(unreadable)?;
    let zone = named_zone.as_ref().unwrap_or(zone);
    if let (Some(clock), None) = (written.clock, written.offset) {
        let name = zone.iana_name().unwrap_or("the configured zone");
        match zone.to_ambiguous_timestamp(written.date.to_datetime(clock)).offset() {
            AmbiguousOffset::Gap { .. } => {
                return Err(format!("does not exist in {name}: a clock change skips it"));
            }
            AmbiguousOffset::Fold { before, after } => {
                return Err(format!(
                    "happens twice in {name}: a clock change repeats it; add the offset, {before} or {after}"
                ));
            }
            AmbiguousOffset::Unambiguous { .. } => {}
        }
    }
    Ok((written.in_zone(zone).ok_or_else(unreadable)?, written.clock.is_some()))
}

/// A date and whatever follows it, before it is placed in a zone.
#[derive(Clone, Copy, PartialEq)]
struct Written {
    date: Date,
    clock: Option<civil::Time>,
    offset: Option<Offset>,
}

impl Written {
    fn read(format: &str, text: &str) -> Option<Self> {
        let (fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let date = fields.to_date().ok().filter(|date| date.year() >= FIRST_YEAR)?;
        match text.get(length..)?.trim_start_matches(['T', ' ', ',']) {
            "" => Some(Self { date, clock: None, offset: None }),
            rest => CLOCKS.iter().find_map(|clock| Self::read_clock(clock, rest, date)),
        }
    }

    fn read_clock(format: &str, text: &str, date: Date) -> Option<Self> {
        let (fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let offset = match text.get(length..)?.trim() {
            "" => None,
            "Z" | "z" | "UTC" | "GMT" => Some(Offset::UTC),
            offset => {
                let fields =
                    ["%:z", "%z", "%:::z"].iter().find_map(|form| BrokenDownTime::parse(form, offset).ok());
                Some(fields?.offset()?)
            }
        };
        Some(Self { date, clock: Some(fields.to_time().ok()?), offset })
    }

    /// In whichever spelling has only one reading, with the zone if the text names one.
    fn read_clearly(text: &str) -> Option<(Self, Option<TimeZone>)> {
        if let Ok(pieces) = Pieces::parse(text) {
            let written =
                Self { date: pieces.date(), clock: pieces.time(), offset: pieces.to_numeric_offset() };
            return Some((written, pieces.to_time_zone().ok()?));
        }
        let first = |formats: &[&str]| formats.iter().find_map(|format| Self::read(format, text));
        let written = match (first(DAY_FIRST), first(MONTH_FIRST)) {
            (Some(one), Some(other)) => (one == other).then_some(one),
            (one, other) => one.or(other).or_else(|| first(CERTAIN)),
        };
        Some((written?, None))
    }

    fn in_zone(self, zone: &TimeZone) -> Option<Timestamp> {
        let local = self.date.to_datetime(self.clock.unwrap_or_default());
        self.offset.map_or_else(|| zone.to_timestamp(local), |offset| offset.to_timestamp(local)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ZONE: TimeZone = TimeZone::fixed(jiff::tz::offset(3));

    fn time(rfc_3339: &str) -> Timestamp {
        rfc_3339.parse::<Timestamp>().unwrap()
    }

    fn assert_reads(text: &str, expected: Timestamp) {
        assert_eq!(typed(text, &ZONE).map(|(time, _)| time), Ok(expected), "{text}");
        let in_a_file = Reading::of(text, &ZONE);
        assert!(
            matches!(in_a_file, Some(Reading::Certain(time) | Reading::Only(_, time)) if time == expected),
            "{text}"
        );
    }

    #[test]
    fn the_usual_spellings_give_the_same_time() {
        let afternoon = [
            "2025-03-14T13:30:00Z",
            "2025-03-14T16:30:00+03:00",
            "2025-03-14 18:30:00.000000+05",
            "2025-03-14 19:00:00 +0530",
            "2025-03-14 13:30:00 UTC",
            "2025-03-14 16:30",
            "2025/03/14 16:30:00",
            "14.03.2025 16:30",
            "14/03/2025 16:30:00",
            "3/14/25 4:30 PM",
            "14-MAR-25 04.30.00.000000 PM",
            "Mar 14 2025  4:30PM",
            "March 14, 2025 4:30:00 pm",
            "Fri, 14 Mar 2025 13:30:00 GMT",
            "20250314163000",
            "1741959000",
            "1741959000000",
            "45730.6875",
        ];
        for text in afternoon {
            assert_reads(text, time("2025-03-14T13:30:00Z"));
        }
        for text in ["2025-03-14", "20250314", "14 March 2025", "14-Mar-2025", "14.3.25", "14-03-25"] {
            assert_reads(text, time("2025-03-13T21:00:00Z"));
        }
    }

    #[test]
    fn day_and_month_are_not_guessed() {
        let day_first = time("2025-04-02T21:00:00Z");
        let month_first = time("2025-03-03T21:00:00Z");
        assert_eq!(Reading::of("03/04/2025", &ZONE), Some(Reading::Either { day_first, month_first }));
    }

    #[test]
    fn other_text_is_no_date() {
        for text in ["yesterday", "2025-02-30", "2025-03-14 25:00", "2025-03-14 16:30 IST", "1.74E+12", "17"]
        {
            assert_eq!(Reading::of(text, &ZONE), None, "{text}");
        }
    }
}
