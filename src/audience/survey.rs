//! Builds a file's [`Mapping`] as its rows go by.

use fanfare_reader::{Layout, Options, Row};

use crate::model::{Basis, ColumnRole, Doubt, MappedColumn, Mapping};

/// A column that has been given a role.
#[derive(Clone, Copy)]
pub(super) struct Assignment {
    /// From 0.
    pub column: usize,
    pub role: ColumnRole,
    pub basis: Basis,
}

pub(super) struct Survey {
    columns: Vec<MappedColumn>,
    /// The role of every column that has no other.
    rest: Option<ColumnRole>,
    rows: u64,
}

impl Survey {
    /// The layout gives the column of numbers, and `assigned` the others.
    pub fn new(
        layout: &Layout,
        options: &Options,
        assigned: &[Assignment],
        rest: Option<ColumnRole>,
    ) -> Self {
        let basis = if options.column.is_some() { Basis::Choice } else { Basis::Content };
        let numbers = Assignment { column: layout.column, role: ColumnRole::Msisdn, basis };
        let mut survey = Self { columns: Vec::new(), rest, rows: 0 };
        survey.widen(layout.width.max(layout.column + 1));
        for (at, column) in survey.columns.iter_mut().enumerate() {
            column.header = layout.header_of(at).map(String::from);
            column.undecoded = column.header.as_deref().is_some_and(is_undecoded);
            let own: Vec<_> = [&numbers].into_iter().chain(assigned).filter(|it| it.column == at).collect();
            if !own.is_empty() || layout.ignored.contains(&at) {
                column.read_as = own.iter().map(|it| it.role).collect();
                column.decided_by = Some(own.first().map_or(Basis::Choice, |it| it.basis));
            }
        }
        survey
    }

    pub fn add(&mut self, row: &Row) {
        self.rows += 1;
        self.widen(row.cells.len());
        for (column, cell) in self.columns.iter_mut().zip(&row.cells) {
            column.undecoded |= is_undecoded(cell);
        }
    }

    pub fn finish(self, layout: &Layout, is_whole_file: bool) -> Mapping {
        let spoilt = self.columns.iter().filter(|column| column.undecoded && !column.read_as.is_empty());
        let doubts = spoilt.map(|it| Doubt::Undecoded { column: layout.label(it.position - 1) }).collect();
        Mapping { rows: self.rows, is_whole_file, columns: self.columns, providers: Vec::new(), doubts }
    }

    fn widen(&mut self, width: usize) {
        for position in self.columns.len() + 1..=width {
            let read_as = Vec::from_iter(self.rest);
            self.columns.push(MappedColumn {
                position,
                header: None,
                read_as,
                decided_by: None,
                undecoded: false,
            });
        }
    }
}

pub(super) fn is_undecoded(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER)
}
