//! What Fanfare tells of itself: who changed what, how sending goes, and whether it is alive.

pub mod audit;
pub mod liveness;
pub mod metrics;
mod stopwatch;

pub use self::stopwatch::Stopwatch;
