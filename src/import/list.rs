//! The life of a stored list: imported, used by campaigns, and removed when nothing needs it.
//!
//! A file is read to its end before anything is stored. The rows then go in over many transactions,
//! and only the last makes the list visible. So a kill leaves nothing that can be sent to, and
//! [`clean_up`] removes what it does leave.

use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use futures::Stream;
use serde::{Deserialize, Serialize};

use super::{
    Column, Numbers, Options, Reach, Recipient, Rejected, Source,
    bulk::{Pace, on_own_thread},
    recipients::Recipients,
};
use crate::{
    Fanfare, Time, export,
    jobs::{JobId, Progress},
    retention,
    store::{Shrunk, Tx},
};

/// How long a list waits for a campaign to use it.
const KEPT_UNUSED: Duration = Duration::from_secs(24 * 60 * 60);
const ROWS_PER_PAGE: usize = 5000;

pub type ListId = i64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct List {
    pub id: ListId,
    /// The name of the file that it came from.
    pub name: String,
    /// The job that imported it.
    pub job: Option<JobId>,
    pub created_at: Time,
    #[serde(flatten)]
    pub sum: Sum,
}

/// Where every row of a file went: `rows = rejected + duplicates + no_device + reachable`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Sum {
    pub rows: u64,
    pub rejected: u64,
    pub duplicates: u64,
    /// The recipients: `no_device + reachable`.
    pub total: u64,
    /// As the devices stood during the import.
    #[serde(flatten)]
    pub reach: Reach,
    pub columns: Vec<Column>,
}

/// Stores a file as a list, and works out what `app` can reach of it.
pub async fn list(
    fanfare: &Fanfare,
    app: &str,
    source: Source,
    options: &Options,
    progress: &Progress,
) -> anyhow::Result<List> {
    let (app, options) = (app.to_owned(), options.or_configured(&fanfare.config));
    on_own_thread(fanfare, progress, async move |fanfare, progress| {
        let name = source.name.clone();
        let recipients = Recipients::read(Numbers::open(source, &options, progress)?)?;

        let (mut tx, created_at) = (fanfare.store.begin().await?, fanfare.store.now());
        let id = tx.add_list(&name, progress.job, created_at).await?;
        tx.commit().await?;
        let sum = sum_up(fanfare, &app, recipients, Some(id), progress).await?;

        let mut tx = fanfare.store.begin().await?;
        still_importing(&mut tx, id).await?;
        tx.complete_list(id, &sum).await?;
        fanfare.audit(&mut tx, "list.import", &format!("list {id}"), (), &sum).await?;
        tx.commit().await?;
        Ok(List { id, name, job: progress.job, created_at, sum })
    })
    .await
}

/// The sum that [`list`] would give, with nothing stored.
pub async fn dry_run(
    fanfare: &Fanfare,
    app: &str,
    source: Source,
    options: &Options,
    progress: &Progress,
) -> anyhow::Result<Sum> {
    let (app, options) = (app.to_owned(), options.or_configured(&fanfare.config));
    on_own_thread(fanfare, progress, async move |fanfare, progress| {
        let recipients = Recipients::read(Numbers::open(source, &options, progress)?)?;
        sum_up(fanfare, &app, recipients, None, progress).await
    })
    .await
}

/// Goes through a file's rows, and stores them on the way if there is a list to put them in.
async fn sum_up(
    fanfare: &Fanfare,
    app: &str,
    mut recipients: Recipients,
    into: Option<ListId>,
    progress: &Progress,
) -> anyhow::Result<Sum> {
    let (mut pace, mut reach) = (Pace::new(&fanfare.store), Reach::default());
    let rows = recipients.usable + recipients.rejected;
    while let Some(batch) = recipients.batch(if into.is_some() { pace.rows() } else { ROWS_PER_PAGE })? {
        let numbers: Vec<_> = batch.iter().map(|recipient| recipient.msisdn).collect();
        tokio::try_join!(reach.add(fanfare, app, &numbers), store(&mut pace, into, &batch, &[]))?;
        progress.report("matching devices", recipients.taken, Some(rows))?;
    }
    let mut done = recipients.taken;
    while into.is_some() && done < rows {
        let batch = recipients.rejected_rows.batch(pace.rows())?;
        store(&mut pace, into, &[], &batch).await?;
        done += batch.len() as u64;
        progress.report("matching devices", done, Some(rows))?;
    }
    let Recipients { rejected, duplicates, usable, columns, .. } = recipients;
    Ok(Sum { rows, rejected, duplicates, total: usable - duplicates, reach, columns })
}

async fn store(
    pace: &mut Pace<'_>,
    into: Option<ListId>,
    recipients: &[Recipient],
    rejected: &[Rejected],
) -> anyhow::Result<()> {
    let Some(list) = into else { return Ok(()) };
    let mut tx = pace.begin().await?;
    still_importing(&mut tx, list).await?;
    tx.add_recipients(list, recipients).await?;
    tx.add_rejected_rows(list, rejected).await?;
    pace.commit(tx).await
}

/// A process that froze may wake to find that its job was given up, and its list with it.
async fn still_importing(tx: &mut Tx, list: ListId) -> anyhow::Result<()> {
    ensure!(tx.is_importing(list).await?, "the import stalled and was given up; start it again");
    Ok(())
}

/// A list's rejected rows, as CSV of line, cause and cell.
pub async fn rejected_rows(
    fanfare: &Fanfare,
    list: ListId,
) -> anyhow::Result<impl Stream<Item = anyhow::Result<Bytes>> + use<>> {
    retention::expect_list_rows(&fanfare.store, list).await?;
    let store = fanfare.store.clone();
    let pages = export::pages(
        |row: &Rejected| row.line,
        move |after| {
            let store = store.clone();
            async move { store.rejected_rows(list, after, ROWS_PER_PAGE).await }
        },
    );
    Ok(export::csv(&["line", "cause", "cell"], pages, |chunk, row| {
        chunk.text_row(&[&row.line.to_string(), &row.cause, &row.cell])
    }))
}

pub async fn needs_clean_up(fanfare: &Fanfare) -> anyhow::Result<bool> {
    Ok(!fanfare.store.unwanted_lists(fanfare.store.now() - KEPT_UNUSED).await?.is_empty())
}

/// Removes lists whose import ended unfinished, and those that no campaign has used within a day.
/// Returns how many. It is safe to interrupt, and to run in several processes at once.
pub async fn clean_up(fanfare: &Fanfare) -> anyhow::Result<usize> {
    let store = &fanfare.store;
    let stale = store.now() - KEPT_UNUSED;
    let (mut pace, mut removed) = (Pace::new(store), 0);
    for list in store.unwanted_lists(stale).await? {
        let mut tx = store.begin().await?;
        let mut remains = tx.discard_list(list, stale).await?;
        tx.commit().await?;
        removed += usize::from(remains);
        let mut shrunk = Shrunk::default();
        while remains {
            let mut tx = pace.begin().await?;
            remains = tx.shrink_list(list, &mut shrunk, pace.rows()).await?;
            pace.commit(tx).await?;
        }
    }
    Ok(removed)
}
