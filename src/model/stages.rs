//! Where a campaign's time went. Each stage has a different fix.

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Read,
    LookUp,
    WaitForRate,
    Provider,
    Record,
}

/// Microseconds during which each stage was busy. Stages overlap, so they do not add up to the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stages {
    pub read_us: i64,
    pub look_up_us: i64,
    pub wait_for_rate_us: i64,
    pub provider_us: i64,
    pub record_us: i64,
}

impl Stages {
    /// In the order of [`Stage`].
    pub fn from_micros([read_us, look_up_us, wait_for_rate_us, provider_us, record_us]: [i64; 5]) -> Self {
        Self { read_us, look_up_us, wait_for_rate_us, provider_us, record_us }
    }

    pub fn seconds(&self) -> impl Iterator<Item = (Stage, f64)> + use<> {
        let micros = [self.read_us, self.look_up_us, self.wait_for_rate_us, self.provider_us, self.record_us];
        <Stage as strum::VariantArray>::VARIANTS.iter().copied().zip(micros.map(|micros| micros as f64 / 1e6))
    }
}

impl Serialize for Stages {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.seconds().map(|(stage, seconds)| (stage.to_string(), seconds)))
    }
}
