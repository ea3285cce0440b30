//! A campaign's own limit.

use std::{fmt, num::NonZeroU32, str::FromStr, time::Duration};

use indicatif::HumanCount;

const MINUTE: u64 = 60;
const HOUR: u64 = 3600;

/// It is counted by the hour, so that a short list can be spread over a long time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// Devices, and at least one.
    pub per_hour: u64,
}

impl Rate {
    /// The lowest that gets through so many devices in that time.
    pub fn to_finish(devices: u64, time: Duration) -> Self {
        let per_hour = (u128::from(devices) * 1000 * u128::from(HOUR)).div_ceil(time.as_millis().max(1));
        Self { per_hour: per_hour.clamp(1, u128::from(u32::MAX) * u128::from(HOUR)) as u64 }
    }

    pub fn per_second(self) -> f64 {
        self.per_hour as f64 / HOUR as f64
    }

    pub fn rounded_up(self) -> NonZeroU32 {
        NonZeroU32::new(self.per_hour.div_ceil(HOUR) as u32).unwrap_or(NonZeroU32::MIN)
    }

    /// Devices a second, with enough digits to be read back as the same rate.
    pub fn typed(self) -> String {
        ((self.per_second() * 1e4).round() / 1e4).to_string()
    }

    pub fn between_devices(self) -> Duration {
        Duration::from_secs(HOUR).div_f64(self.per_hour as f64)
    }
}

impl From<NonZeroU32> for Rate {
    fn from(per_second: NonZeroU32) -> Self {
        Self { per_hour: u64::from(per_second.get()) * HOUR }
    }
}

/// Reads devices a second.
impl FromStr for Rate {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let per_second = text.parse().ok().filter(|rate: &f64| *rate > 0.0 && *rate <= u32::MAX.into());
        Ok(Self { per_hour: ((per_second.ok_or(())? * HOUR as f64).round() as u64).max(1) })
    }
}

/// In the shortest unit in which rounding it up changes it by less than a hundredth.
impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (in_an_hour, unit) = [(HOUR, "a second"), (MINUTE, "a minute")]
            .into_iter()
            .find(|(in_an_hour, _)| {
                self.per_hour.is_multiple_of(*in_an_hour) || self.per_hour > in_an_hour * 100
            })
            .unwrap_or((1, "an hour"));
        write!(f, "{} {unit}", HumanCount(self.per_hour.div_ceil(in_an_hour)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_any_size_takes_the_time_that_it_is_spread_over() {
        for (devices, minutes, worded) in [
            (2000, 120, "1,000 an hour"),
            (1900, 10, "190 a minute"),
            (120, 1, "2 a second"),
            (8_000_000, 120, "1,112 a second"),
        ] {
            let rate = Rate::to_finish(devices, Duration::from_mins(minutes));
            assert_eq!(rate.to_string(), worded);
            assert_eq!((devices as f64 / rate.per_second()).round() as u64, minutes * 60);
            assert_eq!(rate.typed().parse(), Ok(rate));
        }
    }
}
