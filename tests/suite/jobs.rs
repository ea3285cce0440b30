//! The job queue, as a library.

use std::{path::PathBuf, pin::pin, process::Stdio, time::Duration};

use fanfare::{
    Config, Store,
    jobs::{Cancelled, Handle, Job, JobState, Jobs, Options, Progress, Record, Runner, Until, Worker},
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::harness::{Db, Site, eventually, in_time, on_both};

on_both!(
    the_limit_holds_across_two_processes,
    priority_then_order_then_not_before,
    a_job_can_be_cancelled_in_each_state,
    a_failure_or_panic_is_kept_and_can_run_again,
    a_dead_workers_job_is_taken_over_until_it_has_killed_three,
);

#[derive(Serialize, Deserialize)]
enum Task<const AGAIN: bool = false> {
    /// Returns how many such jobs are running, itself included, by the files in a folder.
    Count(PathBuf),
    Echo(u32),
    Forever,
    Fail,
    Panic,
}

impl<const AGAIN: bool> Job for Task<AGAIN> {
    const KIND: &str = if AGAIN { "repeatable" } else { "task" };
    const MAY_RUN_AGAIN: bool = AGAIN;
    type Context = ();
    type Output = (u32, u32);

    async fn run(self, _: (), progress: Progress) -> anyhow::Result<(u32, u32)> {
        let answer = match self {
            Self::Count(folder) => {
                let _mark = tempfile::NamedTempFile::new_in(&folder)?;
                tokio::time::sleep(Duration::from_millis(rand::random_range(5..60))).await;
                folder.read_dir()?.count() as u32
            }
            Self::Echo(value) => value,
            Self::Forever => {
                progress.report("waiting", 1, None)?;
                progress.until_cancelled(std::future::pending()).await?
            }
            Self::Fail => anyhow::bail!("out of paper"),
            Self::Panic => panic!("on fire"),
        };
        Ok((answer, std::process::id()))
    }
}

async fn work(store: Store) {
    let runner =
        Runner::new(Worker::join(&store).await.unwrap()).register::<Task>(()).register::<Task<true>>(());
    let stop = CancellationToken::new();
    tokio::select! {
        result = runner.run(Until::Stopped, &stop) => result.unwrap(),
        never = store.listen() => match never {},
    }
}

struct Office {
    site: Site,
    store: Store,
    jobs: Jobs,
}

impl Office {
    /// In a process that [`Self::hire`] started, this works until it is killed.
    async fn open(db: Db) -> Self {
        if let Some(settings) = std::env::var_os("JOBS_OF") {
            work(Store::open(&Config::load(settings.as_ref()).unwrap().database).await.unwrap()).await;
        }
        let site = Site::new(db);
        let store = site.open().await.store;
        Self { jobs: Jobs::new(&store, "ayesha"), site, store }
    }

    /// A worker process, which is this test run again.
    fn hire(&self) -> Child {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--exact", std::thread::current().name().unwrap()])
            .env("JOBS_OF", self.site.path("fanfare.toml"));
        command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap()
    }

    fn work_here(&self) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(work(self.store.clone())))
    }

    async fn add(&self, task: Task) -> Handle<Task> {
        self.jobs.enqueue(&task, Options::default()).await.unwrap()
    }

    async fn until(&self, id: i64, is_so: impl Fn(&Record) -> bool) -> Record {
        eventually("a job's state", async || Some(self.jobs.show(id).await.unwrap()).filter(&is_so)).await
    }
}

async fn the_limit_holds_across_two_processes(db: Db) {
    let office = Office::open(db).await;
    let folder = office.site.path("running");
    std::fs::create_dir(&folder).unwrap();
    let _workers = [office.hire(), office.hire()];
    let mut processes = std::collections::BTreeSet::new();
    for limit in [3, 7] {
        if limit != 3 {
            office.jobs.set_limit("default", limit).await.unwrap();
        }
        let mut handles = Vec::new();
        for _ in 0..100 {
            handles.push(office.add(Task::Count(folder.clone())).await);
        }
        let mut most = 0;
        for handle in handles {
            let (running, process) = in_time("a result", handle.result()).await.unwrap();
            most = most.max(running);
            processes.insert(process);
        }
        assert!(most <= limit && most > limit / 2, "{most} ran at once");
    }
    assert!(!processes.contains(&std::process::id()));
}

