//! When and how fast to send, as one choice that can be looked at before it is made.

use std::{num::NonZeroU32, time::Duration};

use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};

use super::{CampaignReport, Change, Forecast, Seen, headcount, report::find};
use crate::{
    Config, Fanfare, Refusal, Time,
    jobs::Progress,
    model::{Campaign, CampaignId, Headcount, Rate, State::*, Status},
};

/// When to send. With neither `now` nor `at`, a campaign stays a draft.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Timing {
    /// Send as soon as a worker sees it.
    pub now: bool,
    /// Send at this time: RFC 3339, or "2030-05-17 18:00" in the configured zone.
    pub at: Option<String>,
    /// Send nothing after this time. An empty text removes the time that the campaign has.
    pub expires: Option<String>,
}

/// A campaign's own limit.
#[derive(Clone, Copy, Debug)]
pub enum Speed {
    Unlimited,
    Rate(Rate),
    /// The lowest rate that gets through those who are still waiting within this time.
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
    pub send_at: Option<Time>,
    /// `None` leaves it as it is.
    expires_at: Option<Option<Time>>,
}

pub async fn schedule(
    fanfare: &Fanfare,
    seen: impl Into<Seen>,
    schedule: &Schedule,
) -> anyhow::Result<CampaignReport> {
    let times = schedule.times(&fanfare.config, fanfare.store.now())?;
    let seen = seen.into();
    let counting = schedule.speed.map(|speed| speed.count_out(fanfare, seen.id, times.send_at));
    let rate = OptionFuture::from(counting).await.transpose()?;

    let mut change = Change::begin(fanfare, seen).await?;
    let now = change.locked.now;
    let status = change.status();
    status.expect(&[Draft, Scheduled], "scheduled")?;
    status.rate = rate.unwrap_or(status.rate);
    times.apply(status, now)?;
    status.authored_by(&fanfare.actor);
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
    pub fn outlook(
        &self,
        config: &Config,
        campaign: &Campaign,
        headcount: &Headcount,
        now: Time,
    ) -> Result<Outlook, Refusal> {
        campaign.expect_configured(config)?;
        let mut campaign = campaign.clone();
        let status = &mut campaign.status;
        status.expect(&[Draft, Scheduled], "scheduled")?;
        self.times(config, now)?.apply(status, now)?;
        let due_at = status.send_at.unwrap_or(now);
        status.rate = self.speed.map_or(status.rate, |speed| speed.rate(headcount, due_at > now));
        let Status { expires_at, rate, .. } = *status;
        Ok(Outlook { due_at, expires_at, rate, forecast: Forecast::of(config, &campaign, headcount, now) })
    }

    fn times(&self, config: &Config, now: Time) -> Result<Times, Refusal> {
        let times = self.timing.read(config, now)?;
        if times.send_at.is_none() {
            return Err(Refusal::advising("at", "it has no time", "send it now, or give a time"));
        }
        Ok(times)
    }
}

impl Speed {
    /// From the two fields that every interface has for it.
    pub fn of(rate: Option<Self>, spread_over: Option<Duration>) -> Result<Option<Self>, Refusal> {
        if rate.is_some() && spread_over.is_some() {
            return Err(Refusal::invalid("spread_over", "give a rate or a time to spread it over, not both"));
        }
        if spread_over.is_some_and(|time| time.is_zero()) {
            return Err(Refusal::invalid("spread_over", "give a time above zero to spread it over"));
        }
        Ok(rate.or(spread_over.map(Self::SpreadOver)))
    }

    /// Zero removes the limit.
    pub fn per_second(devices: u32) -> Self {
        NonZeroU32::new(devices).into()
    }

    /// The rate for a campaign that starts at `send_at`, or else at its own time. It may wait for a count.
    pub(super) async fn count_out(
        self,
        fanfare: &Fanfare,
        id: CampaignId,
        send_at: Option<Time>,
    ) -> anyhow::Result<Option<Rate>> {
        if !matches!(self, Self::SpreadOver(_)) {
            return Ok(self.rate(&Headcount::default(), false));
        }
        let campaign = find(fanfare, id).await?;
        let headcount = headcount::recent_or_new(fanfare, &campaign, &Progress::default()).await?;
        Ok(self.rate(&headcount, send_at.or(campaign.status.send_at) > Some(fanfare.store.now())))
    }

    pub(super) fn rate(self, headcount: &Headcount, starts_later: bool) -> Option<Rate> {
        match self {
            Self::Unlimited => None,
            Self::Rate(rate) => Some(rate),
            Self::SpreadOver(time) => {
                Some(Rate::to_finish(headcount.at_most(starts_later).devices_to_spread(), time))
            }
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
        let read =
            |field, text: Option<&str>| text.map(|text| config.future_time(field, text, now)).transpose();
        let send_at = match (self.now, read("at", self.at.as_deref())?) {
            (true, Some(_)) => return Err(Refusal::invalid("at", "give a time or send now, not both")),
            (true, None) => Some(now),
            (false, at) => at,
        };
        let expires = self.expires.as_deref().map(|text| Some(text).filter(|text| !text.trim().is_empty()));
        let times = Times { send_at, expires_at: expires.map(|text| read("expires", text)).transpose()? };
        times.apply(&mut Status::default(), now)?;
        Ok(times)
    }
}

impl Times {
    pub fn apply(self, status: &mut Status, now: Time) -> Result<(), Refusal> {
        status.expires_at = self.expires_at.unwrap_or(status.expires_at);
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
