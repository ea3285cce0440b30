//! CSV that leaves Fanfare.
//!
//! No cell can run as a formula in a spreadsheet, and importing an export gives the same values back.
//! An export is a stream of pages of rows, so memory does not grow with it.

use bytes::Bytes;
use fanfare_reader::guarded;
use futures::{
    Stream, StreamExt, TryStreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use serde_json::Value;

use crate::{
    Msisdn,
    jobs::{Progress, Worker},
};

/// A file that is ready to be read. Whichever interface asks, it is read as a job, so that it can be watched
/// and cancelled.
pub struct Export {
    /// The kind of its job.
    kind: &'static str,
    input: Value,
    /// What to call the file, without its extension. It is ours, and never a user's text.
    pub name: String,
    pages: BoxStream<'static, anyhow::Result<Bytes>>,
}

impl Export {
    /// The header, and then a row for each item of each page, which `write` adds.
    pub fn csv<T>(
        kind: &'static str,
        name: &str,
        header: &[&str],
        pages: impl Stream<Item = anyhow::Result<Vec<T>>> + Send + 'static,
        write: impl Fn(&mut CsvPage, &T) -> csv::Result<()> + Send + 'static,
    ) -> Self {
        let header = stream::once(ready(CsvPage::of(|page| page.text_row(header))));
        let rows = pages.map(move |items| {
            let items = items?;
            CsvPage::of(|page| items.iter().try_for_each(|item| write(page, item)))
        });
        Self { kind, input: Value::Null, name: name.into(), pages: header.chain(rows).boxed() }
    }

    /// Names what is exported, as its job's input.
    pub fn of(self, input: Value) -> Self {
        Self { input, ..self }
    }

    /// Goes no faster than `write` takes the pages.
    pub async fn run<F: Future<Output = anyhow::Result<()>>>(
        mut self,
        worker: &Worker,
        actor: &str,
        progress: Progress,
        mut write: impl FnMut(Bytes) -> F,
    ) -> anyhow::Result<()> {
        let copy = async |progress: &Progress| {
            let mut lines = 0;
            while let Some(page) = self.pages.try_next().await? {
                lines += memchr::memchr_iter(b'\n', &page).count() as u64;
                progress.until_cancelled(write(page)).await??;
                progress.report("exporting", lines, None)?;
            }
            Ok(())
        };
        worker.run_here_with(self.kind, &self.input, actor, progress, copy).await
    }
}

/// Some rows of an export.
pub struct CsvPage(csv::Writer<Vec<u8>>);

impl CsvPage {
    /// Adds a row that starts with a number. That stays plain E.164, which holds nothing to run.
    pub fn row(&mut self, msisdn: Msisdn, cells: &[&str]) -> csv::Result<()> {
        self.0.write_field(msisdn.to_string())?;
        self.text_row(cells)
    }

    pub fn text_row(&mut self, cells: &[&str]) -> csv::Result<()> {
        cells.iter().try_for_each(|cell| self.0.write_field(&*guarded(cell)))?;
        self.0.write_record(None::<&str>)
    }

    fn of(write: impl FnOnce(&mut Self) -> csv::Result<()>) -> anyhow::Result<Bytes> {
        let mut page = Self(csv::Writer::from_writer(Vec::new()));
        write(&mut page)?;
        Ok(page.0.into_inner()?.into())
    }
}

/// Walks a table by key: `fetch` gets the `key` of the last item so far, until it finds no more.
pub fn pages<T, K, E, F>(
    key: fn(&T) -> K,
    fetch: impl Fn(Option<K>) -> F,
) -> impl Stream<Item = anyhow::Result<Vec<T>>>
where
    F: Future<Output = Result<Vec<T>, E>>,
    anyhow::Error: From<E>,
{
    stream::try_unfold(None, move |after| {
        let page = fetch(after);
        async move {
            let page = page.await?;
            Ok(page.last().map(key).map(|last| (page, Some(last))))
        }
    })
}
