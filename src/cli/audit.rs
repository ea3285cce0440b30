//! `fanfare audit …`

use clap::{Args, Subcommand};
use jiff::tz::TimeZone;

use super::{Global, terminal::print_export};
use crate::{
    Config, Fanfare, Refusal,
    model::{AuditEntry, AuditFilter},
    observe::audit::{self, AuditQuery},
};

#[derive(Subcommand)]
pub enum Command {
    /// List entries, newest first
    List {
        #[command(flatten)]
        filter: FilterArgs,
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Print entries as CSV, newest first
    Export(FilterArgs),
}

#[derive(Args)]
pub struct FilterArgs {
    /// Only what this user, key:NAME or system:NAME did
    #[arg(long)]
    actor: Option<String>,
    /// Only this action, such as campaign.pause, or a part of it, such as campaign or pause
    #[arg(long)]
    action: Option<String>,
    /// Only what was done to this, such as "campaign 7"
    #[arg(long)]
    subject: Option<String>,
    /// Only from then on
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only before then
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl Command {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let zone = &fanfare.config.time_zone;
        match self {
            Self::List { filter, limit } => {
                let entries = audit::list(fanfare, &filter.read(&fanfare.config)?, None, limit).await?;
                global.print(&entries, |entries| match entries.as_slice() {
                    [] => "No entries.".into(),
                    entries => entries.iter().map(|entry| describe(entry, zone)).collect(),
                })
            }
            Self::Export(filter) => {
                print_export(fanfare, audit::export(fanfare, filter.read(&fanfare.config)?)).await
            }
        }
    }
}

impl FilterArgs {
    fn read(self, config: &Config) -> Result<AuditFilter, Refusal> {
        let Self { actor, action, subject, since, until } = self;
        AuditQuery { actor, action, subject, since, until }.read(config)
    }
}

fn describe(AuditEntry { at, actor, action, subject, old, new, .. }: &AuditEntry, zone: &TimeZone) -> String {
    let values = [("old", old), ("new", new)].into_iter().filter(|(_, value)| !value.0.is_null());
    let values: String = values.map(|(label, value)| format!("    {label} {value}\n")).collect();
    format!("{}  {actor}  {action}  {subject}\n{values}", at.in_zone(zone))
}
