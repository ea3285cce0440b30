//! `fanfare device …`

use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgGroup, Args, Subcommand};
use fanfare_reader::date::DateOrder;
use indicatif::HumanCount;
use jiff::tz::TimeZone;

use super::{
    Global,
    list::{ReadingArgs, count_line, source},
    mapping::{describe_mapping, show_columns},
    terminal::{print_export, run_import, run_job},
};
use crate::{
    Provider,
    audience::{
        device::{self, Columns, DeviceImport, DeviceQuery, ImportOptions, Removal, Restoration},
        preview::Purpose,
    },
    model::{CampaignId, Device},
};

const PROBLEMS_SHOWN: usize = 10;

#[derive(Subcommand)]
pub enum Command {
    /// Add and update devices from a file with the columns msisdn, provider and token
    Import(Box<ImportArgs>),
    /// Print devices as CSV
    Export {
        /// Only retired devices
        #[arg(long)]
        retired: bool,
        /// Only devices that were retired or changed since then
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
    },
    /// Show a number's devices
    Show { number: String },
    /// Count devices by provider and state
    Count,
    /// Retire one token, or every device of a number
    #[command(group = ArgGroup::new("which").required(true))]
    Remove {
        #[arg(group = "which")]
        number: Option<String>,
        #[arg(long, group = "which", allow_hyphen_values = true)]
        token: Option<String>,
    },
    /// Undo retirements that were a mistake
    #[command(group = ArgGroup::new("which").required(true))]
    Restore {
        /// Those of the tokens that this campaign found dead
        #[arg(long, group = "which", value_name = "ID")]
        campaign: Option<CampaignId>,
        /// Those that `import --full` has made since then
        #[arg(long, group = "which", value_name = "TIME")]
        missing_since: Option<String>,
    },
}

#[derive(Args)]
pub struct ImportArgs {
    /// CSV, text or xlsx, gzipped or not, or - for standard input
    file: PathBuf,
    /// The file is a complete snapshot: retire the devices that it lacks
    #[arg(long)]
    full: bool,
    /// Retire them even if they are over 10% of the active devices
    #[arg(long, requires = "full")]
    confirm: bool,
    /// Take another name in the provider column for a provider, as in ios=fcm, or skip its rows with web=none
    #[arg(long, value_name = "NAME=PROVIDER", value_parser = device::parse_map_entry, value_delimiter = ',')]
    map: Vec<(String, Option<Provider>)>,
    /// The provider of rows that name none
    #[arg(long, value_parser = provider)]
    provider: Option<Provider>,
    /// How to read a date such as 03/04/2025
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    #[command(flatten)]
    reading: ReadingArgs,
    /// The column of tokens
    #[arg(long, value_name = "NAME")]
    token_column: Option<String>,
    /// The column of providers
    #[arg(long, value_name = "NAME")]
    provider_column: Option<String>,
    /// The column that dates each registration
    #[arg(long, value_name = "NAME")]
    updated_at_column: Option<String>,
    /// The column that says which customer has the number
    #[arg(long, value_name = "NAME")]
    customer_id_column: Option<String>,
    /// The column that says which phone has the token
    #[arg(long, value_name = "NAME")]
    device_id_column: Option<String>,
    /// The column that says `retired` of a retired device
    #[arg(long, value_name = "NAME")]
    state_column: Option<String>,
    /// The column that says why a device was retired
    #[arg(long, value_name = "NAME")]
    cause_column: Option<String>,
}

