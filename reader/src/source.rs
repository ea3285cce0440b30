//! Where a file's bytes come from, and what kind of file they make.
//!
//! The content decides the kind, never the name. A source is read once, from front to back, so a pipe
//! serves as well as a file.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::Context;
use flate2::read::MultiGzDecoder;

use crate::{Unreadable, limits};

pub(crate) type Input = Box<dyn Read + Send>;

/// Files that get mistaken for lists, by their first bytes. Digits picked out of them would be nobody's.
const OTHER_FORMATS: [(&[u8], &str); 8] = [
    (b"%PDF-", "a PDF"),
    (b"\xd0\xcf\x11\xe0", "an old or password-protected Office file"),
    (b"{\\rtf", "a rich text document"),
    (b"<?xml", "an XML document"),
    (b"<!doctype", "a web page"),
    (b"<html", "a web page"),
    (b"\x89PNG", "a picture"),
    (b"\xff\xd8\xff", "a picture"),
];

/// A file to import.
pub struct Source {
    /// What people call it. It is only ever shown.
    pub name: String,
    input: Input,
    size: Option<u64>,
}

pub(crate) enum Content {
    Text(Input),
    Workbook(Input),
}

/// How many of a source's bytes have been read.
#[derive(Clone)]
pub(crate) struct Meter {
    read: Arc<AtomicU64>,
    pub size: Option<u64>,
}

impl Source {
    pub fn path(path: &Path) -> anyhow::Result<Self> {
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let opened = File::open(path).and_then(|file| Self::file(name, file));
        opened.with_context(|| format!("cannot open {}", path.display()))
    }

    /// Reads on from where the file stands, so rewind one that was just written.
    pub fn file(name: impl Into<String>, file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok(Self { size: metadata.is_file().then_some(metadata.len()), ..Self::reader(name, file) })
    }

    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), input: Box::new(reader), size: None }
    }

    /// The first `size` bytes of a reader.
    pub fn sized(name: impl Into<String>, reader: impl Read + Send + 'static, size: u64) -> Self {
        Self { size: Some(size), ..Self::reader(name, reader.take(size)) }
    }

    pub fn bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self::reader(name, Cursor::new(bytes.into()))
    }

    pub(crate) fn open(self) -> anyhow::Result<(Content, Meter)> {
        limits::FILE_BYTES.check(self.size.unwrap_or(0))?;
        let meter = Meter { read: Arc::default(), size: self.size };
        let (mut head, mut input) = peek(Box::new(Metered(self.input, meter.clone())), 16)?;
        if head.starts_with(b"\x1f\x8b") {
            (head, input) = peek(Box::new(MultiGzDecoder::new(input)), 16)?;
        }
        let begins = |magic: &[u8]| head.get(..magic.len()).is_some_and(|b| b.eq_ignore_ascii_case(magic));
        if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| begins(magic)) {
            return Err(Unreadable::Format(format).into());
        }
        Ok((if begins(b"PK\x03\x04") { Content::Workbook(input) } else { Content::Text(input) }, meter))
    }
}

/// The first bytes of an input, and the input with those bytes still to come.
pub(crate) fn peek(mut input: Input, length: u64) -> anyhow::Result<(Vec<u8>, Input)> {
    let mut head = Vec::new();
    input.by_ref().take(length).read_to_end(&mut head).map_err(read_error)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

/// Tells a broken archive, which is the file's fault, from a failure of the system.
pub(crate) fn read_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
            Unreadable::damaged(error).into()
        }
        _ => error.into(),
    }
}

impl Meter {
    pub fn read(&self) -> u64 {
        self.read.load(Relaxed)
    }
}

struct Metered(Input, Meter);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.read.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
