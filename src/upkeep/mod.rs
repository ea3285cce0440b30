//! Looking after an installation: its health, its backups, and what it keeps about people.

pub mod backup;
mod clean_up;
pub mod doctor;
pub mod erasure;
mod job_control;
pub mod job_facts;
pub mod moving;
pub mod number;
pub mod retention;

pub use self::clean_up::CleanUp;
