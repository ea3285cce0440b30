//! Every integration test, in one binary so that it links once.

mod access;
mod api;
mod apns;
mod backup;
mod chaos;
mod commands;
mod database_faults;
mod devices;
mod harness;
mod jobs;
mod lists;
mod messages;
mod packaging;
mod personal_text;
mod provider_faults;
mod reading;
mod retention;
mod routes;
mod rules;
mod sending;
mod service;
mod setup_faults;
mod stopping;
mod store;
mod uploads;
mod workers;
