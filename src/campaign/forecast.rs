//! How a campaign is likely to go, and how it has gone so far.

use std::time::Duration;

use serde::Serialize;

use super::{Locked, headcount, report::find};
use crate::{
    Config, Fanfare, Time,
    jobs::Progress,
    model::{Campaign, CampaignId, Headcount, State},
};

/// A chart gets about this many points each time that its campaign's age doubles.
const SAMPLES: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub starts_at: Time,
    /// If the providers keep up with the configured rates.
    pub ends_at: Time,
}

/// The rate at which recipients were dealt with, up to a time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Point {
    pub at: Time,
    pub rate: f64,
}

/// Whom it would go to today, and when.
pub async fn forecast(
    fanfare: &Fanfare,
    id: CampaignId,
    progress: &Progress,
) -> anyhow::Result<(Headcount, Forecast)> {
    let campaign = find(fanfare, id).await?;
    let now = fanfare.store.now();
    let nobody = Headcount { counted_at: now, ..Headcount::default() };
    let headcount = match campaign.status.state {
        State::Done => nobody,
        _ if campaign.expect_configured(&fanfare.config).is_err() => nobody,
        // A program may ask again and again, and no count of a moving campaign stays exact.
        State::Running => headcount::recent_or_new(fanfare, &campaign, progress).await?,
        _ => headcount::count(fanfare, &campaign, progress).await?,
    };
    let forecast = Forecast::of(&fanfare.config, &campaign, &headcount, now);
    Ok((headcount, forecast))
}

impl Forecast {
    /// When those who are still waiting would be sent to.
    pub fn of(config: &Config, campaign: &Campaign, headcount: &Headcount, now: Time) -> Self {
        let status = &campaign.status;
        let rules = campaign.rules(config);
        let due_at = now.max(status.send_at.unwrap_or(now));
        let starts_at = rules.quiet_until(due_at).unwrap_or(due_at);
        let headcount = headcount.at_most(starts_at > now);
        let waiting = status.resending().unwrap_or(campaign.counts.waiting);
        let left = (waiting as f64 / headcount.recipients.max(1) as f64).min(1.0);
        let lanes =
            config.apps.get(&campaign.app).into_iter().flat_map(|app| app.settings()).map(|settings| {
                let devices =
                    headcount.devices.get(&settings.provider()).map_or(0.0, |&count| count as f64 * left);
                let ramp_up = if status.started_at.is_some() { Duration::ZERO } else { settings.ramp_up() };
                seconds_with_ramp(devices / f64::from(settings.rate().get()), ramp_up.as_secs_f64())
            });
        let own =
            status.rate.map(|rate| headcount.devices.values().sum::<u64>() as f64 * left / rate.per_second());
        let mut ends_at = starts_at + Duration::from_secs_f64(lanes.chain(own).fold(0.0, f64::max));
        for (begins, ends) in rules.quiet_periods(starts_at).take(1000) {
            if begins >= ends_at {
                break;
            }
            ends_at = ends_at + ends.since(begins);
        }
        Self { starts_at, ends_at }
    }
}

/// How long what takes `seconds` at the full rate takes when the rate rises from a tenth over `ramp_up`.
fn seconds_with_ramp(seconds: f64, ramp_up: f64) -> f64 {
    if seconds >= 0.55 * ramp_up {
        return seconds + 0.45 * ramp_up;
    }
    ramp_up * ((0.01 + 1.8 * seconds / ramp_up).sqrt() - 0.1) / 0.9
}

/// The rate over time, for a chart. It is zero throughout a pause, or any other time without sending.
pub async fn progress(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Vec<Point>> {
    let Campaign { status, counts, .. } = find(fanfare, id).await?;
    let mut samples = fanfare.store.samples(id).await?;
    if let (Some(ended_at), Some(&(at, had))) = (status.ended_at, samples.last())
        && counts.sent() > had
    {
        // Over a moment, one commit would look like any rate at all.
        samples.push((ended_at.max(at + Duration::from_secs(1)), counts.sent()));
    }
    let started_at = status.started_at.unwrap_or_default();
    let mut points = Vec::new();
    for &[(before, had), (at, sent)] in samples.array_windows() {
        let point =
            |at: Time| Point { at, rate: (sent - had).max(0) as f64 / at.since(before).as_secs_f64() };
        if at.since(before) > status.slowness().max(3 * sample_interval(at.since(started_at))) {
            // Any sending after this would have left a sample.
            let stopped_at = before + sample_interval(before.since(started_at));
            let idle = [stopped_at + Duration::from_millis(1), at].map(|at| Point { at, rate: 0.0 });
            points.push(point(stopped_at));
            points.extend(idle);
        } else {
            points.push(point(at));
        }
    }
    Ok(points)
}

fn sample_interval(age: Duration) -> Duration {
    Duration::from_secs((age.as_secs() / SAMPLES).next_power_of_two())
}

impl Locked {
    /// Notes that the campaign has just sent something, and now and then how much it has so far.
    pub async fn note_sending(&mut self) -> anyhow::Result<()> {
        let status = &mut self.campaign.status;
        let counts = self.campaign.counts;
        let age = self.now.since(status.started_at.unwrap_or(self.now));
        let interval = sample_interval(age).as_millis() as i64;
        if self.now.0 / interval > status.sampled_at.0 / interval {
            status.sampled_at = self.now;
            self.tx.add_sample(self.campaign.id, self.now, counts.sent()).await?;
        }
        status.note_activity(self.now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ramp_costs_what_it_leaves_unsent() {
        assert_eq!(seconds_with_ramp(100.0, 0.0), 100.0);
        assert_eq!(seconds_with_ramp(100.0, 60.0), 127.0);
        // In its first 30 s, the rate rises from 0.1 to 0.55 of the limit.
        assert!((seconds_with_ramp(30.0 * 0.325, 60.0) - 30.0).abs() < 1e-9);
    }
}
