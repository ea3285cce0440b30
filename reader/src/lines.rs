//! Text as lines of bounded length, numbered as an editor numbers them, whichever way they end.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader},
};

use crate::{
    limits,
    source::{Input, Meter, read_error},
};

pub(crate) struct Lines {
    input: BufReader<Input>,
    meter: Meter,
    /// Lines that have been looked at and not yet taken.
    ahead: VecDeque<String>,
    taken: u64,
    bytes: u64,
    after_cr: bool,
}

impl Lines {
    pub fn new(utf8: Input, meter: Meter) -> Self {
        let input = BufReader::with_capacity(64 << 10, utf8);
        Self { input, meter, ahead: VecDeque::new(), taken: 0, bytes: 0, after_cr: false }
    }

    /// The next line and its number.
    pub fn take(&mut self) -> anyhow::Result<Option<(u64, String)>> {
        let line = self.ahead.pop_front().map_or_else(|| self.read(), |line| Ok(Some(line)))?;
        self.taken += 1;
        Ok(line.map(|line| (self.taken, line)))
    }

    /// A coming line, which stays to be taken.
    pub fn peek(&mut self, index: usize) -> anyhow::Result<Option<&str>> {
        while self.ahead.len() <= index
            && let Some(line) = self.read()?
        {
            self.ahead.push_back(line);
        }
        Ok(self.ahead.get(index).map(String::as_str))
    }

    fn read(&mut self) -> anyhow::Result<Option<String>> {
        let number = self.taken + self.ahead.len() as u64 + 1;
        limits::LINES.check(number - 1)?;
        limits::FILE_BYTES.check(self.bytes)?;
        limits::check_packing(self.meter.read(), self.bytes)?;

        let mut line = Vec::new();
        loop {
            let buffer = self.input.fill_buf().map_err(read_error)?;
            if buffer.is_empty() && line.is_empty() {
                return Ok(None);
            }
            if std::mem::take(&mut self.after_cr) && buffer.starts_with(b"\n") {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            line.extend_from_slice(&buffer[..end.unwrap_or(buffer.len())]);
            limits::ROW_BYTES.check_line(line.len(), number)?;
            self.after_cr = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.input.consume(used);
            self.bytes += used as u64;
            if end.is_some() || used == 0 {
                return Ok(Some(String::from_utf8(line)?));
            }
        }
    }
}
