//! The command line. Results go to standard output; progress and errors go to standard error.

mod audit;
mod campaign;
mod demo;
mod device;
mod job;
mod key;
mod list;
mod sandbox;
mod service;
mod summary;
mod terminal;
mod user;

use std::{io, path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::{Config, Fanfare, jobs::Until};

/// Sends push campaigns to lists of phone numbers.
#[derive(Parser)]
#[command(name = "fanfare", version)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The settings [default: ./fanfare.toml, then /etc/fanfare/fanfare.toml]
    #[arg(long, global = true, env = "FANFARE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The app to act on, where several are configured
    #[arg(long, global = true, value_name = "NAME")]
    app: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Send a whole campaign to imitation providers; needs no settings
    Demo(demo::Demo),
    /// Run the imitation providers
    Sandbox(sandbox::Args),
    /// Write a commented fanfare.toml
    Init,
    /// Run the daemon
    Serve,
    /// Run the daemon without its web side
    Worker {
        /// Do what is due and exit, for cron
        #[arg(long)]
        once: bool,
        /// Serve only this queue; may be repeated, and `send` stands for sending
        #[arg(long, value_name = "NAME")]
        queue: Vec<String>,
    },
    /// Create, follow and control campaigns
    #[command(subcommand)]
    Campaign(campaign::Command),
    /// Import, export and look up the devices that numbers have
    #[command(subcommand)]
    Device(device::Command),
    /// Follow and control background work
    #[command(subcommand)]
    Job(job::Command),
    /// Manage the people who sign in to the back office
    #[command(subcommand)]
    User(user::Command),
    /// Manage the keys that other programs use the API with
    #[command(subcommand)]
    Key(key::Command),
    /// Read who changed what, and when
    #[command(subcommand)]
    Audit(audit::Command),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging();
    let runtime = tokio::runtime::Runtime::new().expect("the system can start threads");
    let result = runtime.block_on(cli.command.run(&cli.global));
    // A thread that is blocked on standard input must not keep the process alive.
    runtime.shutdown_background();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", describe(&error));
            ExitCode::FAILURE
        }
    }
}

impl Command {
    async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Demo(demo) => demo.run(global).await,
            Self::Sandbox(sandbox) => sandbox.run(global).await,
            Self::Init => service::init(global),
            Self::Serve => service::serve(&global.open().await?).await,
            Self::Worker { once, queue } => {
                let until = if once { Until::NothingIsDue } else { Until::Stopped };
                service::work(&global.open().await?, &queue, until).await
            }
            Self::Job(command) => command.run(global, &global.open().await?).await,
            Self::User(command) => command.run(global, &global.open().await?).await,
            Self::Key(command) => command.run(global, &global.open().await?).await,
            Self::Audit(command) => command.run(global, &global.open().await?).await,
            Self::Campaign(command) => command.run(global, &global.open().await?).await,
            Self::Device(command) => command.run(global).await,
        }
    }
}

impl Global {
    async fn open(&self) -> anyhow::Result<Fanfare> {
        Fanfare::open(Config::load(Config::locate(self.config.as_deref())?)?, &system_user()).await
    }
}

/// Who is at the keyboard, looking through `sudo`.
fn system_user() -> String {
    let name = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    format!("system:{}", name.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string()))
}

fn start_logging() {
    let wanted = std::env::var("FANFARE_LOG").unwrap_or_else(|_| "info".into());
    // Other crates log access tokens and request bodies at their finer levels.
    let filter = EnvFilter::new(format!("error,fanfare={wanted}"));
    let colours = io::IsTerminal::is_terminal(&io::stderr());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(colours)
        .with_writer(io::stderr)
        .init();
}

/// A reader such as `head` has seen enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// The chain of causes, without those that an error has already quoted.
fn describe(error: &anyhow::Error) -> String {
    error
        .chain()
        .map(ToString::to_string)
        .reduce(|told, cause| if told.contains(&cause) { told } else { format!("{told}: {cause}") })
        .unwrap_or_default()
}
