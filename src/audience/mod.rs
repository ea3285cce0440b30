//! Whom a campaign can be sent to: devices, lists of numbers, and the uploads that both come from.

pub mod device;
pub mod list;
pub mod preview;
mod survey;
pub mod upload;
