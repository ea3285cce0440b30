//! The audit log, filtered, on a page or as a file.

use std::collections::HashMap;

use askama::Template;
use axum::extract::State;
use jiff::civil::Date;

use super::{
    answer::Answer,
    filters,
    form::Form,
    frame::Frame,
    paging::{self, ROWS},
};
use crate::{
    Refusal, Time,
    model::{AuditEntry, AuditFilter, CampaignId},
    observe::audit,
    web::Web,
};

#[derive(Template)]
#[template(path = "admin/audit.html")]
struct Log<'a> {
    frame: Frame,
    form: &'a Form,
    entries: Vec<AuditEntry>,
    titles: HashMap<CampaignId, String>,
    older: Option<String>,
}

/// Export is a button of the filter's own form, so it takes whatever has been typed there.
pub async fn show(frame: Frame, State(web): State<Web>, form: Form) -> Answer {
    let filter = filter(&frame, &form)?;
    if form.is_ticked("export") {
        return Ok(web.download(&frame, audit::export(&frame, filter)));
    }
    let mut entries = audit::list(&frame, &filter, paging::before(&form)?, ROWS).await?;
    let older = paging::older(&frame, &mut entries, |entry| entry.id);
    let titles = frame.store.titles(&Vec::from_iter(entries.iter().filter_map(AuditEntry::campaign))).await?;
    form.on(&Log { frame, form: &form, entries, titles, older })
}

impl Log<'_> {
    fn title(&self, entry: &AuditEntry) -> Option<&String> {
        self.titles.get(&entry.campaign()?)
    }

    /// The page that shows an entry's subject.
    fn address(entry: &AuditEntry) -> Option<String> {
        let (kind, name) = entry.subject.split_once(' ').unwrap_or((&entry.subject, ""));
        match kind {
            "campaign" | "job" => Some(format!("/{kind}s/{}", name.parse::<i64>().ok()?)),
            "user" | "key" => Some(format!("/{kind}s")),
            "app" => Some("/devices".into()),
            "opt-outs" => Some("/opt-outs".into()),
            _ => None,
        }
    }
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
