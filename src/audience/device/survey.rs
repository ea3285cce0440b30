//! A device file's [`Mapping`]. The preview and the import both make it here, so they agree.

use std::collections::BTreeMap;

use fanfare_reader::{Layout, Row, Table, Unreadable, date::Reading, is_absent};

use super::{
    ImportOptions,
    columns::{column_of, looks_like_a_token, unassigned},
    providers::Meaning,
};
use crate::{
    Fanfare,
    audience::survey::{Assignment, Survey},
    model::{ColumnRole, Doubt, MappedProvider, Mapping},
};

/// More names than this, or longer ones, come from a column that holds something else.
const MOST_NAMES: usize = 30;
const LONGEST_NAME: usize = 32;
/// How many of an unread column's cells show what it holds.
const CELLS_JUDGED: usize = 50;

pub struct DeviceSurvey<'a> {
    pub(in crate::audience) assigned: Vec<Assignment>,
    options: &'a ImportOptions,
    columns: Survey,
    unread: Vec<Doubt>,
    provider_column: Option<usize>,
    /// Rows by their provider's name in lower case.
    named: BTreeMap<String, u64>,
    unlisted: u64,
    nameless: u64,
}

impl<'a> DeviceSurvey<'a> {
    pub fn new(
        fanfare: &Fanfare,
        options: &'a ImportOptions,
        table: &Table,
        layout: &Layout,
    ) -> Result<Self, Unreadable> {
        let is_provider = |cell: &str| options.meaning_of(cell) != Meaning::Unknown;
        let assigned = options.columns.assign(table, layout, is_provider)?;

        // A table often has several dates, so another one is no news once one is read.
        let lacks_dates = column_of(ColumnRole::UpdatedAt, &assigned).is_none();
        let is_date = |cell: &str| lacks_dates && Reading::of(cell, &fanfare.config.time_zone).is_some();
        let is_platform = |cell: &str| is_provider(cell) || cell.eq_ignore_ascii_case("ios");
        let signs = [
            (ColumnRole::UpdatedAt, &is_date as &dyn Fn(&str) -> bool),
            (ColumnRole::Token, &looks_like_a_token),
            (ColumnRole::Provider, &is_platform),
        ];
        let unread = unassigned(layout, &assigned).into_iter().filter_map(|column| {
            let cells = table.sample.iter().filter(|row| layout.is_data(row)).map(|row| row.cell(column));
            let cells: Vec<_> = cells.filter(|cell| !is_absent(cell)).take(CELLS_JUDGED).collect();
            let (looks_like, _) = signs
                .iter()
                .find(|(_, fits)| cells.iter().filter(|cell| fits(cell)).count() * 2 > cells.len())?;
            Some(Doubt::UnreadColumn { column: layout.label(column), looks_like: *looks_like })
        });
        Ok(Self {
            options,
            columns: Survey::new(layout, &options.file, &assigned, None),
            unread: unread.collect(),
            provider_column: column_of(ColumnRole::Provider, &assigned),
            named: options.map.keys().map(|name| (name.trim().to_lowercase(), 0)).collect(),
            unlisted: 0,
            nameless: 0,
            assigned,
        })
    }

    pub fn add(&mut self, row: &Row) {
        self.columns.add(row);
        let Some(cell) = self.provider_column.map(|column| row.cell(column)) else { return };
        let name = cell.to_lowercase();
        if is_absent(cell) {
            self.nameless += 1;
        } else if let Some(rows) = self.named.get_mut(&name) {
            *rows += 1;
        } else if self.named.len() < MOST_NAMES && name.len() <= LONGEST_NAME
            || self.options.meaning_of(cell) != Meaning::Unknown
        {
            self.named.insert(name, 1);
        } else {
            self.unlisted += 1;
        }
    }

    pub fn finish(self, layout: &Layout, is_whole_file: bool) -> Mapping {
        let mut mapping = self.columns.finish(layout, is_whole_file);
        // A job keeps this for good, and what was taken for a header may be somebody's row.
        if mapping.columns.iter().any(|column| column.header.as_deref().is_some_and(looks_like_a_token)) {
            mapping.columns.iter_mut().for_each(|column| column.header = None);
        }
        mapping.doubts.extend(self.unread);
        for (name, rows) in self.named {
            let meaning = self.options.meaning_of(&name);
            if meaning == Meaning::Unknown {
                mapping.doubts.push(Doubt::UnknownProvider { name: name.clone(), rows });
            }
            let is_chosen = matches!(meaning, Meaning::Chosen(_));
            mapping.providers.push(MappedProvider { name, rows, read_as: meaning.provider(), is_chosen });
        }
        if self.unlisted > 0 {
            mapping.doubts.push(Doubt::ManyProviders { rows: self.unlisted });
        }
        if self.nameless > 0 && self.options.provider.is_none() {
            mapping.doubts.push(Doubt::NoProvider { rows: self.nameless });
        }
        mapping
    }
}
