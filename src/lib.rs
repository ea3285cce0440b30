//! Fanfare sends push campaigns to lists of phone numbers.
//!
//! The modules below are layers. Each imports only from those before it, which a test checks. The command
//! line, the pages and the API call the same operations, and every operation takes a [`Fanfare`].

pub mod model;

pub mod config;

pub mod store;

pub mod jobs;

pub mod installation;

pub mod observe;

pub mod access;

pub mod rules;

pub mod audience;

pub mod campaign;

pub mod message;

pub mod send;

pub mod upkeep;

pub mod web;

pub mod daemon;

pub mod cli;

pub use self::{
    config::Config,
    installation::{Fanfare, Live},
    model::{Msisdn, Provider, Refusal, Time},
    store::Store,
};
