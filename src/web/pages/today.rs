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
    model::{Campaign, Explain, State},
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
    scheduled: Vec<Campaign>,
    latest: Vec<Campaign>,
}

pub async fn show(frame: Frame) -> Answer {
    let in_state = |state| campaign::list_briefly(&frame, Some(state), None, MOST_OF_A_STATE);
    let (running, paused, mut scheduled, latest) = tokio::try_join!(
        in_state(State::Running),
        in_state(State::Paused),
        in_state(State::Scheduled),
        campaign::list_briefly(&frame, None, None, LATEST),
    )?;
    scheduled.sort_by_key(|campaign| campaign.status.send_at);

    let ended = latest.iter().filter(|campaign| campaign.status.state.has_ended());
    let attention = (paused.iter().chain(&running).chain(&scheduled).chain(ended))
        .filter_map(|campaign| Some((campaign.clone(), worry(campaign, frame.now)?)))
        .collect();
    render(&Today { frame, attention, running, scheduled, latest })
}

/// Why somebody should look at a campaign, if they should.
fn worry(Campaign { status, counts, .. }: &Campaign, now: Time) -> Option<String> {
    let is_late = status.send_at.is_some_and(|due| now.since(due) > Duration::from_secs(30));
    match status.state {
        _ if status.ended_at.is_some_and(|ended_at| now.since(ended_at) > STILL_NEWS) => None,
        State::Cancelled => None,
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
