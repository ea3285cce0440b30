//! The start of a file as an import would read it, so that a person can check it or settle a doubt.

use serde::Serialize;

use crate::{
    Msisdn, Options, Row, Source, Unreadable, Watcher, layout::Layout, numbers::Tally, table::Table,
};

const ROWS: usize = 20;

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Preview {
    /// A workbook's sheets, and the one that was read.
    pub sheets: Vec<String>,
    pub sheet: Option<String>,
    /// The position of the column of numbers, from 1.
    pub column: Option<usize>,
    pub header: Vec<String>,
    /// The first rows of data or, while no column is chosen, of the file.
    pub rows: Vec<PreviewRow>,
    /// Why an import would refuse the file, going by its first rows.
    #[schema(value_type = Option<Object>)]
    pub unreadable: Option<Unreadable>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct PreviewRow {
    #[serde(flatten)]
    pub row: Row,
    pub msisdn: Option<Msisdn>,
    /// Why the row would be rejected.
    pub cause: Option<String>,
}

/// Reads only the first rows, and blocks while it does. A file that is [`Unreadable`] still
/// has a preview, with as much in it as could be read.
pub fn preview(source: Source, options: &Options, watcher: impl Watcher) -> anyhow::Result<Preview> {
    Ok(open_with_preview(source, options, watcher)?.0)
}

/// The [`preview`] and, if the column of numbers was found, the file with all its rows still to be read.
pub fn open_with_preview(
    source: Source,
    options: &Options,
    watcher: impl Watcher,
) -> anyhow::Result<(Preview, Option<(Table, Layout)>)> {
    let table = match Table::open(source, options, watcher) {
        Ok(table) => table,
        Err(error) => {
            let unreadable = error.downcast()?;
            let sheets = match &unreadable {
                Unreadable::SeveralSheets(sheets) | Unreadable::UnknownSheet { sheets, .. } => sheets.clone(),
                _ => Vec::new(),
            };
            return Ok((Preview { sheets, unreadable: Some(unreadable), ..Preview::default() }, None));
        }
    };
    let layout = Layout::of(&table, options);
    // A person chooses between columns by their headers.
    let header = match &layout {
        Err(Unreadable::SeveralColumns(rivals)) => Layout::find(&table, Some(&rivals[0]))?.header,
        _ => Vec::new(),
    };
    let Table { sample, sheets, sheet, region, .. } = &table;
    let mut preview = Preview { sheets: sheets.clone(), sheet: sheet.clone(), header, ..Preview::default() };
    match &layout {
        Ok(layout) => {
            let mut tally = Tally::default();
            for row in sample.iter().filter(|row| layout.is_data(row)) {
                let number = Msisdn::parse(row.cell(layout.column), region.as_ref());
                tally.add(row.line, number);
                if preview.rows.len() < ROWS {
                    let cause = number.err().map(|fault| fault.to_string());
                    preview.rows.push(PreviewRow { row: row.clone(), msisdn: number.ok(), cause });
                }
            }
            preview.unreadable = tally.refusal();
            preview.column = Some(layout.column + 1);
            preview.header = layout.header.clone();
        }
        Err(unreadable) => {
            let first = sample.iter().take(ROWS).cloned();
            preview.rows = first.map(|row| PreviewRow { row, msisdn: None, cause: None }).collect();
            preview.unreadable = Some(unreadable.clone());
        }
    }
    Ok((preview, layout.ok().map(|layout| (table, layout))))
}
