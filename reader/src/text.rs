//! Rows from text: values with a separator, or the table that a SQL console prints.
//!
//! Bytes that do not decode become U+FFFD. A stray quote spoils its own line and no other.

use csv_core::ReadRecordResult;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{
    Unreadable,
    console::{self, Grid},
    limits,
    lines::Lines,
    msisdn::Likeness,
    source::{Input, Meter, peek},
    table::Row,
};

/// How much of the text decides its layout.
const SAMPLE_BYTES: u64 = 128 << 10;
const SAMPLE_LINES: usize = 100;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

pub(crate) struct Text {
    lines: Lines,
    layout: Layout,
}

enum Layout {
    Separated(Box<Separated>),
    Console(Grid),
}

impl Text {
    pub fn open(input: Input, encoding: Option<&str>, meter: Meter) -> anyhow::Result<Self> {
        let encoding = encoding.map_or(Ok(UTF_8), |name| {
            Encoding::for_label(name.as_bytes()).ok_or_else(|| Unreadable::UnknownEncoding(name.into()))
        })?;
        let utf8 = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(input);
        let (head, utf8) = peek(Box::new(utf8), SAMPLE_BYTES)?;
        if head.iter().filter(|&&byte| byte < b'\t').count() > 1 + head.len() / 100 {
            return Err(Unreadable::NotText.into());
        }

        let head = String::from_utf8_lossy(&head);
        let sample = head.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        let sample: Vec<_> = sample.filter(|line| !console::is_chatter(line)).take(SAMPLE_LINES).collect();
        let layout = match Grid::find(&sample) {
            Some(grid) => Layout::Console(grid),
            None => Layout::Separated(Box::new(Separated::sniff(&sample))),
        };
        Ok(Self { lines: Lines::new(utf8, meter), layout })
    }

    fn row(&mut self) -> anyhow::Result<Option<Row>> {
        let Some((line, text)) = self.lines.take()? else { return Ok(None) };
        let row = match &mut self.layout {
            _ if console::is_chatter(&text) || console::is_rule(&text) => Row::new(line, [""]),
            Layout::Console(grid) => Row::new(line, grid.split(&text)),
            Layout::Separated(separated) => separated.row(line, text, &mut self.lines)?,
        };
        Ok(Some(row))
    }
}

impl Iterator for Text {
    type Item = anyhow::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        self.row().transpose()
    }
}

/// CSV with any separator. The parser is fed line by line, so that an open quote can be taken back.
struct Separated {
    separator: char,
    parser: csv_core::Reader,
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Separated {
    fn sniff(sample: &[&str]) -> Self {
        let sniffed = csv_nose::Sniffer::new().sniff_bytes(outline(sample).as_bytes());
        let separator = sniffed.map_or(b',', |found| found.dialect.delimiter);
        let parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
        Self { separator: separator.into(), parser, cells: Vec::new(), ends: Vec::new() }
    }

    fn row(&mut self, line: u64, first: String, lines: &mut Lines) -> anyhow::Result<Row> {
        if !first.contains('"') {
            return Ok(Row::new(line, first.split(self.separator)));
        }
        let mut text = first.clone();
        let mut borrowed = 0;
        loop {
            if let Some(row) = self.parse(line, &text) {
                (0..borrowed).try_for_each(|_| lines.take().map(drop))?;
                return Ok(row);
            }
            // A quoted cell runs on, up to the first line that has a quote of its own.
            let closing = loop {
                let Some(next) = lines.peek(borrowed)? else { break None };
                borrowed += 1;
                text.extend(["\n", next]);
                if text.len() as u64 > limits::ROW_BYTES.0 {
                    break None;
                }
                if let Some((_, after)) = next.replace("\"\"", "").split_once('"') {
                    break Some(after.trim_start_matches(' ').chars().next());
                }
            };
            if closing.is_none_or(|next| next.is_some_and(|next| next != self.separator)) {
                return Ok(Row::new(line, first.split(self.separator).map(|cell| cell.trim_matches('"'))));
            }
        }
    }

    /// The row, unless the text ends inside quotes.
    fn parse(&mut self, line: u64, text: &str) -> Option<Row> {
        // People type a space after a comma, where the parser would not see the quote that follows.
        let spaced = format!("{} \"", self.separator);
        let tight = format!("{}\"", self.separator);
        let loose =
            text.match_indices(&spaced).any(|(at, _)| text[..at].matches('"').count().is_multiple_of(2));
        let text = if loose { text.replace(&spaced, &tight) + "\n" } else { [text, "\n"].concat() };

        self.cells.resize(text.len(), 0);
        self.ends.resize(text.len(), 0);
        self.parser.reset();
        let (result, _, _, count) = self.parser.read_record(text.as_bytes(), &mut self.cells, &mut self.ends);
        let cells = self.ends[..count].iter().scan(0, |start, &end| {
            Some(str::from_utf8(&self.cells[std::mem::replace(start, end)..end]).unwrap_or_default())
        });
        (result == ReadRecordResult::Record).then(|| Row::new(line, cells))
    }
}

/// The lines as the sniffer should see them. It cannot know that a list's separator is one that stands
/// beside a phone number, and would cut at the spaces inside one or the comma of `12,50`.
fn outline(sample: &[&str]) -> String {
    let is_number = |cell: &str| Likeness::of(cell, None) > Likeness::Unlike;
    let lines_with_number = |separator| {
        sample.iter().filter(|line| line.contains(separator) && line.split(separator).any(is_number)).count()
    };
    let counts = SEPARATORS.map(lines_with_number);
    let most = counts.into_iter().max().unwrap_or(0);
    let plausible: Vec<_> =
        SEPARATORS.into_iter().zip(counts).filter(|(_, n)| *n == most).map(|(s, _)| s).collect();
    let lines = sample.iter().filter(|line| line.contains(&plausible[..]));
    let blank_out = |c: char| !plausible.contains(&c) && c != '"';
    lines.map(|line| line.replace(blank_out, "x") + "\n").collect()
}