async fn priority_then_order_then_not_before(db: Db) {
    let office = Office::open(db).await;
    office.jobs.set_limit("default", 1).await.unwrap();
    let soon = office.store.now() + Duration::from_secs(2);
    let mut handles = Vec::new();
    for (value, priority, not_before) in [(2, 0, None), (3, 0, None), (4, 9, Some(soon)), (1, 5, None)] {
        handles.push(
            office.jobs.enqueue(&Task::<false>::Echo(value), Options { priority, not_before }).await.unwrap(),
        );
    }
    let _worker = office.work_here();
    let mut runs = Vec::new();
    for handle in handles {
        let value = in_time("a result", handle.result()).await.unwrap().0;
        runs.push((value, office.jobs.show(handle.id()).await.unwrap().started_at.unwrap()));
    }
    runs.sort();
    assert!(runs[..3].is_sorted_by_key(|run| run.1) && runs[3].1 >= soon, "{runs:?}");
}

async fn a_job_can_be_cancelled_in_each_state(db: Db) {
    let office = Office::open(db).await;
    let queued = office.add(Task::Echo(1)).await;
    assert_eq!(queued.cancel(Duration::ZERO).await.unwrap().state, JobState::Cancelled);

    let _worker = office.work_here();
    let running = office.add(Task::Forever).await;
    let mut updates = pin!(running.updates());
    while in_time("progress", updates.try_next()).await.unwrap().unwrap().progress.is_none() {}
    assert!(
        office.site.json(&format!("job cancel {}", running.id())).await["cancel_requested_at"].is_string()
    );
    assert!(in_time("the end", running.result()).await.unwrap_err().is::<Cancelled>());

    let delayed = office.add(Task::Forever).await;
    assert_eq!(delayed.cancel(Duration::from_secs(2)).await.unwrap().cancel_requested_at, None);
    let ended = office.until(delayed.id(), |job| job.state == JobState::Cancelled).await;
    assert!(ended.cancel_requested_at >= Some(ended.created_at + Duration::from_secs(2)));

    assert!(delayed.cancel(Duration::ZERO).await.unwrap_err().to_string().contains("has ended"));
    assert_eq!(office.jobs.show(queued.id()).await.unwrap().started_at, None);
}

async fn a_failure_or_panic_is_kept_and_can_run_again(db: Db) {
    let office = Office::open(db).await;
    let _worker = office.work_here();
    for (task, input, error) in
        [(Task::Fail, "Fail", "out of paper"), (Task::Panic, "Panic", "panicked: on fire")]
    {
        let handle = office.add(task).await;
        assert_eq!(in_time("the failure", handle.result()).await.unwrap_err().to_string(), error);
        let kept = office.site.json(&format!("job show {}", handle.id())).await;
        assert!(kept["input"] == input && kept["error"] == error && kept["asked_by"] == "ayesha", "{kept}");

        let again = office.site.json(&format!("job retry {}", handle.id())).await["id"].as_i64().unwrap();
        assert_eq!(office.until(again, |job| job.ended_at.is_some()).await.error.unwrap(), error);
    }
    assert_eq!(office.site.json("job list --state failed").await.as_array().unwrap().len(), 4);
}

async fn a_dead_workers_job_is_taken_over_until_it_has_killed_three(db: Db) {
    let office = Office::open(db).await;
    let once = office.add(Task::Forever).await;
    let repeatable = office.jobs.enqueue(&Task::<true>::Forever, Options::default()).await.unwrap();
    for attempt in 1..=3 {
        let mut worker = office.hire();
        office.until(repeatable.id(), |job| job.attempts == attempt).await;
        worker.kill().await.unwrap();
    }
    let _worker = office.work_here();
    assert_eq!(
        in_time("the end", repeatable.result()).await.unwrap_err().to_string(),
        "3 workers died running it"
    );
    assert_eq!(once.result().await.unwrap_err().to_string(), "its worker died");
    assert_eq!(office.jobs.show(once.id()).await.unwrap().attempts, 1);
}
