//! Whether this process's loops are still turning, for the watchdog and the health check.
//!
//! A loop that fails and tries again is alive: a restart would not mend the database, and would lose the
//! outcomes that are waiting for it. Only a turn that does not end counts against the process.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const BEAT: Duration = Duration::from_millis(100);

/// The turns under way, oldest first, with the part that is taking each.
static TURNS: Mutex<BTreeMap<u64, (&str, Instant)>> = Mutex::new(BTreeMap::new());
static NEXT: AtomicU64 = AtomicU64::new(0);

struct Turn(u64);

/// Takes one turn of the loop of a `part`, such as `scheduler`.
pub async fn turn<T>(part: &'static str, work: impl Future<Output = T>) -> T {
    let turn = Turn(NEXT.fetch_add(1, Relaxed));
    TURNS.lock().insert(turn.0, (part, Instant::now()));
    work.await
}

/// Turns for as long as the thread that awaits it, and that thread's timers, are not blocked.
pub async fn beat(part: &'static str) -> Infallible {
    loop {
        turn(part, tokio::time::sleep(BEAT)).await;
    }
}

/// Fails, naming the part, if a turn has lasted longer than `patience`.
pub fn check(patience: Duration) -> Result<(), String> {
    match TURNS.lock().values().next() {
        Some((part, began)) if began.elapsed() > patience => Err(format!("the {part} is stuck")),
        _ => Ok(()),
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TURNS.lock().remove(&self.0);
    }
}
