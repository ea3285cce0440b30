//! Reads what somebody typed into a `field` of any interface, in the configured region and zone.

use fanfare_reader::{Options, date, msisdn::Fault};

use super::Config;
use crate::{Msisdn, Refusal, Time};

impl Config {
    pub fn number(&self, field: &'static str, text: &str) -> Result<Msisdn, Refusal> {
        let region = self.region.as_deref().map(str::parse).transpose();
        let region = region.map_err(|unknown| Refusal::invalid("region", unknown))?;
        Msisdn::parse(text, region.as_ref()).map_err(|fault| {
            let fault = match fault {
                Fault::NoRegion => "no country code; add one, or set `region` in the settings".into(),
                fault => fault.to_string(),
            };
            Refusal::invalid(field, format!("{text:?} is not a usable number: {fault}"))
        })
    }

    /// A date alone stands for the start of that day.
    pub fn time(&self, field: &'static str, text: &str) -> Result<Time, Refusal> {
        self.typed_time(field, text).map(|(time, _)| time)
    }

    /// A time for something to happen at, which must name its time of day and lie ahead.
    pub fn future_time(&self, field: &'static str, text: &str, now: Time) -> Result<Time, Refusal> {
        let fault = match self.typed_time(field, text)? {
            (_, false) => "has no time of day; add one, such as 18:00".to_owned(),
            (time, _) if time < now => format!("is in the past; it is now {}", now.in_zone(&self.time_zone)),
            (time, _) => return Ok(time),
        };
        Err(Refusal::invalid(field, format!("{text:?} {fault}")))
    }

    /// The options for reading a file, with the configured region unless they name their own.
    pub fn reading(&self, options: &Options) -> Options {
        Options { region: options.region.clone().or_else(|| self.region.clone()), ..options.clone() }
    }

    fn typed_time(&self, field: &'static str, text: &str) -> Result<(Time, bool), Refusal> {
        let (time, has_clock) = date::typed(text.trim(), &self.time_zone)
            .map_err(|fault| Refusal::invalid(field, format!("{text:?} {fault}")))?;
        Ok((time.into(), has_clock))
    }
}

#[cfg(test)]
mod tests {
    use jiff::{Timestamp, tz::TimeZone};

    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let now = "2030-01-01T00:00:00Z".parse::<Timestamp>().unwrap().into();
        let config = Config { time_zone: TimeZone::get("Europe/Berlin").unwrap(), ..Config::default() };
        config
            .future_time("at", text, now)
            .map(|time| time.to_string())
            .map_err(|refusal| refusal.to_string())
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
