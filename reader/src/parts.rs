//! Measures a workbook's parts, in little memory, before the library that reads them is let near.
//!
//! That library holds all shared strings and styles, and each cell whole, and has no limits of its own.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader, Read},
};

use zip::ZipArchive;

use crate::{Unreadable, Watcher, limits};

/// The rows that are in the sample or on their way to it, and the buffers of an import.
const BASE_MEMORY: u64 = 32 << 20;
/// A string's place in a vector that grows by doubling.
const STRING_MEMORY: u64 = 40;
/// Enough for a style, which is the largest thing that one element becomes.
const ELEMENT_MEMORY: u64 = 512;
const TAGS_PER_REPORT: u64 = 1 << 16;

type Archive<'a> = ZipArchive<BufReader<&'a File>>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Streamed, a cell at a time.
    Sheet,
    /// Held as text.
    Strings,
    /// Held as structures: styles, the list of sheets and the like.
    Structure,
}

/// What the library would hold of the parts that have been scanned.
#[derive(Default)]
struct Held {
    bytes: u64,
    strings: u64,
    elements: u64,
    /// Every style gets its own copy of a font's name and of a number format.
    longest_copied: u64,
}

impl Held {
    fn memory(&self) -> u64 {
        let elements = self.elements * (ELEMENT_MEMORY + 2 * self.longest_copied);
        BASE_MEMORY + self.bytes + self.strings * STRING_MEMORY + elements
    }

    fn add(&mut self, kind: Kind, name: &[u8], tag: &[u8]) -> Result<(), Unreadable> {
        match kind {
            Kind::Sheet => return Ok(()),
            Kind::Strings => self.strings += u64::from(name == b"si"),
            Kind::Structure => {
                self.elements += 1;
                if matches!(name, b"name" | b"rFont" | b"numFmt") {
                    self.longest_copied = self.longest_copied.max(tag.len() as u64);
                }
            }
        }
        limits::WORKBOOK_MEMORY.check(self.memory())
    }
}

/// Refuses an archive that is no workbook, or that is past a limit. Returns about how many bytes of
/// memory it takes to read.
pub(crate) fn measure(file: &File, packed: u64, watcher: &dyn Watcher) -> anyhow::Result<u64> {
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(Unreadable::damaged)?;
    let names = check_index(&mut archive, packed)?;
    let sheets = sheet_files(&mut archive, &names)?;
    let mut held = Held::default();
    for (index, name) in names.iter().enumerate() {
        let kind = if name.ends_with("sharedstrings.xml") {
            Kind::Strings
        } else if ["styles.xml", "theme1.xml", "workbook.xml", "workbook.xml.rels", "_rels/.rels"]
            .iter()
            .any(|end| name.ends_with(end))
        {
            Kind::Structure
        } else if sheets.contains(file_name(name)) {
            Kind::Sheet
        } else {
            continue;
        };
        let part = archive.by_index(index).map_err(Unreadable::damaged)?;
        let size = part.size();
        if kind != Kind::Sheet {
            held.bytes += size;
            limits::WORKBOOK_TEXT_BYTES.check(held.bytes)?;
        }
        scan(part, size, kind, &mut held, watcher)?;
    }
    limits::WORKBOOK_MEMORY.check(held.memory())?;
    Ok(held.memory())
}

/// Checks the sizes that the archive declares, and returns the names of its parts in lower case.
fn check_index(archive: &mut Archive, packed: u64) -> Result<Vec<String>, Unreadable> {
    let mut names = Vec::new();
    let mut unpacked = 0_u64;
    for index in 0..archive.len() {
        let part = archive.by_index_raw(index).map_err(Unreadable::damaged)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        unpacked = unpacked.saturating_add(part.size());
        if !name.contains("worksheets") {
            limits::WORKBOOK_TEXT_BYTES.check(part.size())?;
        }
        names.push(name);
    }
    if !names.iter().any(|name| name.ends_with("workbook.xml")) {
        return Err(Unreadable::Format("a zip archive or another kind of document"));
    }
    limits::WORKBOOK_BYTES.check(unpacked)?;
    limits::check_packing(packed, unpacked)?;
    Ok(names)
}

