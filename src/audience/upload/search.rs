//! Whether an upload may hold a number, in any column, sheet or spelling. What cannot be read may.

use std::io::{self, BufRead, BufReader, Read};

use fanfare_reader::msisdn::digits_in;
use fanfare_reader::{Options, Source, Table, Unreadable};
use flate2::read::MultiGzDecoder;

use super::reader;
use crate::{
    Fanfare, Store,
    model::{Upload, UploadId},
};

const LONGEST_TEXT: u64 = 1 << 20;

struct Search {
    store: Store,
    upload: Upload,
    digits: String,
}

/// Looks for these digits of a number. One that is still arriving may hold anything, and one that is gone nothing.
pub async fn may_hold(fanfare: &Fanfare, id: UploadId, digits: &str) -> anyhow::Result<bool> {
    if let Some(upload) = fanfare.store.upload(id).await? {
        let search = Search { store: fanfare.store.clone(), upload, digits: digits.into() };
        if let Ok(is_found) = tokio::task::spawn_blocking(move || search.run()).await? {
            return Ok(is_found);
        }
    }
    Ok(fanfare.store.upload_ids().await?.contains(&id))
}

impl Search {
    fn run(&self) -> anyhow::Result<bool> {
        if self.is_in(&self.upload.name) {
            return Ok(true);
        }
        if self.unpacked()?.fill_buf()?.starts_with(b"PK\x03\x04") {
            // The sheets come first, since opening them refuses an archive that unpacks to too much.
            return Ok(self.is_in_sheets()? || self.is_in_archive()?);
        }
        self.any_cell(&Options::default(), |cell| self.is_in(cell))
    }

    /// A letter ends a number, or the digits that are strewn through a long token would match by chance.
    fn is_in(&self, text: &str) -> bool {
        let mut runs = text.split(char::is_alphabetic).filter(|run| run.len() >= self.digits.len());
        runs.any(|run| digits_in(run).contains(&self.digits))
    }

    fn any_cell(&self, options: &Options, mut is_wanted: impl FnMut(&str) -> bool) -> anyhow::Result<bool> {
        let source = Source::sized("", reader::bytes(&self.store, &self.upload), self.upload.size as u64);
        let table = match Table::open(source, options, ()) {
            Err(error) if error.downcast_ref() == Some(&Unreadable::Empty) => return Ok(false),
            opened => opened?,
        };
        for row in table.rows() {
            if row?.cells.iter().any(|cell| is_wanted(cell)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_in_sheets(&self) -> anyhow::Result<bool> {
        let mut position = 0;
        loop {
            position += 1;
            let options = Options { sheet: Some(position.to_string()), ..Options::default() };
            match self.any_cell(&options, |cell| self.is_in(cell)) {
                Ok(false) => {}
                Err(error) if matches!(error.downcast_ref(), Some(Unreadable::UnknownSheet { .. })) => {
                    return Ok(false);
                }
                found => return found,
            }
        }
    }

    /// A workbook also has what no import reads, such as hidden sheets and comments.
    fn is_in_archive(&self) -> anyhow::Result<bool> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut self.unpacked()?, &mut file)?;
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        let mut text = Vec::new();
        for index in 0..archive.len() {
            let mut part = BufReader::new(archive.by_index(index)?);
            while part.by_ref().take(LONGEST_TEXT).read_until(b'<', &mut text)? > 0 {
                let tagged = String::from_utf8_lossy(&text);
                if tagged.split_once('>').is_some_and(|(_, content)| self.is_in(content)) {
                    return Ok(true);
                }
                text.clear();
            }
        }
        Ok(false)
    }

    fn unpacked(&self) -> io::Result<Box<dyn BufRead>> {
        let mut bytes =
            BufReader::new(reader::bytes(&self.store, &self.upload).take(self.upload.size as u64));
        Ok(match bytes.fill_buf()?.starts_with(b"\x1f\x8b") {
            true => Box::new(BufReader::new(MultiGzDecoder::new(bytes))),
            false => Box::new(bytes),
        })
    }
}
