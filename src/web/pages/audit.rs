//! The audit log, filtered, with a link to the same entries as a file.

use askama::Template;
use jiff::civil::Date;

use super::{
    answer::Answer,
    form::Form,
    frame::Frame,
    paging::{self, ROWS},
};
use crate::{
    Refusal, Time,
    model::{AuditEntry, AuditFilter},
    observe::audit,
};

#[derive(Template)]
#[template(path = "admin/audit.html")]
struct Log<'a> {
    frame: Frame,
    form: &'a Form,
    filter: AuditFilter,
    entries: Vec<AuditEntry>,
    older: Option<String>,
}

pub async fn show(frame: Frame, form: Form) -> Answer {
    let filter = filter(&frame, &form)?;
    let entries = audit::list(&frame, &filter, paging::before(&form)?, ROWS).await?;
    let older = paging::older(&frame, &entries, |entry| entry.id);
    form.on(&Log { frame, form: &form, filter, entries, older })
}

/// The form has whole days in the configured zone, the last one included.
fn filter(frame: &Frame, form: &Form) -> Result<AuditFilter, Refusal> {
    let start =
        |day: Date| Some(Time::from(day.to_zoned_datetime(frame.config.time_zone.clone()).ok()?.timestamp()));
    Ok(AuditFilter {
        actor: form.owned("actor"),
        action: form.owned("action"),
        subject: form.owned("subject"),
        since: form.parsed("from", "a date")?.and_then(start),
        until: form.parsed("to", "a date")?.and_then(|day: Date| start(day.tomorrow().ok()?)),
    })
}
