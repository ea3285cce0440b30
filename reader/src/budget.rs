//! The memory that all of a process's open workbooks share.
//!
//! A read takes its whole share at once and holds no other while it waits, so reads cannot deadlock. Any
//! read that fits may start, so a small workbook does not queue behind a large one.

use std::{
    sync::{Condvar, Mutex, PoisonError},
    time::Duration,
};

use crate::{Watcher, limits};

/// How soon a waiting read notices that it was cancelled.
const POLL: Duration = Duration::from_millis(100);

/// Any workbook that is within the limits fits by itself.
pub(crate) static WORKBOOKS: Budget = Budget::new(limits::WORKBOOK_MEMORY.0);

pub(crate) struct Budget {
    free: Mutex<u64>,
    returned: Condvar,
}

/// Bytes of a budget, which go back when this is dropped.
pub(crate) struct Share {
    budget: &'static Budget,
    bytes: u64,
}

impl Budget {
    const fn new(bytes: u64) -> Self {
        Self { free: Mutex::new(bytes), returned: Condvar::new() }
    }

    /// Blocks until the bytes are free, or the watcher says to stop.
    pub fn take(&'static self, bytes: u64, watcher: &dyn Watcher) -> anyhow::Result<Share> {
        loop {
            let free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
            let waited = self.returned.wait_timeout_while(free, POLL, |free| *free < bytes);
            let (mut free, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if *free >= bytes {
                *free -= bytes;
                return Ok(Share { budget: self, bytes });
            }
            drop(free);
            watcher.report("waiting for other workbooks", 0, None)?;
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        *self.budget.free.lock().unwrap_or_else(PoisonError::into_inner) += self.bytes;
        self.budget.returned.notify_all();
    }
}
