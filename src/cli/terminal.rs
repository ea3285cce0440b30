//! How commands show results and progress.

use std::{
    cell::Cell,
    io::{self, Write},
};

use fanfare_reader::Source;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Global;
use crate::{
    Fanfare,
    audience::list,
    installation::Export,
    jobs::{JobState, Progress, Report, Worker},
    upkeep::job_facts,
};

impl Global {
    /// Prints a result: as JSON if that was asked for, and otherwise as `for_people` words it.
    pub fn print<T: Serialize>(
        &self,
        result: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        let text =
            if self.json { serde_json::to_string_pretty(result)? } else { printable(&for_people(result)) };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }
}

/// Users' text must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

pub async fn print_export(fanfare: &Fanfare, export: Export) -> anyhow::Result<()> {
    let worker = Worker::join(&fanfare.store).await?;
    let print = async |progress: &Progress| {
        let write = |page: bytes::Bytes| async move { Ok(io::stdout().write_all(&page)?) };
        export.run(&worker, &fanfare.actor, progress.clone(), write).await?;
        Ok(io::stdout().flush()?)
    };
    // A progress bar would tear the rows on a terminal.
    if io::IsTerminal::is_terminal(&io::stdout()) {
        print(&Progress::default()).await
    } else {
        with_progress(print).await
    }
}

/// Does long work as a job of this process, under a progress bar. Ctrl-C cancels it.
pub async fn run_job<T>(
    fanfare: &Fanfare,
    kind: &str,
    work: impl AsyncFnOnce(&Progress) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    run_job_on(fanfare, kind, &Value::Null, work).await
}

/// As [`run_job`], for the import of a file. If that stops partway, the error says what stays.
pub async fn run_import<T>(
    fanfare: &Fanfare,
    kind: &str,
    source: Source,
    import: impl AsyncFnOnce(Source, &Progress) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let job = Cell::new(None);
    let input = json!({"file": source.name});
    let work = async |progress: &Progress| {
        job.set(progress.job);
        import(source, progress).await
    };
    let result = run_job_on(fanfare, kind, &input, work).await;
    // The database may be what failed, and then its error is the one to report.
    if let (Err(error), Some(id)) = (&result, job.get())
        && let Ok(job) = fanfare.jobs().show(id).await
        && (job.stored.is_some() || job.state == JobState::Cancelled)
        && let Some(left) = job_facts::left_behind(&job)
    {
        anyhow::bail!("{}; {left}", super::describe(error));
    }
    result
}

async fn run_job_on<T>(
    fanfare: &Fanfare,
    kind: &str,
    input: &Value,
    work: impl AsyncFnOnce(&Progress) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let worker = Worker::join(&fanfare.store).await?;
    // Where no daemon runs, nothing else would remove what a killed command left behind.
    worker.recover_orphans().await?;
    list::clean_up(fanfare).await?;
    with_progress(async |progress| {
        worker.run_here_with(kind, input, &fanfare.actor, progress.clone(), work).await
    })
    .await
}

/// Does long work under a progress bar. Ctrl-C cancels it.
pub async fn with_progress<T>(work: impl AsyncFnOnce(&Progress) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let progress = Progress::default();
    let cancel_on_signal = async {
        stop_signal().await?;
        progress.cancellation.cancel();
        // Work that is blocked on its input cannot notice, so a second signal does not wait for it.
        stop_signal().await?;
        anyhow::bail!("interrupted")
    };
    tokio::select! {
        result = work(&progress) => result,
        result = cancel_on_signal => result,
        never = draw(progress.subscribe()) => match never {},
    }
}

/// Resolves at Ctrl-C or SIGTERM.
pub async fn stop_signal() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

pub async fn draw(mut reports: watch::Receiver<Report>) -> std::convert::Infallible {
    let bar = ProgressBar::no_length().with_finish(indicatif::ProgressFinish::AndClear);
    while reports.changed().await.is_ok() {
        let Report { step, done, total } = reports.borrow_and_update().clone();
        if bar.message() != step {
            let template = match total {
                Some(_) => "{msg} {bar:30} {percent}%  {human_pos}/{human_len}  {rate}  {eta} left",
                None => "{msg} {human_pos}  {rate}",
            };
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            bar.set_style(style.with_key(
                "rate",
                |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
                    let _ = write!(out, "{}/s", indicatif::HumanCount(state.per_sec() as u64));
                },
            ));
            bar.set_message(step);
            bar.set_position(done);
            bar.reset_eta();
        }
        bar.set_length(total.unwrap_or(done));
        bar.set_position(done);
    }
    std::future::pending().await
}
