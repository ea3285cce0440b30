//! What every page knows besides its own subject: who is looking, where, and when.

use std::ops::Deref;

use axum::{
    extract::FromRequestParts,
    http::{Uri, request::Parts},
};
use jiff::Timestamp;

use super::flash::Flash;
use crate::{
    Fanfare, Time,
    model::Permission,
    web::{Caller, Problem, Result, Web},
};

pub struct Frame {
    pub caller: Caller,
    pub address: Uri,
    pub now: Time,
    pub all_paused: bool,
    /// The result of the change that led here.
    pub flash: Option<Flash>,
}

impl FromRequestParts<Web> for Frame {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, web: &Web) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, web).await?;
        let all_paused = caller.fanfare.store.is_all_paused().await?;
        let now = caller.fanfare.store.now();
        Ok(Self { caller, address: parts.uri.clone(), now, all_paused, flash: parts.extensions.remove() })
    }
}

/// Operations take the frame as they would the installation, and act in the user's name.
impl Deref for Frame {
    type Target = Fanfare;

    fn deref(&self) -> &Fanfare {
        &self.caller.fanfare
    }
}

impl Frame {
    pub fn may_operate(&self) -> bool {
        self.caller.may(Permission::Operate)
    }

    pub fn may_administer(&self) -> bool {
        self.caller.may(Permission::Administer)
    }

    pub fn notice(&self) -> Option<&str> {
        self.flash.as_ref()?.notice()
    }

    /// Whether this page is the one at `path`, or lies below it.
    pub fn is_under(&self, path: &str) -> bool {
        self.address.path().strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub fn zone_name(&self) -> String {
        self.config.time_zone.iana_name().map_or_else(|| self.format(self.now, "UTC%:z"), String::from)
    }

    pub fn local(&self, time: &Time) -> String {
        self.format(*time, "%-d %b %Y, %H:%M")
    }

    pub fn clock(&self, time: &Time) -> String {
        self.format(*time, "%T")
    }

    /// As a `datetime-local` field holds it.
    pub fn typed(&self, time: Time) -> String {
        self.format(time, "%FT%H:%M")
    }

    fn format(&self, time: Time, pattern: &str) -> String {
        Timestamp::from(time).to_zoned_datetime(self.config.time_zone.clone()).strftime(pattern).to_string()
    }
}
