//! Rows from one sheet of an xlsx workbook.
//!
//! Rows are streamed. A numeric cell gives all its digits, however the sheet displays it.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    sync::mpsc,
    thread,
};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use crate::{
    Unreadable, Watcher,
    budget::{self, Share},
    limits,
    msisdn::Likeness,
    parts,
    source::{Input, Meter, read_error},
    table::Row,
};

/// How many rows of each sheet are searched for numbers.
const SAMPLE_ROWS: usize = 200;
const ROWS_PER_BATCH: usize = 512;
const BYTES_PER_BATCH: usize = 1 << 20;

pub(crate) struct Workbook {
    xlsx: Xlsx<BufReader<File>>,
    /// The sheets that a person would see.
    pub sheets: Vec<String>,
    /// Last, so that it goes back only when the memory is free.
    _share: Share,
}

impl Workbook {
    pub fn open(input: Input, meter: &Meter, watcher: &dyn Watcher) -> anyhow::Result<Self> {
        // An archive's index is at its end, which a pipe cannot seek to.
        let mut file = tempfile::tempfile()?;
        let size = io::copy(&mut input.take(limits::WORKBOOK_BYTES.0 + 1), &mut file).map_err(read_error)?;
        limits::WORKBOOK_BYTES.check(size)?;
        let memory = parts::measure(&file, meter.read(), watcher)?;
        let share = budget::WORKBOOKS.take(memory, watcher)?;
        file.rewind()?;

        let xlsx = Xlsx::new(BufReader::new(file)).map_err(Unreadable::damaged)?;
        let shown = xlsx
            .sheets_metadata()
            .iter()
            .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
        Ok(Self { sheets: shown.map(|sheet| sheet.name.clone()).collect(), xlsx, _share: share })
    }

    /// The sheet of that name or position, or else the only one that holds numbers.
    pub fn choose(
        &mut self,
        wanted: Option<&str>,
        likeness: impl Fn(&str) -> Likeness,
    ) -> Result<String, Unreadable> {
        let sheets = self.sheets.clone();
        if let Some(name) = wanted {
            let named = sheets.iter().find(|sheet| sheet.trim().to_lowercase() == name.trim().to_lowercase());
            let found = named.or_else(|| sheets.get(name.parse::<usize>().ok()?.checked_sub(1)?)).cloned();
            return found.ok_or(Unreadable::UnknownSheet { name: name.into(), sheets });
        }
        let mut scored = Vec::new();
        for sheet in sheets {
            let mut best = None;
            let mut seen = 0;
            self.read(&sheet, |row| {
                best = best.max(row.cells.iter().map(|cell| likeness(cell)).max());
                seen += 1;
                seen < SAMPLE_ROWS
            })?;
            scored.extend(best.map(|best| (best, sheet)));
        }
        let top = scored.iter().map(|(score, _)| *score).max().ok_or(Unreadable::Empty)?;
        let mut best: Vec<_> = scored.into_iter().filter(|(score, _)| *score == top).map(|s| s.1).collect();
        if best.len() > 1 && top > Likeness::Unlike {
            return Err(Unreadable::SeveralSheets(best));
        }
        Ok(best.swap_remove(0))
    }

    /// The cell reader borrows the workbook, so both live on a thread, which ends when nobody listens.
    pub fn rows(mut self, sheet: String) -> impl Iterator<Item = anyhow::Result<Row>> + Send {
        let (sender, batches) = mpsc::sync_channel(2);
        let reading = thread::spawn(move || {
            let mut batch = Vec::new();
            let mut bytes = 0;
            self.read(&sheet, |row| {
                bytes += row.weight();
                batch.push(row);
                if batch.len() < ROWS_PER_BATCH && bytes < BYTES_PER_BATCH {
                    return true;
                }
                bytes = 0;
                sender.send(std::mem::take(&mut batch)).is_ok()
            })?;
            Ok(batch)
        });
        let ending = std::iter::once_with(|| match reading.join() {
            Ok(Ok(last_batch)) => last_batch.into_iter().map(Ok).collect(),
            Ok(Err::<_, Unreadable>(unreadable)) => vec![Err(unreadable.into())],
            Err(_) => vec![Err(Unreadable::damaged("the sheet cannot be read").into())],
        });
        batches.into_iter().flatten().map(Ok).chain(ending.flatten())
    }

    /// Passes each row to `more`, until that says no.
    fn read(&mut self, sheet: &str, mut more: impl FnMut(Row) -> bool) -> Result<(), Unreadable> {
        let mut reader = self.xlsx.worksheet_cells_reader(sheet).map_err(Unreadable::damaged)?;
        let mut line = 0;
        let mut cells = Vec::new();
        while let Some(cell) = reader.next_cell().map_err(Unreadable::damaged)? {
            let Some(text) = text_of(cell.get_value()) else { continue };
            let (row, column) = cell.get_position();
            let row = u64::from(row) + 1;
            let column = column as usize;
            if row != line && !cells.is_empty() && !more(Row::new(line, cells.drain(..))) {
                return Ok(());
            }
            line = row;
            limits::COLUMNS.check_line(column + 1, line)?;
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column] = text;
            limits::ROW_BYTES.check_line(cells.iter().map(String::len).sum(), line)?;
        }
        if !cells.is_empty() {
            more(Row::new(line, cells));
        }
        Ok(())
    }
}

fn text_of(value: &DataRef) -> Option<String> {
    Some(match value {
        DataRef::Empty => return None,
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::Int(number) => number.to_string(),
        // A spreadsheet shows 15 digits, and so hides the noise in 0.30000000000000004.
        DataRef::Float(number) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string()
        }
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string().to_uppercase(),
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
    })
}
