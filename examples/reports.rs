//! A hundred people ask for a heavy report at once. Three run, the rest wait, and all can watch.

use std::time::Duration;

use fanfare::{
    Store,
    config::Database,
    jobs::{Job, Jobs, Options, Progress, Runner, Until, Worker},
};
use futures::{TryStreamExt, future::try_join_all};
use tokio_util::sync::CancellationToken;

#[derive(serde::Serialize, serde::Deserialize)]
struct Report {
    branch: u64,
}

impl Job for Report {
    const KIND: &str = "report";
    const QUEUE: &str = "reports";
    const MAY_RUN_AGAIN: bool = true;
    type Context = ();
    type Output = String;

    async fn run(self, _: (), progress: Progress) -> anyhow::Result<String> {
        for page in 0..10 {
            progress.report("adding up", page, Some(10))?;
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        Ok(format!("branch {} is in order", self.branch))
    }
}

async fn ask(store: &Store, branch: u64) -> anyhow::Result<()> {
    let report = Jobs::new(store, &format!("manager {branch}"))
        .enqueue(&Report { branch }, Options::default())
        .await?;
    let show = async |job: fanfare::jobs::Record| {
        println!(
            "{:<12} {:<8} {}",
            job.asked_by,
            job.state,
            job.progress.map_or(0, |progress| progress.done)
        );
        Ok(())
    };
    report.updates().try_for_each(show).await?;
    println!("{}", report.result().await?);
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(&Database::Sqlite(folder.path().join("reports.db"))).await?;
    let runner = Runner::new(Worker::join(&store).await?).register::<Report>(());
    let stop = CancellationToken::new();
    let everybody = async {
        let _stop = stop.clone().drop_guard();
        try_join_all((1..=100).map(|branch| ask(&store, branch))).await
    };
    tokio::try_join!(runner.run(Until::Stopped, &stop), everybody).map(drop)
}
