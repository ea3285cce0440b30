//! Sends what the database says is due. Any number of processes may do this on one database.
//!
//! Start at [`pipeline`], which every send goes through. Its work comes from a [`campaign`] or from the
//! queue of single [`messages`], and goes out on a provider's [`lane`]. The [`scheduler`] keeps those going.

mod campaign;
mod disposition;
mod lane;
mod messages;
mod pipeline;
mod scheduler;

pub use self::scheduler::Scheduler;
