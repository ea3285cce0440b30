//! The last step before sending: when and how fast, with the audience and the likely end in view.

use std::{num::NonZeroU32, time::Duration};

use askama::Template;
use axum::extract::Path;

use super::{control::ABOVE_ZERO, path, phone::Phone};
use crate::{
    Refusal,
    campaign::{self, CampaignReport, Outlook, Schedule, Speed, Timing},
    model::{CampaignId, Rate},
    web::pages::{
        answer::{Answer, go_to},
        filters,
        form::Form,
        frame::Frame,
    },
};

#[derive(Template)]
#[template(path = "campaign/schedule.html")]
struct Page<'a> {
    frame: Frame,
    form: &'a Form,
    report: CampaignReport,
    phone: Phone,
    outlook: Result<Outlook, Refusal>,
}

pub async fn form(frame: Frame, Path(id): Path<CampaignId>) -> Answer {
    let status = campaign::show(&frame, id).await?.campaign.status;
    let form = Form::default()
        .with_some("at", status.send_at.filter(|&at| at > frame.now).map(|at| frame.typed(at)))
        .with_some("expires", status.expires_at.map(|at| frame.typed(at)))
        .with_some("rate", status.rate.map(Rate::typed));
    forecast(frame, Path(id), form).await
}

pub async fn forecast(frame: Frame, Path(id): Path<CampaignId>, form: Form) -> Answer {
    let report = campaign::show(&frame, id).await?;
    let outlook = schedule(&form).and_then(|schedule| schedule.outlook(&frame.config, &report, frame.now));
    let phone = Phone::showing(&frame, &report.campaign).await?;
    form.on(&Page { frame, form: &form, report, phone, outlook })
}

pub async fn confirm(frame: Frame, Path(id): Path<CampaignId>, form: Form) -> Answer {
    match async { campaign::schedule(&frame, id, &schedule(&form)?).await }.await {
        Ok(_) => go_to(&path(id)),
        Err(error) => forecast(frame, Path(id), form.refused(error)?).await,
    }
}

fn schedule(form: &Form) -> Result<Schedule, Refusal> {
    let minutes: Option<NonZeroU32> = form.parsed("spread_over", "a whole number above zero")?;
    let spread_over = minutes.map(|minutes| Duration::from_mins(minutes.get().into()));
    Ok(Schedule {
        timing: Timing {
            now: form.given("at").is_none(),
            at: form.owned("at"),
            expires: form.owned("expires"),
        },
        speed: Speed::of(form.parsed("rate", ABOVE_ZERO)?.map(Speed::Rate), spread_over)?
            .or(Some(Speed::Unlimited)),
    })
}
