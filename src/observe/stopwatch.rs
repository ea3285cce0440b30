//! Measures for how long each stage of a run is busy, however many tasks are in it at once.

use std::{
    mem,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::metrics;
use crate::model::{Stage, Stages};

#[derive(Default)]
pub struct Stopwatch(Mutex<[Dial; 5]>);

#[derive(Default)]
struct Dial {
    tasks: usize,
    read_at: Option<Instant>,
    busy: Duration,
}

/// Counts as time in a stage until it is dropped.
pub struct Timer<'a>(&'a Stopwatch, Stage);

impl Stopwatch {
    pub fn start(&self, stage: Stage) -> Timer<'_> {
        self.0.lock()[stage as usize].catch_up().tasks += 1;
        Timer(self, stage)
    }

    pub async fn time<T>(&self, stage: Stage, work: impl Future<Output = T>) -> T {
        let _timer = self.start(stage);
        work.await
    }

    /// The time since the last call, which also goes to the metrics.
    pub fn take(&self) -> Stages {
        let spent = Stages::from_micros(
            self.0.lock().each_mut().map(|dial| mem::take(&mut dial.catch_up().busy).as_micros() as i64),
        );
        metrics::count_time(&spent);
        spent
    }
}

impl Dial {
    fn catch_up(&mut self) -> &mut Self {
        let now = Instant::now();
        if let Some(before) = self.read_at.replace(now)
            && self.tasks > 0
        {
            self.busy += now - before;
        }
        self
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.0.lock()[self.1 as usize].catch_up().tasks -= 1;
    }
}
