//! Decides whose number a string of digits is, by the world's numbering plans.
//!
//! A possible length is enough, because operators open ranges faster than the plans are published.
//! Known ranges are consulted only to choose between two readings. The plans load on first use.

use std::str::FromStr;

use rlibphonenumber::{
    NumberLengthType, PHONE_NUMBER_UTIL as PLANS, ParseError, PhoneNumber, PhoneNumberFormat,
    PhoneNumberType, ValidationError,
};

use super::{Fault, Msisdn, spelling::Spelling};
use crate::Unreadable;

/// E.164 allows no more, though a few national plans do.
const MOST_DIGITS: usize = 15;

/// The country of numbers that are written without their country code.
#[derive(Clone, Debug)]
pub struct Region {
    country: rlibphonenumber::Region,
    calling_code: String,
}

impl FromStr for Region {
    type Err = Unreadable;

    fn from_str(name: &str) -> Result<Self, Unreadable> {
        let known = name.trim().to_ascii_uppercase().parse().ok().and_then(|country| {
            Some(Self { country, calling_code: PLANS.get_country_code_for_region(country)?.to_string() })
        });
        known.ok_or_else(|| Unreadable::UnknownRegion(name.into()))
    }
}

/// How well a reading fits its plan, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Possible,
    Valid,
    Mobile,
}

/// One way to read some digits, which has a length that its country uses.
pub(super) struct Reading(PhoneNumber);

impl Reading {
    pub fn of(spelling: &Spelling, region: Option<&Region>) -> Result<Self, Fault> {
        let digits = spelling.digits.as_str();
        let reading = match (digits.strip_prefix("00"), region) {
            (rest, _) if spelling.plus => Self::international(rest.unwrap_or(digits)),
            // Some countries dial out with more than two zeros, such as Australia's 0011.
            (Some(rest), Some(region)) => better(Self::international(rest), || Self::dialled(digits, region)),
            (Some(rest), None) => Self::international(rest),
            (None, Some(region)) => Self::bare(digits, region),
            (None, None) => Self::foreign_mobile(digits).ok_or(Fault::NoRegion),
        }?;
        if spelling.damaged && reading.fit() != Fit::Mobile { Err(Fault::NotANumber) } else { Ok(reading) }
    }

    /// Digits that do not say whether they begin with a country code.
    fn bare(digits: &str, region: &Region) -> Result<Self, Fault> {
        let code = &region.calling_code;
        if let Some(mobile) = Self::home_mobile(digits.strip_prefix(code).unwrap_or(digits), code) {
            return Ok(mobile);
        }
        if digits.starts_with(code) {
            return better(Self::international(digits), || Self::international(&[code, digits].concat()));
        }
        match Self::dialled(digits, region) {
            Ok(national) if digits.starts_with('0') || national.fit() >= Fit::Valid => Ok(national),
            doubtful => Self::foreign_mobile(digits).map_or(doubtful, Ok),
        }
    }

    /// Most of a list are its own region's mobiles with no prefix to strip. They would win under either
    /// rule above, and knowing them without the parser halves their cost.
    fn home_mobile(national: &str, calling_code: &str) -> Option<Self> {
        let national_number = national.parse().ok().filter(|_| !national.starts_with('0'))?;
        let number =
            PhoneNumber { country_code: calling_code.parse().ok()?, national_number, ..Default::default() };
        Some(Self(number)).filter(|reading| reading.fit() == Fit::Mobile)
    }

    fn foreign_mobile(digits: &str) -> Option<Self> {
        Self::international(digits).ok().filter(|reading| reading.fit() == Fit::Mobile)
    }

    fn international(digits: &str) -> Result<Self, Fault> {
        Self::checked(PLANS.parse(["+", digits].concat(), None))
    }

    fn dialled(digits: &str, region: &Region) -> Result<Self, Fault> {
        Self::checked(PLANS.parse(digits, Some(region.country)))
    }

    fn checked(parsed: Result<PhoneNumber, ParseError>) -> Result<Self, Fault> {
        let number = parsed.map_err(|error| match error {
            ParseError::InvalidCountryCode => Fault::UnknownCountry,
            ParseError::TooLongNsn => Fault::TooLong,
            _ => Fault::TooShort,
        })?;
        match PLANS.is_possible_number_with_reason(&number) {
            Ok(NumberLengthType::IsPossible) => Ok(Self(number)),
            Ok(NumberLengthType::IsPossibleLocalOnly) | Err(ValidationError::TooShort) => {
                Err(Fault::TooShort)
            }
            Err(ValidationError::TooLong) => Err(Fault::TooLong),
            Err(ValidationError::InvalidLength) => Err(Fault::WrongLength),
            Err(ValidationError::InvalidCountryCode) => Err(Fault::UnknownCountry),
        }
    }

    pub fn fit(&self) -> Fit {
        match PLANS.get_number_type(&self.0) {
            PhoneNumberType::Mobile | PhoneNumberType::FixedLineOrMobile => Fit::Mobile,
            PhoneNumberType::Unknown => Fit::Possible,
            _ => Fit::Valid,
        }
    }

    pub fn msisdn(&self) -> Result<Msisdn, Fault> {
        let e164 = PLANS.format(&self.0, PhoneNumberFormat::E164);
        let digits = e164.strip_prefix('+').filter(|digits| digits.len() <= MOST_DIGITS);
        digits.and_then(|digits| digits.parse().ok()).map(Msisdn).ok_or(Fault::TooLong)
    }
}

/// The reading that fits better, and the first in a tie. Nothing beats a mobile, which spares most
/// numbers the second reading.
fn better(
    first: Result<Reading, Fault>,
    second: impl FnOnce() -> Result<Reading, Fault>,
) -> Result<Reading, Fault> {
    let fit = first.as_ref().ok().map(Reading::fit);
    if fit == Some(Fit::Mobile) {
        return first;
    }
    match second() {
        Ok(second) if Some(second.fit()) > fit => Ok(second),
        _ => first,
    }
}
