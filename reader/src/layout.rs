//! Finds, in a table's first rows, the column of numbers, the header and where the data starts.
//!
//! The cells choose the column. Headers only settle a close call, and one that they cannot settle is
//! refused.

use crate::{
    Options, Unreadable,
    heading::{Heading, Kind, key},
    msisdn::Likeness,
    table::{Row, Table, is_absent},
};

pub struct Layout {
    /// The column of numbers.
    pub column: usize,
    /// Empty if the file has none.
    pub header: Vec<String>,
    pub width: usize,
    /// The columns that are not to be read.
    pub ignored: Vec<usize>,
    first_line: u64,
}

impl Layout {
    pub fn of(table: &Table, options: &Options) -> Result<Self, Unreadable> {
        let mut layout = Self::find(table, options.column.as_deref())?;
        let ignored = options.ignore.iter().map(|name| layout.column_for("ignore", name));
        layout.ignored = ignored.collect::<Result<_, _>>()?;
        layout.expect_read(layout.column)?;
        Ok(layout)
    }

    pub(crate) fn find(table: &Table, wanted: Option<&str>) -> Result<Self, Unreadable> {
        let sample = Sample::of(table);
        let Some(name) = wanted else { return sample.choose() };
        let named =
            sample.rows.iter().enumerate().find_map(|(at, row)| Some((at, by_name(&row.cells, name)?)));
        match (by_position(name, sample.width), named) {
            (Some(column), _) => Ok(sample.layout(column, sample.header(column))),
            (None, Some((header, column))) => Ok(sample.layout(column, Some(header))),
            (None, None) => Err(Unreadable::UnknownColumn { option: "column", name: name.into() }),
        }
    }

    /// The column that an option names, by its header or its position.
    pub fn column_for(&self, option: &'static str, name: &str) -> Result<usize, Unreadable> {
        let found = by_position(name, self.width).or_else(|| by_name(&self.header, name));
        found.ok_or_else(|| Unreadable::UnknownColumn { option, name: name.into() })
    }

    /// Refuses a column that is needed and also to be ignored.
    pub fn expect_read(&self, column: usize) -> Result<usize, Unreadable> {
        if self.ignored.contains(&column) {
            Err(Unreadable::IgnoredColumn(self.label(column)))
        } else {
            Ok(column)
        }
    }

    /// Titles are not data, and nor is the header, which a console repeats on every page.
    pub fn is_data(&self, row: &Row) -> bool {
        row.line >= self.first_line && row.cells != self.header
    }

    pub fn header_of(&self, column: usize) -> Option<&str> {
        self.header.get(column).map(String::as_str).filter(|header| !header.is_empty())
    }

    /// How an option would name a column.
    pub fn label(&self, column: usize) -> String {
        let unique = |name: &&str| self.header.iter().filter(|other| key(other) == key(name)).count() == 1;
        self.header_of(column).filter(unique).map_or_else(|| (column + 1).to_string(), String::from)
    }
}

fn by_name(header: &[String], name: &str) -> Option<usize> {
    let wanted = key(name);
    let alike = || header.iter().position(|cell| !wanted.is_empty() && key(cell) == wanted);
    header.iter().position(|cell| cell == name).or_else(alike)
}

fn by_position(name: &str, width: usize) -> Option<usize> {
    name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < width)
}

struct Sample<'a> {
    rows: &'a [Row],
    width: usize,
    /// By column, then by row.
    likeness: Vec<Vec<Likeness>>,
}

impl<'a> Sample<'a> {
    fn of(table: &'a Table) -> Self {
        let rows = &table.sample;
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let judge =
            |column| rows.iter().map(|row| Likeness::of(row.cell(column), table.region.as_ref())).collect();
        Self { rows, width, likeness: (0..width).map(judge).collect() }
    }

    fn choose(&self) -> Result<Layout, Unreadable> {
        let columns = (0..self.width).map(|column| {
            let layout = self.layout(column, self.header(column));
            (Heading::of(layout.header_of(column).unwrap_or_default()), layout)
        });
        let mut rivals: Vec<_> = columns.filter(|(heading, _)| heading.kind != Kind::Fax).collect();

        // Weaker evidence counts where there is no better, as in a list from a range too new to be known.
        let count =
            |layout: &Layout, least| self.likeness[layout.column].iter().filter(|&&l| l >= least).count();
        let evidence = [Likeness::Mobile, Likeness::Usable, Likeness::Digits].into_iter().find_map(|least| {
            let most = rivals.iter().map(|(_, layout)| count(layout, least)).max()?;
            (most > 0).then_some((least, most))
        });
        let Some((least, most)) = evidence else {
            let named = rivals.into_iter().find(|(heading, _)| heading.plain);
            let unreadable =
                if self.rows.len() == 1 { Unreadable::OnlyHeader } else { Unreadable::NoNumberColumn };
            return named.map(|(_, layout)| layout).ok_or(unreadable);
        };
        // A column headed `mobile` whose numbers are unreadable must not lose to ids that pass for numbers.
        rivals.retain(|(heading, layout)| {
            count(layout, if heading.plain { Likeness::Digits } else { least }) * 2 >= most
        });

        let settled = rivals.iter().position(|(heading, layout)| {
            rivals.iter().all(|(other, rival)| rival.column == layout.column || heading.outranks(*other))
        });
        match settled {
            Some(at) => Ok(rivals.swap_remove(at).1),
            None => Err(Unreadable::SeveralColumns(
                rivals.iter().map(|(_, rival)| rival.label(rival.column)).collect(),
            )),
        }
    }

    fn first_number(&self, column: usize) -> Option<usize> {
        self.likeness[column].iter().position(|&likeness| likeness > Likeness::Unlike)
    }

    /// The row that looks most like a header, of those above the column's first number.
    fn header(&self, column: usize) -> Option<usize> {
        let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
        let first = self.first_number(column);
        let data_width = first.map_or(0, |first| filled(&self.rows[first]));
        let above = self.rows[..first.unwrap_or(self.rows.len())].iter().enumerate();
        let candidates = above.filter_map(|(at, row)| {
            let cell = row.cell(column);
            let heading = Heading::of(cell);
            let is_title = filled(row) * 2 <= data_width && !heading.plain;
            let is_data = is_absent(cell) || !cell.contains(|c: char| c.is_alphabetic() || !c.is_ascii());
            (!is_title && !is_data).then_some((heading.plain, filled(row), heading.kind != Kind::Other, at))
        });
        candidates.max().map(|(.., at)| at)
    }

    fn layout(&self, column: usize, header: Option<usize>) -> Layout {
        let first_line = match header {
            Some(header) => self.rows[header].line + 1,
            None => self.first_number(column).map_or(0, |first| self.rows[first].line),
        };
        let header = header.map(|header| self.rows[header].cells.clone()).unwrap_or_default();
        let data = self.rows.iter().filter(|row| row.line >= first_line);
        let width = data.map(|row| row.cells.len()).fold(header.len(), usize::max);
        Layout { column, header, width, ignored: Vec::new(), first_line }
    }
}
