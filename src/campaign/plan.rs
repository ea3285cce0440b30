//! When and how fast to send, as one choice that can be looked at before it is made.

use std::{num::NonZeroU32, time::Duration};

use super::{CampaignId, Forecast, Report, Timing, forecast, rate_to_spread, schedule, set_rate, show};
use crate::{Config, Fanfare, Refusal, Time};

pub struct Plan {
    pub timing: Timing,
    pub rate: Option<NonZeroU32>,
    /// The time to spread it over, instead of a rate.
    pub spread: Option<Duration>,
}

/// What a plan would come to.
pub struct Outlook {
    /// The forecast starts later than this if quiet hours put it off.
    pub due_at: Time,
    pub expires_at: Option<Time>,
    pub rate: Option<NonZeroU32>,
    pub forecast: Forecast,
}

impl Plan {
    pub fn outlook(&self, config: &Config, report: &Report, now: Time) -> Result<Outlook, Refusal> {
        let mut status = report.campaign.status.clone();
        self.timing.read(&config.time_zone, now)?.apply(&mut status, now)?;
        let rate = match (self.rate, self.spread) {
            (Some(_), Some(_)) => {
                return Err(Refusal::invalid("spread", "give a rate or a time to spread it over, not both"));
            }
            (rate, spread) => rate.or(spread.map(|spread| rate_to_spread(report, spread))),
        };
        let due_at = status.send_at.unwrap_or(now);
        let forecast = forecast(config, report, due_at, rate.map(|rate| rate.get().into()));
        Ok(Outlook { due_at, expires_at: status.expires_at, rate, forecast })
    }

    /// The rate is set first, so that the campaign cannot start without it.
    pub async fn schedule(&self, fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Report> {
        let report = show(fanfare, id).await?;
        report.campaign.status.expect(&[super::State::Draft, super::State::Scheduled], "scheduled")?;
        let Outlook { rate, .. } = self.outlook(&fanfare.config, &report, fanfare.store.now())?;
        if rate.map(|rate| rate.get().into()) != report.campaign.status.rate {
            set_rate(fanfare, id, rate).await?;
        }
        schedule(fanfare, id, &self.timing).await
    }
}

impl Report {
    /// How many it would be sent to, as devices, opt-outs and caps stood when its list was imported.
    pub fn audience(&self, config: &Config) -> u64 {
        if let Some(recipients) = self.campaign.status.retrying {
            return recipients as u64;
        }
        let reach = &self.import.sum.reach;
        let rules = self.campaign.rules(config);
        let left_out =
            u64::from(rules.opt_outs) * reach.opted_out + u64::from(!rules.caps.is_empty()) * reach.capped;
        reach.reachable.saturating_sub(left_out)
    }
}
