//! Remembers that the database's disk refused a write. Reads go on working, so no read can find that out.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::sqlite::SqliteError;

/// A write that succeeds proves little, since a small one may still fit.
const REMEMBERED: Duration = Duration::from_secs(30);

static REFUSED_AT: Mutex<Option<Instant>> = Mutex::new(None);

pub fn is_disk_refusing() -> bool {
    REFUSED_AT.lock().is_some_and(|at| at.elapsed() < REMEMBERED)
}

pub(super) fn note(error: &sqlx::Error) {
    let Some(error) = error.as_database_error() else { return };
    let code = error.code().unwrap_or_default();
    let is_the_disk = if error.try_downcast_ref::<SqliteError>().is_some() {
        // The low byte of an extended code is its kind: SQLITE_IOERR or SQLITE_FULL.
        code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 10 | 13))
    } else {
        // disk_full or io_error.
        matches!(&*code, "53100" | "58030")
    };
    if is_the_disk {
        *REFUSED_AT.lock() = Some(Instant::now());
    }
}
