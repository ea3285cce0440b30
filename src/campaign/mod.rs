//! Campaigns: what to send, to which list and when, and the account of what became of everybody.
//!
//! The functions here are the operations that the command line, the pages and the API share. None of
//! them sends, apart from [`test`]; they change the database, and [`crate::dispatch`] follows it.

mod content;
mod control;
mod create;
pub(crate) mod delivery;
mod export;
mod forecast;
mod gate;
pub(crate) mod ledger;
mod plan;
mod preview;
mod report;
pub(crate) mod resend;
mod retry;
mod script;
pub(crate) mod share;
mod stages;
mod status;
pub(crate) mod suspects;
mod template;
mod test_send;
mod when;

use serde::Serialize;

pub use self::{
    content::{Content, Translation},
    control::{cancel, edit, pause, pause_all, resume, resume_all, schedule, set_rate, set_type, unschedule},
    create::{Draft, NewCampaign, copy},
    delivery::{Counts, Fate},
    export::export,
    forecast::{Forecast, Point, forecast, progress, rate_to_spread},
    gate::approve,
    plan::{Outlook, Plan},
    preview::{Example, Unfit, payloads, preview},
    report::{Report, Tally, list, list_briefly, show},
    retry::{Retried, Retry, retry},
    script::Script,
    stages::{Stage, Stages},
    status::{State, Status},
    test_send::{TestAnswer, TestTarget, test},
    when::{Timing, future_time},
};
pub(crate) use self::{
    control::{Change, Locked},
    preview::find_list,
    script::{Composer, Row},
};
use crate::{Time, rules::RuleSet};

pub type CampaignId = i64;

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Campaign {
    pub id: CampaignId,
    pub app: String,
    pub list_id: i64,
    pub r#type: String,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub status: Status,
    #[serde(flatten)]
    #[sqlx(try_from = "String")]
    pub content: Content,
    #[serde(skip)]
    #[sqlx(rename = "rules", try_from = "String")]
    pub made_under: RuleSet,
    pub total: i64,
    #[sqlx(flatten)]
    pub counts: Counts,
    #[sqlx(flatten)]
    #[schema(value_type = std::collections::BTreeMap<String, f64>)]
    pub stages: Stages,
    pub created_at: Time,
    pub created_by: String,
    /// When retention removed its rows. The totals stay.
    pub pruned_at: Option<Time>,
}
