//! A row of SQLite as a line for PostgreSQL's `COPY`, which reads 0 and 1 as booleans where it needs them.

use std::io::Write;

use sqlx::{Row, TypeInfo, ValueRef, sqlite::SqliteRow};

use crate::store::Result;

pub fn write_row(line: &mut Vec<u8>, row: &SqliteRow) -> Result<()> {
    for column in 0..row.len() {
        if column > 0 {
            line.push(b'\t');
        }
        let value = row.try_get_raw(column)?;
        // The type is the value's own, not its column's.
        match value.type_info().name() {
            _ if value.is_null() => line.extend(b"\\N"),
            "INTEGER" => write!(line, "{}", row.try_get_unchecked::<i64, _>(column)?)?,
            "REAL" => write!(line, "{}", row.try_get_unchecked::<f64, _>(column)?)?,
            "BLOB" => write!(line, "\\\\x{}", hex::encode(row.try_get_unchecked::<&[u8], _>(column)?))?,
            _ => write_text(line, row.try_get_unchecked(column)?),
        }
    }
    line.push(b'\n');
    Ok(())
}

fn write_text(line: &mut Vec<u8>, text: &str) {
    for byte in text.bytes() {
        match byte {
            b'\\' => line.extend(b"\\\\"),
            b'\t' => line.extend(b"\\t"),
            b'\n' => line.extend(b"\\n"),
            b'\r' => line.extend(b"\\r"),
            // PostgreSQL's text cannot hold it. The reader of files replaces it likewise.
            0 => line.extend("\u{fffd}".as_bytes()),
            _ => line.push(byte),
        }
    }
}
