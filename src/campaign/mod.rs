//! Campaigns: what to send, to which list and when, and the account of what became of everybody.
//!
//! The functions here are the operations that the command line, the pages and the API share. None of
//! them sends, apart from [`test`]; they change the database, and [`crate::send`] follows it.

pub(crate) mod answers;
mod batch_text;
mod batches;
mod blocked;
mod change;
mod columns;
mod compiled;
mod content;
mod control;
mod create;
pub(crate) mod due;
mod export;
mod forecast;
mod headcount;
pub mod health;
mod languages;
pub(crate) mod outcomes;
mod preview;
mod report;
mod resend;
mod retry;
mod schedule;
mod seen;
pub(crate) mod suspects;
mod takeover;
mod template;
mod test_send;
mod view;
pub(crate) mod webhook;

pub(crate) use self::{
    batch_text::BatchText,
    batches::ByProvider,
    change::{Change, Locked},
    compiled::{Composer, RecipientRow},
    takeover::take_over_orphans,
};
pub use self::{
    blocked::approve,
    compiled::CompiledContent,
    control::{cancel, edit, pause, pause_all, resume, resume_all, set_rate},
    create::{Draft, NewCampaign, copy},
    export::export,
    forecast::{Forecast, Point, forecast, progress},
    headcount::{Count, Counting, count_without_waiting, last_headcount, with_text_tried},
    languages::{LanguageValue, language_values},
    preview::{Example, SAMPLE, payloads, preview},
    report::{CampaignReport, list, list_briefly, show},
    retry::{Retried, Retry, retry},
    schedule::{Outlook, Schedule, Speed, Timing, schedule, unschedule},
    seen::{PastChange, Seen},
    template::split_places,
    test_send::{MAIN_LANGUAGE, TestAnswer, TestTarget, Tested, recall_test, test},
    view::{CampaignView, ForecastView, RetriedView},
};
