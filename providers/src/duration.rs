//! Durations as people write them (`250ms`, `10s`, `24h`), for `#[serde(with = "duration")]`.

use std::time::Duration;

use jiff::fmt::{friendly::SpanParser, serde::unsigned_duration::friendly::compact::required};
use serde::{Deserialize, Deserializer, Serializer, de::Error};

pub fn parse(text: &str) -> Result<Duration, String> {
    SpanParser::new()
        .parse_unsigned_duration(text)
        .map_err(|_| format!(r#"{text:?} is not a duration; write one like "250ms", "10s" or "24h""#))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    required::serialize(duration, serializer)
}