/// The file names of the parts that a relationship calls worksheets. A sheet can have any name.
fn sheet_files(archive: &mut Archive, names: &[String]) -> Result<HashSet<String>, Unreadable> {
    let files: HashSet<_> = names.iter().map(|name| file_name(name)).collect();
    let mut sheets = HashSet::new();
    for (index, _) in names.iter().enumerate().filter(|(_, name)| name.ends_with(".rels")) {
        let part = archive.by_index(index).map_err(Unreadable::damaged)?;
        let size = part.size();
        let mut tags = Tags::new(part, size);
        while tags.advance()? {
            let tag = String::from_utf8_lossy(&tags.tag).to_lowercase();
            let values = || tag.split(['"', '\'']).map(file_name);
            if values().any(|value| value == "worksheet") {
                sheets.extend(values().filter(|value| files.contains(value)).map(String::from));
            }
            tags.release();
        }
    }
    Ok(sheets)
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn scan(
    part: impl Read,
    size: u64,
    kind: Kind,
    held: &mut Held,
    watcher: &dyn Watcher,
) -> anyhow::Result<()> {
    let mut tags = Tags::new(part, size);
    // The names of the open elements, end to end, and where each starts.
    let mut open = Vec::new();
    let mut starts = Vec::new();
    let mut cell_depth = None;
    let mut seen = 0_u64;
    while tags.advance()? {
        match tags.tag.as_slice() {
            [b'!' | b'?', ..] => {}
            [b'/', tag @ ..] => {
                let start = starts.pop().filter(|&start| open[start..] == *name_of(tag));
                open.truncate(start.ok_or_else(|| Unreadable::damaged("its XML tags do not match"))?);
                cell_depth.take_if(|depth| *depth == starts.len());
            }
            tag => {
                let name = name_of(tag);
                let local_name = name.rsplit(|&byte| byte == b':').next().unwrap_or(name);
                held.add(kind, local_name, tag)?;
                if !tag.ends_with(b"/>") {
                    if matches!(local_name, b"c" | b"si" | b"definedName") {
                        cell_depth.get_or_insert(starts.len());
                    }
                    starts.push(open.len());
                    open.extend_from_slice(name);
                    limits::NESTING.check(starts.len() as u64)?;
                    limits::CELL_BYTES.check(open.len() as u64)?;
                }
            }
        }
        if cell_depth.is_none() {
            tags.release();
        }
        seen += 1;
        if seen.is_multiple_of(TAGS_PER_REPORT) {
            watcher.report("checking the workbook", tags.read, Some(size))?;
        }
    }
    Ok(())
}

fn name_of(tag: &[u8]) -> &[u8] {
    let inside = tag.strip_suffix(b"/>").or(tag.strip_suffix(b">")).unwrap_or(tag);
    inside.split(u8::is_ascii_whitespace).next().unwrap_or(inside)
}

/// The tags of an XML document. It refuses to go on for more than a cell's length without a `release`.
struct Tags<R> {
    input: BufReader<R>,
    /// The latest, without its `<`.
    tag: Vec<u8>,
    size: u64,
    read: u64,
    released: u64,
}

impl<R: Read> Tags<R> {
    fn new(part: R, size: u64) -> Self {
        Self { input: BufReader::new(part), tag: Vec::new(), size, read: 0, released: 0 }
    }

    fn release(&mut self) {
        self.released = self.read;
    }

    /// Moves to the next tag, if there is one.
    fn advance(&mut self) -> Result<bool, Unreadable> {
        self.tag.clear();
        if !self.read_through(b'<')? {
            return Ok(false);
        }
        self.tag.clear();
        let mut quote = None;
        loop {
            let from = self.tag.len();
            if !self.read_through(b'>')? {
                return Ok(false);
            }
            let is_whole = match self.tag.as_slice() {
                [b'!', b'-', b'-', rest @ ..] => rest.ends_with(b"-->"),
                [b'!', b'[', rest @ ..] => rest.ends_with(b"]]>"),
                [b'!', ..] => return Err(Unreadable::damaged("its XML has a document type")),
                tag @ [b'?', ..] => tag.ends_with(b"?>"),
                tag => {
                    for &byte in &tag[from..] {
                        match quote {
                            None if byte == b'"' || byte == b'\'' => quote = Some(byte),
                            Some(opening) if byte == opening => quote = None,
                            _ => {}
                        }
                    }
                    quote.is_none()
                }
            };
            if is_whole {
                return Ok(true);
            }
        }
    }

    /// Adds the bytes up to and including `end`, and says whether it came.
    fn read_through(&mut self, end: u8) -> Result<bool, Unreadable> {
        let mut input = self.input.by_ref().take(limits::CELL_BYTES.0 + 1);
        let count = input.read_until(end, &mut self.tag).map_err(Unreadable::damaged)?;
        self.read += count as u64;
        limits::CELL_BYTES.check(self.read - self.released)?;
        if self.read > self.size {
            return Err(Unreadable::damaged("a part is larger than the archive says"));
        }
        Ok(count > 0 && self.tag.last() == Some(&end))
    }
}
