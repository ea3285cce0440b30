//! Turns a file into recipients in number order, each with the first row that named it.

use fanfare_reader::{
    Layout, NumberRow, Numbers,
    sort::{Item, Sorted, Sorter},
};

use crate::{
    Msisdn,
    audience::survey::is_undecoded,
    model::{Column, Recipient, Rejected},
};

/// Enough of a rejected cell to find it again.
const CELL_CHARACTERS: usize = 200;

impl Item for Recipient {
    fn weight(&self) -> usize {
        self.cells.as_ref().map_or(0, String::capacity)
    }
}

impl Item for Rejected {
    fn weight(&self) -> usize {
        self.cause.len() + self.cell.len()
    }
}

/// A file that has been read to its end.
pub(super) struct Recipients {
    pub columns: Vec<Column>,
    /// Rows with a usable number, repeats included.
    pub usable: u64,
    pub rejected: u64,
    pub rejected_rows: Sorted<Rejected>,
    /// How many of the usable rows have been taken, and how many of those were repeats.
    pub taken: u64,
    pub duplicates: u64,
    sorted: Sorted<Recipient>,
    last: Option<Msisdn>,
}

impl Recipients {
    pub fn read(mut numbers: Numbers) -> anyhow::Result<Self> {
        let mut usable = Sorter::new();
        let mut rejected = Sorter::new();
        let column = numbers.layout.column;
        let ignored = numbers.layout.ignored.clone();
        let is_kept = |position: &usize| *position != column && !ignored.contains(position);
        let mut undecoded = vec![false; (0..numbers.layout.width).filter(is_kept).count()];
        for entry in numbers.by_ref() {
            let NumberRow { mut row, number } = entry?;
            match number {
                Ok(msisdn) => {
                    let mut positions = 0..;
                    row.cells.retain(|_| positions.next().as_ref().is_some_and(is_kept));
                    undecoded.resize(undecoded.len().max(row.cells.len()), false);
                    for (undecoded, cell) in undecoded.iter_mut().zip(&row.cells) {
                        *undecoded |= is_undecoded(cell);
                    }
                    let cells = (!row.cells.is_empty()).then(|| serde_json::to_string(&row.cells));
                    usable.push(Recipient { msisdn, line: row.line, cells: cells.transpose()? })?;
                }
                Err(fault) => {
                    let cell = row.cell(column).chars().take(CELL_CHARACTERS).collect();
                    rejected.push(Rejected { line: row.line.try_into()?, cause: fault.to_string(), cell })?;
                }
            }
        }
        Ok(Self {
            columns: other_columns(&numbers.layout, (0..).filter(is_kept), &undecoded),
            usable: usable.count(),
            rejected: rejected.count(),
            rejected_rows: rejected.sorted()?,
            taken: 0,
            duplicates: 0,
            sorted: usable.sorted()?,
            last: None,
        })
    }

    /// The recipients among the next `rows` rows, or nothing at the end.
    pub fn batch(&mut self, rows: usize) -> anyhow::Result<Option<Vec<Recipient>>> {
        let mut batch = self.sorted.batch(rows)?;
        let taken = batch.len() as u64;
        batch.retain(|recipient| self.last.replace(recipient.msisdn) != Some(recipient.msisdn));
        self.taken += taken;
        self.duplicates += taken - batch.len() as u64;
        Ok((taken > 0).then_some(batch))
    }
}

fn other_columns(layout: &Layout, positions: impl Iterator<Item = usize>, undecoded: &[bool]) -> Vec<Column> {
    let mut columns: Vec<Column> = Vec::new();
    for (position, &undecoded) in positions.zip(undecoded) {
        let header = layout.header_of(position).filter(|header| columns.iter().all(|c| c.name != *header));
        let name = header.map_or_else(|| format!("column_{}", position + 1), String::from);
        columns.push(Column { undecoded: undecoded || is_undecoded(&name), name });
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;
    use fanfare_reader::{Options, Source};

    #[test]
    fn a_number_keeps_the_other_cells_of_its_first_row() {
        let file = "name,mobile,name\nZoe,+33612345602,a\nBen,+33612345601,b,c\nAna,+33612345602,d\n";
        let numbers = Numbers::open(Source::bytes("list", file), &Options::default(), ());
        let mut recipients = Recipients::read(numbers.unwrap()).unwrap();

        let names: Vec<_> = recipients.columns.iter().map(|column| column.name.as_str()).collect();
        assert_eq!(names, ["name", "column_3", "column_4"]);
        let cells: Vec<_> =
            recipients.batch(9).unwrap().unwrap().into_iter().flat_map(|it| it.cells).collect();
        assert_eq!(cells, [r#"["Ben","b","c"]"#, r#"["Zoe","a"]"#]);
    }
}
