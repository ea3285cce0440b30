//! CSV that leaves Fanfare.
//!
//! No cell can run as a formula in a spreadsheet, and importing an export gives the same values back.
//! An export is a stream with a chunk for each page of rows, so memory does not grow with it.

use std::borrow::Cow;

use bytes::Bytes;
use futures::{Stream, StreamExt, future::ready, stream};

use crate::Msisdn;

/// Some rows of an export.
pub struct Chunk(csv::Writer<Vec<u8>>);

impl Chunk {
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
        let mut chunk = Self(csv::Writer::from_writer(Vec::new()));
        write(&mut chunk)?;
        Ok(chunk.0.into_inner()?.into())
    }
}

/// The header, and then a chunk for each page, in which `write` adds each item's row.
pub fn csv<T, P, W>(
    header: &[&str],
    pages: P,
    write: W,
) -> impl Stream<Item = anyhow::Result<Bytes>> + use<T, P, W>
where
    P: Stream<Item = anyhow::Result<Vec<T>>>,
    W: Fn(&mut Chunk, &T) -> csv::Result<()>,
{
    let rows = pages.map(move |page| {
        let page = page?;
        Chunk::of(|chunk| page.iter().try_for_each(|item| write(chunk, item)))
    });
    stream::once(ready(Chunk::of(|chunk| chunk.text_row(header)))).chain(rows)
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

/// A spreadsheet takes a cell that starts with an apostrophe as text.
fn guarded(cell: &str) -> Cow<'_, str> {
    if needs_guard(cell) { format!("'{cell}").into() } else { cell.into() }
}

/// The value that an exported cell stands for.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|value| needs_guard(value)).unwrap_or(cell)
}

/// A value that looks guarded already is guarded again, or importing it would drop its own apostrophe.
fn needs_guard(cell: &str) -> bool {
    cell.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_disarms_a_formula_and_comes_off_again() {
        for formula in ["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", " =1", "'=1"] {
            assert_eq!(guarded(formula), format!("'{formula}"));
            assert_eq!(unguarded(&guarded(formula)), formula);
        }
        for text in ["", "a=b", "'tis"] {
            assert_eq!((&*guarded(text), unguarded(text)), (text, text));
        }
    }
}
