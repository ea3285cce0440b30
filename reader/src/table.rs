//! Any file as rows of text.
//!
//! A table keeps its first rows as a sample, by which the columns are chosen, and streams the rest.
//! Reading blocks, so it belongs on a thread of its own.

use serde::Serialize;

use crate::{
    Options, Source, Unreadable,
    formula::unguarded,
    limits,
    msisdn::{Likeness, Region, is_invisible},
    source::{Content, Meter},
    text::Text,
    workbook::Workbook,
};

const SAMPLE_ROWS: usize = 1000;
const SAMPLE_CELLS: usize = 50_000;
const SAMPLE_BYTES: usize = 8 << 20;
const ROWS_PER_REPORT: u64 = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Row {
    /// Where the row starts, as an editor or a spreadsheet counts.
    pub line: u64,
    /// Trimmed, and without the empty cells at the end.
    pub cells: Vec<String>,
}

impl Row {
    pub(crate) fn new(line: u64, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let is_padding = |c: char| c.is_whitespace() || c.is_control() || is_invisible(c);
        // PostgreSQL cannot store a NUL.
        let tidy = |cell: &str| unguarded(cell.trim_matches(is_padding)).replace('\0', "\u{fffd}");
        let mut cells: Vec<_> = cells.into_iter().map(|cell| tidy(cell.as_ref())).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Self { line, cells }
    }

    /// About how many bytes it holds on the heap.
    pub fn weight(&self) -> usize {
        self.cells.capacity() * size_of::<String>() + self.cells.iter().map(String::len).sum::<usize>()
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// Whether a cell is one of the ways in which people and databases say that they have no value.
pub fn is_absent(cell: &str) -> bool {
    ["", "null", "(null)", "<null>", "[null]", "\\n", "nan", "none", "n/a", "#n/a", "-"]
        .iter()
        .any(|absent| cell.eq_ignore_ascii_case(absent))
}

/// Hears how far reading has come, and can stop it with an error.
pub trait Watcher: Send + 'static {
    fn report(&self, step: &str, done: u64, total: Option<u64>) -> anyhow::Result<()>;
}

/// Nobody is watching.
impl Watcher for () {
    fn report(&self, _: &str, _: u64, _: Option<u64>) -> anyhow::Result<()> {
        Ok(())
    }
}

pub struct Table {
    /// The first rows that are not blank.
    pub sample: Vec<Row>,
    pub sheets: Vec<String>,
    pub sheet: Option<String>,
    pub region: Option<Region>,
    rest: Rows,
}

impl Table {
    pub fn open(source: Source, options: &Options, watcher: impl Watcher) -> anyhow::Result<Self> {
        let region = options.region.as_deref().map(str::parse).transpose()?;
        let (content, meter) = source.open()?;
        let watcher = Box::new(watcher);
        let (mut rest, sheets, sheet) = match content {
            Content::Text(input) => {
                let text = Text::open(input, options.encoding.as_deref(), meter.clone())?;
                (Rows { rows: Box::new(text), meter: Some(meter), watcher, seen: 0 }, Vec::new(), None)
            }
            Content::Workbook(input) => {
                let mut workbook = Workbook::open(input, &meter, &*watcher)?;
                let likeness = |cell: &str| Likeness::of(cell, region.as_ref());
                let sheet = workbook.choose(options.sheet.as_deref(), likeness)?;
                let sheets = workbook.sheets.clone();
                let rows = Box::new(workbook.rows(sheet.clone()));
                (Rows { rows, meter: None, watcher, seen: 0 }, sheets, Some(sheet))
            }
        };

        let mut sample = Vec::new();
        let mut cells = 0;
        let mut bytes = 0;
        while sample.len() < SAMPLE_ROWS
            && cells < SAMPLE_CELLS
            && bytes < SAMPLE_BYTES
            && let Some(row) = rest.next().transpose()?
        {
            cells += row.cells.len();
            bytes += row.weight();
            sample.push(row);
        }
        if sample.is_empty() {
            return Err(Unreadable::Empty.into());
        }
        Ok(Self { sample, sheets, sheet, region, rest })
    }

    /// Every row that is not blank, from the first.
    pub fn rows(self) -> impl Iterator<Item = anyhow::Result<Row>> + Send {
        self.sample.into_iter().map(Ok).chain(self.rest)
    }
}

/// Drops blank rows, reports progress, and stops at a cancellation.
struct Rows {
    rows: Box<dyn Iterator<Item = anyhow::Result<Row>> + Send>,
    /// A workbook has none, as all its bytes are read before its first row.
    meter: Option<Meter>,
    watcher: Box<dyn Watcher>,
    seen: u64,
}

impl Rows {
    fn admit(&mut self, row: Row) -> anyhow::Result<Row> {
        limits::COLUMNS.check_line(row.cells.len(), row.line)?;
        if self.seen.is_multiple_of(ROWS_PER_REPORT) {
            match &self.meter {
                Some(meter) => self.watcher.report("reading bytes", meter.read(), meter.size)?,
                None => self.watcher.report("reading rows", self.seen, None)?,
            }
        }
        self.seen += 1;
        Ok(row)
    }
}

impl Iterator for Rows {
    type Item = anyhow::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.rows.next()?.and_then(|row| self.admit(row)) {
                Ok(row) if row.cells.is_empty() => {}
                row => return Some(row),
            }
        }
    }
}
