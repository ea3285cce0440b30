//! The last two steps before sending: the form for when and how fast, and the review of what that comes to.
//!
//! The form only leads to the review, so no key that is pressed in it can send anything.

use std::{num::NonZeroU32, time::Duration};

use askama::Template;
use axum::extract::Path;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{control::ABOVE_ZERO, count, path, phone::Phone, seen};
use crate::{
    Refusal,
    campaign::{self, CampaignReport, Counting, Outlook, PastChange, Schedule, Speed, Timing},
    model::{CampaignId, Headcount, Rate, State},
    web::pages::{
        answer::{Answer, go_to},
        filters,
        form::Form,
        frame::Frame,
    },
};

const CHOICES: [&str; 5] = ["at", "expires", "rate", "spread_over", "opened_rate"];

#[derive(Template)]
#[template(path = "campaign/schedule.html")]
struct Choose<'a> {
    frame: Frame,
    form: &'a Form,
    report: CampaignReport,
    phone: Phone,
}

#[derive(Template)]
#[template(path = "campaign/review.html")]
struct Review<'a> {
    frame: Frame,
    form: &'a Form,
    report: CampaignReport,
    phone: Phone,
    /// What has been done to the campaign since the form was opened.
    missed: Vec<PastChange>,
    counting: Option<Counting>,
    outlook: Outlook,
}

/// The query has the choices of somebody who has come back from the review.
pub async fn form(frame: Frame, Path(id): Path<CampaignId>, query: Form) -> Answer {
    let status = campaign::show(&frame, id).await?.campaign.status;
    let form = match query.has("at") {
        true => query,
        false => query
            .with_some("at", status.send_at.filter(|&at| at > frame.now).map(|at| frame.typed(at)))
            .with_some("expires", status.expires_at.map(|at| frame.typed(at)))
            .with_some("rate", status.rate.map(Rate::typed))
            .with_some("opened_rate", status.rate.map(Rate::typed)),
    };
    choose(frame, id, form.with("revision", status.revision)).await
}

pub async fn review(frame: Frame, Path(id): Path<CampaignId>, form: Form) -> Answer {
    let mut report = campaign::show(&frame, id).await?;
    // A colleague has sent or cancelled it while the review was open.
    if !matches!(report.campaign.status.state, State::Draft | State::Scheduled)
        && form.other_mistake().is_none()
    {
        return go_to(&path(id));
    }
    let counting = count(&frame, &mut report).await?;
    let headcount = counting.as_ref().and_then(Counting::done).cloned().unwrap_or_default();
    let outlook =
        schedule(&form).and_then(|it| it.outlook(&frame.config, &report.campaign, &headcount, frame.now));
    let outlook = match outlook {
        Ok(outlook) => outlook,
        Err(refusal) => return choose(frame, id, form.refused(refusal)?).await,
    };
    let missed = seen(id, &form)?.changes_since(&frame).await?;
    let phone = Phone::showing(&frame, &report.campaign).await?;
    form.on(&Review { frame, form: &form, report, phone, missed, counting, outlook })
}

pub async fn confirm(frame: Frame, Path(id): Path<CampaignId>, form: Form) -> Answer {
    match async { campaign::schedule(&frame, seen(id, &form)?, &schedule(&form)?).await }.await {
        Ok(_) => go_to(&path(id)),
        Err(error) => review(frame, Path(id), form.refused(error)?).await,
    }
}

async fn choose(frame: Frame, id: CampaignId, form: Form) -> Answer {
    let report = campaign::show(&frame, id).await?;
    let phone = Phone::showing(&frame, &report.campaign).await?;
    form.on(&Choose { frame, form: &form, report, phone })
}

fn schedule(form: &Form) -> Result<Schedule, Refusal> {
    let minutes: Option<NonZeroU32> = form.parsed("spread_over", "a whole number above zero")?;
    let spread_over = minutes.map(|minutes| Duration::from_mins(minutes.get().into()));
    let is_typed = spread_over.is_none() || !form.is("rate", form.text("opened_rate"));
    let rate = form.parsed("rate", ABOVE_ZERO)?.filter(|_| is_typed);
    let at = form.owned("at");
    Ok(Schedule {
        timing: Timing { now: at.is_none(), at, expires: Some(form.text("expires").into()) },
        speed: Speed::of(rate.map(Speed::Rate), spread_over)?.or(Some(Speed::Unlimited)),
    })
}

impl Review<'_> {
    fn headcount(&self) -> Option<&Headcount> {
        self.counting.as_ref()?.done()
    }

    /// Scheduling withdraws any approval that it has.
    fn will_need_approval(&self) -> bool {
        let campaign = &self.report.campaign;
        campaign.rules(&self.frame.config).needs_approval(campaign.total)
    }

    /// The address of one of the two steps, with the same choices.
    fn step(&self, name: &str) -> String {
        let pair = |name| format!("{name}={}", utf8_percent_encode(self.form.text(name), NON_ALPHANUMERIC));
        format!("{}/{name}?{}", path(self.report.campaign.id), CHOICES.map(pair).join("&"))
    }
}
