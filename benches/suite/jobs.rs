//! What the queue costs a job that does nothing, from enqueuing to its stored ending.

use std::time::Instant;

use fanfare::jobs::{DEFAULT_LIMIT, Job, JobState, Options, Progress, Runner, Until, Worker};

use crate::measure::{DATABASES, site};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Nothing;

impl Job for Nothing {
    const KIND: &str = "nothing";
    type Context = ();
    type Output = ();

    async fn run(self, _: (), _: Progress) -> anyhow::Result<()> {
        Ok(())
    }
}

pub async fn run() {
    for db in DATABASES {
        for (limit, count) in [(DEFAULT_LIMIT as u32, 5000), (200, 100_000)] {
            let site = site(db);
            let fanfare = site.open().await;
            let jobs = fanfare.jobs();
            jobs.set_limit(Nothing::QUEUE, limit).await.unwrap();

            let began = Instant::now();
            for _ in 0..count / 1000 {
                jobs.enqueue_all(&vec![Nothing; 1000], Options::default()).await.unwrap();
            }
            let runner = Runner::new(Worker::join(&fanfare.store).await.unwrap()).register::<Nothing>(());
            runner.run(Until::NothingIsDue, &Default::default()).await.unwrap();
            let rate = count as f64 / began.elapsed().as_secs_f64();

            assert_eq!(jobs.list(Some(JobState::Done), None, usize::MAX).await.unwrap().len(), count);
            println!("{db:?}, {count} empty jobs, {limit} at once: {rate:.0} a second");
        }
    }
}
