//! A file as a stream of numbers, each with its row. Every kind of import starts here.

use crate::{
    Msisdn, Options, Source, Unreadable, Watcher,
    layout::Layout,
    msisdn::{Fault, Region},
    table::{Row, Table},
};

/// One row of data, and what its number came to.
pub struct NumberRow {
    pub row: Row,
    pub number: Result<Msisdn, Fault>,
}

/// The rows of data, in the file's order. Iterating blocks.
///
/// Some faults of a file show only at its end, where they come as an [`Unreadable`] item. So act on
/// nothing until the stream has ended.
pub struct Numbers {
    pub layout: Layout,
    rows: Box<dyn Iterator<Item = anyhow::Result<Row>> + Send>,
    region: Option<Region>,
    /// Taken at the end of the file.
    tally: Option<Tally>,
}

impl Numbers {
    pub fn open(source: Source, options: &Options, watcher: impl Watcher) -> anyhow::Result<Self> {
        let table = Table::open(source, options, watcher)?;
        let layout = Layout::of(&table, options)?;
        Ok(Self::new(table, layout))
    }

    pub fn new(table: Table, layout: Layout) -> Self {
        Self {
            layout,
            region: table.region.clone(),
            rows: Box::new(table.rows()),
            tally: Some(Tally::default()),
        }
    }
}

impl Iterator for Numbers {
    type Item = anyhow::Result<NumberRow>;

    fn next(&mut self) -> Option<Self::Item> {
        let tally = self.tally.as_mut()?;
        match self.rows.find(|row| row.as_ref().map_or(true, |row| self.layout.is_data(row))) {
            Some(row) => Some(row.map(|row| {
                let number = Msisdn::parse(row.cell(self.layout.column), self.region.as_ref());
                tally.add(row.line, number);
                NumberRow { row, number }
            })),
            None => self.tally.take()?.refusal().map(|unreadable| Err(unreadable.into())),
        }
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    usable: u64,
    without_region: u64,
    first_fault: Option<(u64, Fault)>,
}

impl Tally {
    pub fn add(&mut self, line: u64, number: Result<Msisdn, Fault>) {
        match number {
            Ok(_) => self.usable += 1,
            Err(fault) => {
                self.without_region += u64::from(fault == Fault::NoRegion);
                self.first_fault.get_or_insert((line, fault));
            }
        }
    }

    pub fn refusal(self) -> Option<Unreadable> {
        match self.first_fault {
            // Among national numbers, the few that pass for another country's do so by chance.
            _ if self.without_region > self.usable => Some(Unreadable::NoRegion),
            _ if self.usable > 0 => None,
            Some((line, fault)) => Some(Unreadable::NoUsableNumber { line, cause: fault.to_string() }),
            None => Some(Unreadable::OnlyHeader),
        }
    }
}
