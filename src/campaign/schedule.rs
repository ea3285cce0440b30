//! When and how fast to send, as one choice that can be looked at before it is made.

use std::{num::NonZeroU32, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    CampaignReport, Change, Forecast,
    forecast::{devices, forecast},
    show,
};
use crate::{
    Config, Fanfare, Refusal, Time,
    model::{CampaignId, Rate, State::*, Status},
};

/// When to send. With neither `now` nor `at`, a campaign stays a draft.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Timing {
    /// Send as soon as a worker sees it.
    pub now: bool,
    /// Send at this time: RFC 3339, or "2030-05-17 18:00" in the configured zone.
    pub at: Option<String>,
    /// Send nothing after this time.
    pub expires: Option<String>,
}

/// A campaign's own limit.
#[derive(Clone, Copy, Debug)]
pub enum Speed {
    Unlimited,
    Rate(Rate),
    /// The lowest rate that finishes the whole list within this time.
    SpreadOver(Duration),
}

pub struct Schedule {
    pub timing: Timing,
    /// Without one, the campaign keeps the limit that it has.
    pub speed: Option<Speed>,
}

/// What a schedule would come to.
pub struct Outlook {
    /// The forecast starts later than this if quiet hours put it off.
    pub due_at: Time,
    pub expires_at: Option<Time>,
    pub rate: Option<Rate>,
    pub forecast: Forecast,
}

/// A [`Timing`] that has been read and found to lie ahead.
#[derive(Clone, Copy)]
pub(super) struct Times {
    send_at: Option<Time>,
    expires_at: Option<Time>,
}

pub async fn schedule(
    fanfare: &Fanfare,
    id: CampaignId,
    schedule: &Schedule,
) -> anyhow::Result<CampaignReport> {
    let report = show(fanfare, id).await?;
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Draft, Scheduled], "scheduled")?;
    schedule.apply(&fanfare.config, &report, change.status(), fanfare.store.now())?;
    change.status().authored_by(&fanfare.actor);
    change.commit("schedule").await
}

pub async fn unschedule(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<CampaignReport> {
    let mut change = Change::begin(fanfare, id).await?;
    change.status().expect(&[Scheduled], "unscheduled")?;
    change.status().send_at = None;
    change.status().approved_by = None;
    change.enter(Draft, None);
    change.commit("unschedule").await
}

impl Schedule {
    pub fn outlook(&self, config: &Config, report: &CampaignReport, now: Time) -> Result<Outlook, Refusal> {
        let mut status = report.campaign.status.clone();
        self.apply(config, report, &mut status, now)?;
        let Status { send_at, expires_at, rate, .. } = status;
        let due_at = send_at.unwrap_or(now);
        Ok(Outlook { due_at, expires_at, rate, forecast: forecast(config, report, due_at, rate) })
    }

    fn apply(
        &self,
        config: &Config,
        report: &CampaignReport,
        status: &mut Status,
        now: Time,
    ) -> Result<(), Refusal> {
        let times = self.timing.read(config, now)?;
        if times.send_at.is_none() {
            return Err(Refusal::advising("at", "it has no time", "send it now, or give a time"));
        }
        status.rate = self.speed.map_or(status.rate, |speed| speed.rate(report));
        times.apply(status, now)
    }
}

impl Speed {
    /// From the two fields that every interface has for it.
    pub fn of(rate: Option<Self>, spread_over: Option<Duration>) -> Result<Option<Self>, Refusal> {
        if rate.is_some() && spread_over.is_some() {
            return Err(Refusal::invalid("spread_over", "give a rate or a time to spread it over, not both"));
        }
        Ok(rate.or(spread_over.map(Self::SpreadOver)))
    }

    /// Zero removes the limit.
    pub fn per_second(devices: u32) -> Self {
        NonZeroU32::new(devices).into()
    }

    pub(super) fn rate(self, report: &CampaignReport) -> Option<Rate> {
        match self {
            Self::Unlimited => None,
            Self::Rate(rate) => Some(rate),
            Self::SpreadOver(time) => Some(Rate::to_finish(devices(report), time)),
        }
    }
}

impl From<Option<NonZeroU32>> for Speed {
    fn from(rate: Option<NonZeroU32>) -> Self {
        rate.map_or(Self::Unlimited, |rate| Self::Rate(rate.into()))
    }
}

impl Timing {
    pub(super) fn read(&self, config: &Config, now: Time) -> Result<Times, Refusal> {
        let read = |field, text: &Option<String>| {
            text.as_deref().map(|text| config.future_time(field, text, now)).transpose()
        };
        let send_at = match (self.now, read("at", &self.at)?) {
            (true, Some(_)) => return Err(Refusal::invalid("at", "give a time or send now, not both")),
            (true, None) => Some(now),
            (false, at) => at,
        };
        let times = Times { send_at, expires_at: read("expires", &self.expires)? };
        times.apply(&mut Status::default(), now)?;
        Ok(times)
    }
}

impl Times {
    pub fn apply(self, status: &mut Status, now: Time) -> Result<(), Refusal> {
        status.expires_at = self.expires_at.or(status.expires_at);
        let Some(send_at) = self.send_at else { return Ok(()) };
        if status.expires_at.is_some_and(|expires_at| expires_at <= send_at) {
            return Err(Refusal::advising(
                "expires",
                "it would expire before it is sent",
                "give a later time",
            ));
        }
        status.send_at = Some(send_at.max(now));
        status.enter(Scheduled, None, now);
        Ok(())
    }
}
