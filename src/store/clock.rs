//! The time that every decision goes by.

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Instant,
};

use jiff::{SignedDuration, Timestamp};

use super::{Pools, Result, Store, sql};
use crate::Time;

pub(super) struct Clock {
    started: Instant,
    /// What PostgreSQL's clock read at `started`.
    started_at_ms: AtomicI64,
    shift_ms: AtomicI64,
}

impl Default for Clock {
    fn default() -> Self {
        let started_at_ms = Timestamp::now().as_millisecond().into();
        Self { started: Instant::now(), started_at_ms, shift_ms: 0.into() }
    }
}

impl Clock {
    /// It counts on from the server's last reading, so setting this machine's clock does not move it.
    fn at_postgres(&self) -> i64 {
        self.started_at_ms.load(Relaxed) + self.elapsed_ms()
    }

    fn elapsed_ms(&self) -> i64 {
        self.started.elapsed().as_millis() as i64
    }
}

impl Store {
    /// The time by the database's clock, so that machines agree on leases and send times.
    pub fn now(&self) -> Time {
        let now = match self.pools() {
            Pools::Sqlite { .. } => Timestamp::now().as_millisecond(),
            Pools::Postgres(_) => self.0.clock.at_postgres(),
        };
        Time(now + self.0.clock.shift_ms.load(Relaxed))
    }

    /// Makes the clock jump, for this store and its clones. It lets a test pass time.
    pub fn shift_clock(&self, by: SignedDuration) {
        self.0.clock.shift_ms.fetch_add(by.as_millis() as i64, Relaxed);
    }

    pub async fn sync_clock(&self) -> Result<()> {
        if let Pools::Postgres(_) = self.pools() {
            let clock = &self.0.clock;
            let asked = clock.elapsed_ms();
            let there: i64 = sql!("SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)")
                .value(self)
                .await?;
            // Move only as far as the round trip proves, so that a slow answer cannot shift the clock.
            clock.started_at_ms.fetch_max(there - clock.elapsed_ms(), Relaxed);
            clock.started_at_ms.fetch_min(there - asked, Relaxed);
        }
        Ok(())
    }
}
