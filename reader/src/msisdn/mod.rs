//! Phone numbers, and how to read one as people and programs write it.
//!
//! Every spelling of a number gives the same [`Msisdn`]. What cannot be read for certain gives a
//! [`Fault`], because a wrong guess sends a customer's message to a stranger.

mod numbering;
mod spelling;

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::numbering::Region;
pub use self::spelling::{digits_in, is_invisible};
use self::{
    numbering::{Fit, Reading},
    spelling::Spelling,
};

/// The digits of an E.164 number. No country code starts with zero, so an integer loses nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, utoipa::ToSchema)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(transparent))]
#[schema(value_type = String, examples("+923001234567"))]
pub struct Msisdn(pub i64);

/// Why some text is not a usable phone number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("no number")]
    Empty,
    #[error("not a phone number")]
    NotANumber,
    #[error("digits lost to scientific notation; export the column as text")]
    Scientific,
    #[error("too short")]
    TooShort,
    #[error("too long")]
    TooLong,
    #[error("a length that its country does not use")]
    WrongLength,
    #[error("unknown country code")]
    UnknownCountry,
    #[error("no country code, and no region to take it from")]
    NoRegion,
}

/// How much a cell resembles a phone number, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Unlike,
    /// Enough digits, and nothing but digits.
    Digits,
    Usable,
    /// A mobile in a known range, or what a spreadsheet leaves of one.
    Mobile,
}

impl Msisdn {
    /// Where a walk through numbers in their order starts.
    pub const BEFORE_ALL: Self = Self(0);

    pub fn parse(text: &str, region: Option<&Region>) -> Result<Self, Fault> {
        Reading::of(&Spelling::read(text)?, region)?.msisdn()
    }
}

impl Likeness {
    pub fn of(text: &str, region: Option<&Region>) -> Self {
        match Spelling::read(text) {
            Ok(spelling) if spelling.digits.len() >= 6 => match Reading::of(&spelling, region) {
                Ok(reading) if reading.fit() == Fit::Mobile => Self::Mobile,
                Ok(_) => Self::Usable,
                Err(_) => Self::Digits,
            },
            Err(Fault::Scientific) => Self::Mobile,
            _ => Self::Unlike,
        }
    }
}

impl fmt::Display for Msisdn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "+{}", self.0)
    }
}

/// Shows only the last digits, so that a number cannot reach a log whole.
impl fmt::Debug for Msisdn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "+…{:03}", self.0 % 1000)
    }
}

/// E.164 in JSON, and the bare integer in a sort's temporary file.
impl Serialize for Msisdn {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Msisdn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        Self::parse(&String::deserialize(deserializer)?, None).map_err(serde::de::Error::custom)
    }
}
