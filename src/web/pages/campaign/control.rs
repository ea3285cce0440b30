//! The buttons on a campaign's page. One that is refused, perhaps because a colleague was quicker, shows
//! the campaign as it now is, with the reason.

use std::collections::BTreeSet;

use anyhow::Context;
use axum::extract::Path;

use super::{page, path, seen};
use crate::{
    campaign::{self, CampaignReport, Retry, Speed, TestTarget},
    model::{CampaignId, TestSend},
    web::pages::{
        answer::{Answer, go_to, go_to_with},
        flash::Flash,
        form::Form,
        frame::Frame,
    },
};

type Id = Path<CampaignId>;

pub const ABOVE_ZERO: &str = "a number above zero";

pub async fn approve(frame: Frame, Path(id): Id, form: Form) -> Answer {
    let approver = frame.caller.user.as_ref().context("only a user reaches a page")?;
    let approved = campaign::approve(&frame, id, approver, form.needed("revision", "a revision")?).await;
    settle(approved, frame, id, form).await
}

pub async fn unschedule(frame: Frame, Path(id): Id) -> Answer {
    settle(campaign::unschedule(&frame, id).await, frame, id, Form::default()).await
}

pub async fn pause(frame: Frame, Path(id): Id) -> Answer {
    settle(campaign::pause(&frame, id).await, frame, id, Form::default()).await
}

pub async fn resume(frame: Frame, Path(id): Id, form: Form) -> Answer {
    settle(
        campaign::resume(&frame, seen(id, &form)?, form.is_ticked("accept_refusals")).await,
        frame,
        id,
        form,
    )
    .await
}

pub async fn cancel(frame: Frame, Path(id): Id) -> Answer {
    settle(campaign::cancel(&frame, id).await, frame, id, Form::default()).await
}

pub async fn set_rate(frame: Frame, Path(id): Id, form: Form) -> Answer {
    let speed = form.parsed("rate", ABOVE_ZERO).map(|rate| rate.map_or(Speed::Unlimited, Speed::Rate));
    let changed = async { campaign::set_rate(&frame, id, speed?).await }.await;
    settle(changed, frame, id, form).await
}

pub async fn retry(frame: Frame, Path(id): Id, form: Form) -> Answer {
    reopen(Retry { unconfirmed: form.is_ticked("unconfirmed"), unsent: false }, frame, id, form).await
}

pub async fn send_rest(frame: Frame, Path(id): Id, form: Form) -> Answer {
    reopen(Retry { unconfirmed: false, unsent: true }, frame, id, form).await
}

async fn reopen(whom: Retry, frame: Frame, id: CampaignId, form: Form) -> Answer {
    let retried = campaign::retry(&frame, seen(id, &form)?, whom).await;
    settle(retried.map(|retried| retried.report), frame, id, form).await
}

pub async fn copy(frame: Frame, Path(id): Id, form: Form) -> Answer {
    settle(campaign::copy(&frame, id, form.key()).await, frame, id, form).await
}

pub async fn test(frame: Frame, Path(id): Id, form: Form) -> Answer {
    let numbers = form.text("to").split([',', '،', ';']).map(str::trim).filter(|number| !number.is_empty());
    let target = TestTarget {
        to: numbers.map(String::from).collect(),
        language: form.owned("language"),
        ..TestTarget::default()
    };
    match campaign::test(&frame, id, &target).await {
        Ok(tested) => go_to_with(&format!("{}#test", path(id)), Flash::Test(tested.tag)),
        Err(error) => page(frame, id, form.refused(error)?, Vec::new()).await,
    }
}

/// The test that led to this page, if one did: its form, to send it again with, and its answers.
pub async fn last_test(frame: &Frame, id: CampaignId) -> anyhow::Result<(Form, Vec<TestSend>)> {
    let Some(Flash::Test(tag)) = &frame.flash else { return Ok(Default::default()) };
    let answers = campaign::recall_test(frame, id, tag).await?;
    let numbers = BTreeSet::from_iter(answers.iter().map(|sent| sent.to.to_string()));
    let language = answers.first().and_then(|sent| sent.language.as_ref());
    let form = Form::default().with("to", Vec::from_iter(numbers).join(", ")).with_some("language", language);
    Ok((form, answers))
}

async fn settle(result: anyhow::Result<CampaignReport>, frame: Frame, id: CampaignId, form: Form) -> Answer {
    match result {
        Ok(report) => go_to(&path(report.campaign.id)),
        Err(error) => page(frame, id, form.refused(error)?, Vec::new()).await,
    }
}
