//! Reads the times that people type.

use jiff::{
    Timestamp, civil,
    fmt::temporal::Pieces,
    tz::{AmbiguousOffset, TimeZone},
};
use serde::{Deserialize, Serialize};

use super::{State, Status};
use crate::{Refusal, Time};

/// When to send. With neither `now` nor `at`, a campaign stays a draft.
#[derive(Clone, Debug, Default, Serialize, Deserialize, clap::Args, utoipa::ToSchema)]
#[serde(default)]
pub struct Timing {
    /// Send as soon as a worker sees it
    #[arg(long, conflicts_with = "at")]
    pub now: bool,
    /// Send at this time: RFC 3339, or "2030-05-17 18:00" in the configured zone
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Send nothing after this time
    #[arg(long, value_name = "TIME")]
    pub expires: Option<String>,
}

/// A [`Timing`] that has been read and found to lie ahead.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub send_at: Option<Time>,
    expires_at: Option<Time>,
}

impl Timing {
    pub(super) fn read(&self, zone: &TimeZone, now: Time) -> Result<Times, Refusal> {
        let read = |field, text: &Option<String>| {
            text.as_deref()
                .map(|text| future_time(text, zone, now))
                .transpose()
                .map_err(|cause| Refusal::invalid(field, cause))
        };
        let send_at = match (self.now, read("at", &self.at)?) {
            (true, Some(_)) => return Err(Refusal::invalid("at", "give a time or send now, not both")),
            (true, None) => Some(now),
            (false, at) => at,
        };
        let times = Times { send_at, expires_at: read("expires", &self.expires)? };
        times.apply(&mut Status::default(), now)?;
        Ok(times)
    }
}

impl Times {
    pub fn apply(self, status: &mut Status, now: Time) -> Result<(), Refusal> {
        status.expires_at = self.expires_at.or(status.expires_at);
        let Some(send_at) = self.send_at else { return Ok(()) };
        if status.expires_at.is_some_and(|expires_at| expires_at <= send_at) {
            return Err(Refusal::invalid(
                "expires",
                "it would expire before it is sent; give a later --expires",
            ));
        }
        status.send_at = Some(send_at.max(now));
        status.enter(State::Scheduled, None, now);
        Ok(())
    }
}

pub fn future_time(text: &str, zone: &TimeZone, now: Time) -> Result<Time, String> {
    let time = parse(text.trim(), zone).map_err(|cause| format!("{text:?} {cause}"))?;
    if time < now {
        return Err(format!("{text:?} is in the past; it is now {}", now.in_zone(zone)));
    }
    Ok(time)
}

fn parse(text: &str, zone: &TimeZone) -> Result<Time, String> {
    let unreadable = || "is not a time; write 2030-05-17 18:00, or 2030-05-17T18:00:00+05:00".to_owned();
    let pieces = Pieces::parse(text).map_err(|_| unreadable())?;
    let clock = pieces.time().ok_or("has no time of day; add one, such as 18:00")?;
    if pieces.offset().is_some() {
        return text.parse::<Timestamp>().map(Time::from).map_err(|_| unreadable());
    }
    let zone = pieces.to_time_zone().map_err(|_| unreadable())?.unwrap_or(zone.clone());
    let name = zone.iana_name().unwrap_or("the configured zone");
    let local = zone.to_ambiguous_timestamp(civil::DateTime::from_parts(pieces.date(), clock));
    match local.offset() {
        AmbiguousOffset::Gap { .. } => Err(format!("does not exist in {name}: a clock change skips it")),
        AmbiguousOffset::Fold { before, after } => Err(format!(
            "happens twice in {name}: a clock change repeats it; add the offset, {before} or {after}"
        )),
        AmbiguousOffset::Unambiguous { .. } => local.unambiguous().map(Time::from).map_err(|_| unreadable()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let now = "2030-01-01T00:00:00Z".parse::<Timestamp>().unwrap().into();
        future_time(text, &TimeZone::get("Europe/Berlin").unwrap(), now).map(|time| time.to_string())
    }

    #[test]
    fn local_and_offset_times_are_read() {
        for text in
            ["2030-05-17 18:00", "2030-05-17T18:00:00", "2030-05-17T21:00:00+05:00", " 2030-05-17t16:00z"]
        {
            assert_eq!(read(text).unwrap(), "2030-05-17T16:00:00Z", "{text}");
        }
        assert_eq!(read("2030-10-27 02:30+02").unwrap(), "2030-10-27T00:30:00Z");
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("2029-05-17 18:00", "in the past"),
            ("2030-03-31 02:30", "skips"),
            ("2030-10-27 02:30", "repeats"),
            ("2030-05-17", "no time of day"),
            ("05/06/2030 18:00", "not a time"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
