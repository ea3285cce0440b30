//! The life of a stored list: imported, used by campaigns, and removed when nothing needs it.
//!
//! A file is read to its end before anything is stored. The rows then go in over many transactions,
//! and only the last makes the list visible. So a kill leaves nothing that can be sent to, and
//! [`clean_up`] removes what it does leave.

mod reach;
mod recipients;

use std::time::Duration;

use anyhow::ensure;
use fanfare_reader::{Numbers, Options, Source};
use serde_json::json;

pub use self::reach::reach;
use self::recipients::Recipients;
use crate::{
    Fanfare, Refusal, Time,
    installation::{Export, export, on_own_thread},
    jobs::Progress,
    model::{ImportSummary, List, ListId, Reach, Recipient, Rejected},
    store::{Bulk, Tx, Unwanted},
};

/// How long a list waits for a campaign to use it.
const KEPT_UNUSED: Duration = Duration::from_secs(24 * 60 * 60);
const ROWS_PER_PAGE: usize = 5000;

/// Stores a file as a list, and works out what `app` can reach of it.
pub async fn import(
    fanfare: &Fanfare,
    app: &str,
    source: Source,
    options: &Options,
    progress: &Progress,
) -> anyhow::Result<List> {
    let app = app.to_owned();
    let options = fanfare.config.reading(options);
    on_own_thread(fanfare, progress, async move |fanfare, progress| {
        let name = source.name.clone();
        let recipients = Recipients::read(Numbers::open(source, &options, progress.clone())?)?;

        let mut tx = fanfare.store.begin().await?;
        let created_at = fanfare.store.now();
        let id = tx.add_list(&name, progress.job, created_at).await?;
        tx.commit().await?;
        let summary = summarise(fanfare, &app, recipients, Some(id), progress).await?;

        let mut tx = fanfare.store.begin().await?;
        still_importing(&mut tx, id).await?;
        tx.complete_list(id, &summary).await?;
        fanfare.audit(&mut tx, "list.import", &format!("list {id}"), (), &summary).await?;
        tx.commit().await?;
        Ok(List { id, name, job: progress.job, created_at, summary })
    })
    .await
}

/// The summary that [`import`] would give, with nothing stored.
pub async fn dry_run(
    fanfare: &Fanfare,
    app: &str,
    source: Source,
    options: &Options,
    progress: &Progress,
) -> anyhow::Result<ImportSummary> {
    let app = app.to_owned();
    let options = fanfare.config.reading(options);
    on_own_thread(fanfare, progress, async move |fanfare, progress| {
        let recipients = Recipients::read(Numbers::open(source, &options, progress.clone())?)?;
        summarise(fanfare, &app, recipients, None, progress).await
    })
    .await
}

/// Goes through a file's rows, and stores them on the way if there is a list to put them in.
async fn summarise(
    fanfare: &Fanfare,
    app: &str,
    mut recipients: Recipients,
    into: Option<ListId>,
    progress: &Progress,
) -> anyhow::Result<ImportSummary> {
    let mut bulk = Bulk::new(&fanfare.store);
    let mut reach = Reach::default();
    let rows = recipients.usable + recipients.rejected;
    while let Some(batch) = recipients.batch(if into.is_some() { bulk.rows() } else { ROWS_PER_PAGE })? {
        let numbers: Vec<_> = batch.iter().map(|recipient| recipient.msisdn).collect();
        tokio::try_join!(reach.add(fanfare, app, &numbers), store(&mut bulk, into, &batch, &[]))?;
        progress.report("matching devices", recipients.taken, Some(rows))?;
    }
    let mut done = recipients.taken;
    while into.is_some() && done < rows {
        let batch = recipients.rejected_rows.batch(bulk.rows())?;
        store(&mut bulk, into, &[], &batch).await?;
        done += batch.len() as u64;
        progress.report("matching devices", done, Some(rows))?;
    }
    let Recipients { rejected, duplicates, usable, columns, .. } = recipients;
    Ok(ImportSummary { rows, rejected, duplicates, total: usable - duplicates, reach, columns })
}

async fn store(
    bulk: &mut Bulk<'_>,
    into: Option<ListId>,
    recipients: &[Recipient],
    rejected: &[Rejected],
) -> anyhow::Result<()> {
    let Some(list) = into else { return Ok(()) };
    let mut tx = bulk.begin().await?;
    still_importing(&mut tx, list).await?;
    tx.add_recipients(list, recipients).await?;
    tx.add_rejected_rows(list, rejected).await?;
    Ok(bulk.commit(tx).await?)
}

/// A process that froze may wake to find that its job was given up, and its list with it.
async fn still_importing(tx: &mut Tx, list: ListId) -> anyhow::Result<()> {
    ensure!(tx.is_importing(list).await?, "the import stalled and was given up; start it again");
    Ok(())
}

pub async fn find(fanfare: &Fanfare, id: ListId) -> anyhow::Result<List> {
    Ok(fanfare.store.list(id).await?.ok_or(Refusal::NotFound(format!("list {id}")))?)
}

/// Refuses if a list's rows are gone.
pub fn expect_unpruned(list: ListId, pruned_at: Option<Time>) -> Result<(), Refusal> {
    pruned_at.map_or(Ok(()), |at| Err(Refusal::pruned(&format!("list {list}"), at)))
}

/// A list's rejected rows, as CSV of line, cause and cell.
pub async fn rejected_rows(fanfare: &Fanfare, list: ListId) -> anyhow::Result<Export> {
    let file = find(fanfare, list).await?.name;
    expect_unpruned(list, fanfare.store.list_pruned_at(list).await?)?;
    let store = fanfare.store.clone();
    let pages = export::pages(
        |row: &Rejected| row.line,
        move |after| {
            let store = store.clone();
            async move { store.rejected_rows(list, after, ROWS_PER_PAGE).await }
        },
    );
    Ok(Export::csv(
        "list.export",
        &format!("rejected-{list}"),
        &["line", "cause", "cell"],
        pages,
        |page, row| page.text_row(&[&row.line.to_string(), &row.cause, &row.cell]),
    )
    .of(json!({"file": file})))
}

pub async fn needs_clean_up(fanfare: &Fanfare) -> anyhow::Result<bool> {
    Ok(!fanfare.store.unwanted_lists(fanfare.store.now() - KEPT_UNUSED).await?.is_empty())
}

/// Removes lists whose import ended unfinished, and those that no campaign has used within a day.
/// Returns how many. It is safe to interrupt, and to run in several processes at once.
pub async fn clean_up(fanfare: &Fanfare) -> anyhow::Result<usize> {
    let store = &fanfare.store;
    let stale = store.now() - KEPT_UNUSED;
    let mut removed = 0;
    for list in store.unwanted_lists(stale).await? {
        let mut tx = store.begin().await?;
        let is_discarded = tx.discard_list(list, stale).await?;
        tx.commit().await?;
        if is_discarded {
            store.delete_in_batches(Unwanted::OfList(list)).await?;
            removed += 1;
        }
    }
    Ok(removed)
}
