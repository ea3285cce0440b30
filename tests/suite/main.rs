//! Every integration test, in one binary so that it links once.

mod chaos;
mod commands;
mod database_faults;
mod devices;
mod harness;
mod jobs;
mod provider_faults;
mod sending;
mod setup_faults;
mod stopping;
mod store;
