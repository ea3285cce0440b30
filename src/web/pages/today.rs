//! The first page: what is running, what is scheduled and what needs attention.

use std::time::Duration;

use askama::Template;

use super::{
    answer::{Answer, go_to, render},
    filters,
    frame::Frame,
};
use crate::{
    Time, campaign,
    model::{AfterQuiet, Campaign, Explain, Reason, State},
    web::Caller,
};

const MOST_OF_A_STATE: usize = 50;
const LATEST: usize = 8;
/// For how long a campaign that ended badly needs attention.
const STILL_NEWS: Duration = Duration::from_hours(24);

#[derive(Template)]
#[template(path = "today.html")]
struct Today {
    frame: Frame,
    attention: Vec<(Campaign, String)>,
    running: Vec<Campaign>,
    /// Each with the time at which it is due, or will really be if quiet hours put that off.
    scheduled: Vec<(Campaign, Option<Time>)>,
    latest: Vec<Campaign>,
}

pub async fn show(frame: Frame) -> Answer {
    let in_state = |state| campaign::list_briefly(&frame, Some(state), None, MOST_OF_A_STATE);
    let (started, paused, scheduled, latest) = tokio::try_join!(
        in_state(State::Running),
        in_state(State::Paused),
        in_state(State::Scheduled),
        campaign::list_briefly(&frame, None, None, LATEST),
    )?;
    let ended = frame.store.campaigns_ended_badly(frame.now - STILL_NEWS).await?;
    let attention = (paused.iter().chain(&started).chain(&scheduled).chain(&ended))
        .filter_map(|campaign| Some((campaign.clone(), worry(campaign, frame.now)?)))
        .collect();

    let (blocked, running): (Vec<_>, _) =
        started.into_iter().partition(|campaign| campaign.blocked_reason(&frame.config, frame.now).is_some());
    let with_time = |campaign: Campaign| {
        let at = campaign.quiet_until(&frame.config, frame.now).or(campaign.status.send_at);
        (campaign, at)
    };
    let mut scheduled: Vec<_> = scheduled.into_iter().chain(blocked).map(with_time).collect();
    scheduled.sort_by_key(|&(_, at)| at);
    render(&Today { frame, attention, running, scheduled, latest })
}

impl Today {
    /// What a campaign waits for besides its time.
    fn condition(campaign: &Campaign) -> Option<&'static str> {
        match campaign.status.reason.as_ref()? {
            Reason::AwaitsApproval => Some("once it is approved"),
            Reason::NoZone => Some("once a time zone is set"),
            Reason::QuietHours { then: AfterQuiet::HasExpired, .. } => {
                Some("but it expires before quiet hours end")
            }
            Reason::QuietHours { .. } => Some("after quiet hours"),
            _ => None,
        }
    }
}

/// Why somebody should look at a campaign, if they should.
fn worry(Campaign { status, counts, .. }: &Campaign, now: Time) -> Option<String> {
    let is_late = status.send_at.is_some_and(|due| now.since(due) > Duration::from_secs(30));
    match status.state {
        State::Done if counts.failed + counts.unconfirmed > counts.accepted / 4 => {
            Some("over a fifth of those who were sent it failed or are unconfirmed".into())
        }
        State::Scheduled if is_late && status.reason.is_none() => {
            Some("it is due and has not started; check that a worker is running".into())
        }
        _ => status.reason.as_ref().map(|reason| reason.explain(super::wording)),
    }
}

pub async fn pause_all(caller: Caller) -> Answer {
    campaign::pause_all(&caller.fanfare).await?;
    go_to("/")
}

pub async fn resume_all(caller: Caller) -> Answer {
    campaign::resume_all(&caller.fanfare).await?;
    go_to("/")
}