impl Command {
    pub(super) async fn run(self, global: &Global) -> anyhow::Result<()> {
        let fanfare = &global.open().await?;
        let config = &fanfare.config;
        let zone = &fanfare.config.time_zone;
        let (app, _) = config.app(global.app.as_deref())?;
        match self {
            Self::Import(args) => {
                let source = source(&args.file)?;
                if args.reading.show_columns {
                    return show_columns(global, fanfare, source, Purpose::Devices, args.options()).await;
                }
                let options = args.options();
                let import = async |source, progress: &_| {
                    device::import(fanfare, app, source, &options, progress).await
                };
                global.print(&run_import(fanfare, "device.import", source, import).await?, describe_import)
            }
            Self::Export { retired, since } => {
                let export = device::export(fanfare, app, DeviceQuery { retired, since, campaign: None })?;
                print_export(fanfare, export).await
            }
            Self::Show { number } => {
                let msisdn = config.number("number", &number)?;
                global.print(&device::show(fanfare, app, msisdn).await?, |devices| match devices.as_slice() {
                    [] => format!("{msisdn} has no device."),
                    devices => describe_devices(devices, zone),
                })
            }
            Self::Count => global.print(&device::counts(fanfare, app).await?, |counts| {
                let lines = counts.iter().map(|count| {
                    count_line(
                        count.active,
                        &format!("active at {}, and {} retired\n", count.provider, HumanCount(count.retired)),
                    )
                });
                if counts.is_empty() { "There are no devices yet.".into() } else { lines.collect() }
            }),
            Self::Remove { number, token } => {
                let removal = match number {
                    Some(number) => Removal::Msisdn(config.number("number", &number)?),
                    None => Removal::Token(token.unwrap_or_default()),
                };
                global.print(&device::remove(fanfare, app, &removal).await?, |gone| {
                    describe_devices(gone, zone)
                })
            }
            Self::Restore { campaign, missing_since } => {
                let restoration = match missing_since {
                    Some(text) => Restoration::MissingSince(config.time("missing_since", &text)?),
                    None => Restoration::Campaign(campaign.context("name a campaign or a time")?),
                };
                let restore = async |progress: &_| device::restore(fanfare, app, restoration, progress).await;
                global.print(&run_job(fanfare, "device.restore", restore).await?, |report| {
                    let displaced =
                        count_line(report.displaced, "left retired: a later device has their place");
                    [count_line(report.restored, "restored"), displaced].join("\n")
                })
            }
        }
    }
}

impl ImportArgs {
    fn options(self) -> ImportOptions {
        let columns = Columns {
            token: self.token_column,
            provider: self.provider_column,
            updated_at: self.updated_at_column,
            customer_id: self.customer_id_column,
            device_id: self.device_id_column,
            state: self.state_column,
            cause: self.cause_column,
        };
        let Self { provider, date_order, full, confirm, .. } = self;
        let file = self.reading.options();
        let map = self.map.into_iter().collect();
        ImportOptions { file, columns, provider, map, date_order, full, confirm }
    }
}

fn provider(name: &str) -> Result<Provider, String> {
    let known = <Provider as strum::VariantArray>::VARIANTS.iter().map(Provider::to_string);
    name.trim().parse().map_err(|_| format!("the providers are {}", known.collect::<Vec<_>>().join(", ")))
}

fn describe_import(report: &DeviceImport) -> String {
    let counts = [
        (report.added, "  added"),
        (report.moved, "  moved to another number"),
        (report.updated, "  updated"),
        (report.revived, "  revived"),
        (report.unchanged, "  unchanged"),
        (report.still_retired, "  still retired"),
        (report.conflicts, "  conflicts, not applied"),
        (report.duplicates, "  duplicates"),
        (report.rejected, "  rejected"),
        (report.unknown_provider, "  for an unknown provider"),
        (report.skipped, "  skipped for their provider"),
        (report.displaced, "devices retired for a later customer or token"),
        (report.missing, "devices retired as missing from the file"),
    ];
    let mut lines = vec![count_line(report.rows, "rows")];
    lines.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| count_line(*count, what)));
    let shown = report.problems.iter().take(PROBLEMS_SHOWN);
    lines.extend(shown.map(|problem| format!("line {}: {}", problem.line, problem.cause)));
    if report.problems.len() > PROBLEMS_SHOWN {
        lines.push("Add --json to see more of these.".into());
    }
    lines.extend(report.mapping.as_ref().map(describe_mapping));
    lines.join("\n")
}

fn describe_devices(devices: &[Device], zone: &TimeZone) -> String {
    let describe = |device: &Device| {
        let facts = [
            ("token", Some(device.token.clone())),
            ("updated", Some(device.updated_at().in_zone(zone))),
            ("customer_id", device.customer_id.clone()),
            ("device_id", device.device_id.clone()),
            ("retired", device.retired.as_ref().map(|it| format!("{}: {}", it.at.in_zone(zone), it.cause))),
            ("by campaign", device.retired.as_ref().and_then(|it| it.campaign).map(|id| id.to_string())),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("  {name:<12} {}\n", value?)));
        format!("{} {} {}\n{}", device.msisdn, device.provider, device.state(), facts.collect::<String>())
    };
    devices.iter().map(describe).collect()
}
