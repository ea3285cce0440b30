//! The command line. Results go to standard output; progress and errors go to standard error.

mod audit;
mod campaign;
mod demo;
mod device;
mod job;
mod key;
mod list;
mod logging;
mod look_up;
mod manual;
mod mapping;
mod message;
mod rules;
mod sandbox;
mod service;
mod summary;
mod terminal;
mod upkeep;
mod user;

use std::{
    env, io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{self, ExitCode},
    str::FromStr,
};

use anyhow::Context;
use clap::{
    Args, Parser, Subcommand,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};
use fanfare_reader::Unreadable;
use strum::{EnumMessage, VariantArray};
use tokio::runtime::Builder;

use crate::{
    Config, Fanfare, Refusal,
    config::{Database, environment},
    model::{Explain, Remedy},
};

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
    /// Check the settings, the database, the clock and each provider; sends nobody anything
    Doctor,
    /// Run the daemon
    Serve,
    /// Run the daemon without its web side
    Worker(service::Work),
    /// Create, follow and control campaigns
    #[command(subcommand)]
    Campaign(campaign::Command),
    /// Import, export and look up the devices that numbers have
    #[command(subcommand)]
    Device(device::Command),
    /// Hand the daemon one message for one number
    Send(message::Send),
    /// Show what became of a single message
    Message { id: String },
    /// Show a number's devices, its opt-out and what it was sent
    LookUp { number: String },
    /// Keep the numbers that get no promotions
    #[command(subcommand)]
    OptOut(rules::OptOutCommand),
    /// Keep the numbers that may get tests before a campaign is approved
    #[command(subcommand)]
    TestPhone(rules::TestPhoneCommand),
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
    /// Copy the SQLite database to a new file, while it is in use
    Backup { file: PathBuf },
    /// Go back to a backup, with every campaign that could send again paused
    Restore(upkeep::Restore),
    /// Copy a stopped SQLite installation to PostgreSQL, and retire the old file
    Move(upkeep::Move),
    /// Remove people's devices and history; an opt-out stays
    Erase {
        #[arg(required = true, value_name = "NUMBER")]
        numbers: Vec<String>,
    },
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Manual { folder: PathBuf },
}

pub fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            logging::report_failure(&describe(&error));
            ExitCode::FAILURE
        }
    }
}

impl Cli {
    fn run(self) -> anyhow::Result<()> {
        if self.command.reads_settings() {
            self.global.adopt_environment()?;
        }
        logging::start()?;
        // One thread sends ten times a provider's quota, and each further one keeps a heap of its own.
        // SQLite, imports and password checks have their own threads.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("the system can start threads");
        let result = runtime.block_on(self.command.run(&self.global));
        // A thread that is blocked on standard input must not keep the process alive.
        runtime.shutdown_background();
        result
    }
}

impl Command {
    fn reads_settings(&self) -> bool {
        !matches!(
            self,
            Self::Demo(_) | Self::Sandbox(_) | Self::Init | Self::Completions { .. } | Self::Manual { .. }
        )
    }

    async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Demo(demo) => demo.run(global).await,
            Self::Sandbox(sandbox) => sandbox.run(global).await,
            Self::Init => service::init(global),
            Self::Doctor => upkeep::doctor(global).await,
            Self::Serve => service::serve(global).await,
            Self::Worker(work) => service::worker(global, &work).await,
            Self::Backup { file } => upkeep::backup(global, &file).await,
            Self::Restore(restore) => upkeep::restore(global, restore).await,
            Self::Move(target) => upkeep::move_to(global, target).await,
            Self::Erase { numbers } => upkeep::erase(global, &numbers).await,
            Self::Completions { shell } => manual::completions(shell),
            Self::Manual { folder } => manual::pages(&folder),
            Self::Send(send) => send.run(global, &global.open().await?).await,
            Self::Message { id } => message::show(global, &global.open().await?, &id).await,
            Self::LookUp { number } => look_up::run(global, &global.open().await?, &number).await,
            Self::OptOut(command) => command.run(global, &global.open().await?).await,
            Self::TestPhone(command) => command.run(global, &global.open().await?).await,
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
    /// Starts the program over with the service's variables, if it lacks any. Libraries read some of them
    /// straight from the environment, which a process cannot safely change in place.
    fn adopt_environment(&self) -> anyhow::Result<()> {
        // The command reports missing settings in its own way.
        let Ok(settings) = Config::locate(self.config.as_deref()) else { return Ok(()) };
        let variables = environment::missing_variables(settings)?;
        if variables.is_empty() {
            return Ok(());
        }
        let failure = env::current_exe().and_then(|program| {
            let mut again = process::Command::new(program);
            Err(again.args(env::args_os().skip(1)).envs(variables).env(environment::FILE_VARIABLE, "").exec())
        });
        failure.context("cannot start over with the service's variables")
    }

    fn load(&self) -> anyhow::Result<Config> {
        Config::load(Config::locate(self.config.as_deref())?)
    }

    async fn open(&self) -> anyhow::Result<Fanfare> {
        Fanfare::open(self.load()?, &system_user()).await
    }
}

/// Who is at the keyboard, looking through `sudo`.
fn system_user() -> String {
    let name = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
    format!("system:{}", name.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string()))
}

/// A reader such as `head` has seen enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// The chain of causes, without those that an error has already quoted.
fn describe(error: &anyhow::Error) -> String {
    let advice = Database::tls_advice(error).map(|advice| format!("; {advice}")).unwrap_or_default();
    let causes = error
        .chain()
        .map(|cause| match (cause.downcast_ref::<Refusal>(), cause.downcast_ref::<Unreadable>()) {
            (Some(refusal), _) => refusal.explain(wording),
            (_, Some(unreadable)) => unreadable.explain(wording),
            _ => cause.to_string(),
        })
        .reduce(|told, cause| if told.contains(&cause) { told } else { format!("{told}: {cause}") })
        .unwrap_or_default();
    causes + &advice
}

pub fn wording(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Set { field, advice } => format!("{advice} with --{}", field.replace('_', "-")),
        Remedy::ResumeAll => "`fanfare campaign resume --all` lifts that".into(),
        Remedy::AcceptRefusals(id) => format!("go on with `fanfare campaign resume {id} --accept-refusals`"),
    }
}

/// Parses one of an enum's names. The help describes each by its doc comment.
fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray
        + EnumMessage
        + FromStr<Err = strum::ParseError>
        + Copy
        + Send
        + Sync
        + Into<&'static str>,
{
    let values = T::VARIANTS
        .iter()
        .map(|&it| PossibleValue::new(it.into()).help(it.get_documentation().unwrap_or_default()));
    PossibleValuesParser::new(values).try_map(|name| name.parse())
}
