//! `fanfare campaign …`

mod options;

use std::{num::NonZeroU32, time::Duration};

use anyhow::ensure;
use clap::{Args, Subcommand};
use serde_json::value::RawValue;

pub use self::options::key_value;
use self::options::{ScheduleArgs, TestArgs, TextArgs, TimingArgs};
use super::{
    Global,
    list::{ListArgs, describe_summary},
    mapping::show_columns,
    summary,
    terminal::{draw, print_export, run_import, with_progress},
    wording,
};
use crate::{
    Fanfare,
    audience::{list, preview::Purpose},
    campaign::{self, CampaignReport, CampaignView, CompiledContent, NewCampaign, RetriedView, Retry},
    jobs::Progress,
    model::{Campaign, CampaignId, Content, Explain, State},
};

#[derive(Subcommand)]
pub enum Command {
    /// Import a list and make a campaign for it; a draft, without --now or --at
    Create(Box<Create>),
    /// List campaigns, newest first
    List {
        /// Only those in this state
        #[arg(long)]
        state: Option<State>,
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Show a campaign's state, counts and time per stage
    Show {
        id: CampaignId,
        /// Print each provider's exact request instead
        #[arg(long)]
        payload: bool,
    },
    /// Show the text as the list's first recipients will get it
    Preview { id: CampaignId },
    /// Follow a campaign until it ends or pauses
    Watch { id: CampaignId },
    /// Send a campaign's payload to a few phones now, and print the provider's answer
    Test {
        id: CampaignId,
        #[command(flatten)]
        target: TestArgs,
    },
    /// Set or change when a campaign is sent
    Schedule {
        id: CampaignId,
        #[command(flatten)]
        schedule: ScheduleArgs,
    },
    /// Make a scheduled campaign a draft again
    Unschedule { id: CampaignId },
    /// Change the text, for those who are still waiting
    Edit {
        id: CampaignId,
        #[command(flatten)]
        text: TextArgs,
    },
    /// Set a campaign's own rate limit, even while it runs
    Rate {
        id: CampaignId,
        /// Devices a second, or 0 for no limit of its own
        rate: u32,
    },
    /// Stop sending until it is resumed
    Pause(Which),
    /// Go on with a paused campaign, reading the key files again
    Resume {
        #[command(flatten)]
        which: Which,
        /// The set-up and the text are right: fail the devices that the held provider refuses, and retire those
        /// whose token it calls bad
        #[arg(long, conflicts_with = "all")]
        accept_refusals: bool,
    },
    /// Stop sending for good
    Cancel { id: CampaignId },
    /// Send a campaign that has ended to those who failed
    Retry {
        id: CampaignId,
        /// Add the unconfirmed, who may then get it twice
        #[arg(long)]
        unconfirmed: bool,
        /// Send a cancelled or expired campaign to those who were never sent it, instead of to the failed
        #[arg(long)]
        unsent: bool,
    },
    /// Make a draft with a campaign's text and list
    Clone { id: CampaignId },
    /// Print every recipient's outcome as CSV
    Export {
        id: CampaignId,
        /// Print the list's rejected rows instead
        #[arg(long)]
        rejected: bool,
    },
}

#[derive(Args)]
#[command(mut_arg("title", |arg| arg.required(true)), mut_arg("body", |arg| arg.required(true)))]
pub struct Create {
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    text: TextArgs,
    /// promotion, service, urgent, or a type from the settings [default: promotion]
    #[arg(long)]
    r#type: Option<String>,
    #[command(flatten)]
    timing: TimingArgs,
    /// The campaign's own limit, in devices a second
    #[arg(long)]
    rate: Option<NonZeroU32>,
    /// Print whom the list would reach, and store nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    id: Option<CampaignId>,
    /// Every campaign, and any that falls due meanwhile
    #[arg(long)]
    all: bool,
}

impl Command {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let zone = &fanfare.config.time_zone;
        let table = |reports: Vec<CampaignReport>, heading: &str| {
            let views: Vec<_> = reports.iter().map(|report| CampaignView::new(report, wording)).collect();
            global.print(&views, |_| format!("{heading}{}", summary::table(&reports, zone)))
        };
        let report = match self {
            Self::Create(create) => return create.run(global, fanfare).await,
            Self::List { state, limit } => {
                return table(campaign::list(fanfare, state, None, limit).await?, "");
            }
            Self::Show { id, payload: true } => return print_payloads(global, fanfare, id).await,
            Self::Show { id, payload: false } => campaign::show(fanfare, id).await?,
            Self::Preview { id } => {
                let campaign = campaign::show(fanfare, id).await?.campaign;
                let examples = campaign::preview(fanfare, campaign.list_id, &campaign.content).await?;
                return global.print(&examples, |examples| examples.iter().map(summary::example).collect());
            }
            Self::Watch { id } => watch(fanfare, id).await?,
            Self::Test { id, target } => {
                let answers = campaign::test(fanfare, id, &target.into()).await?;
                global.print(&answers, |answers| answers.iter().map(summary::test_answer).collect())?;
                ensure!(answers.iter().all(|answer| answer.accepted), "a test message was not accepted");
                return Ok(());
            }
            Self::Schedule { id, schedule } => campaign::schedule(fanfare, id, &schedule.read()?).await?,
            Self::Unschedule { id } => campaign::unschedule(fanfare, id).await?,
            Self::Edit { id, text } => campaign::edit(fanfare, id, |content| text.lay_over(content)).await?,
            Self::Rate { id, rate } => campaign::set_rate(fanfare, id, NonZeroU32::new(rate).into()).await?,
            Self::Pause(Which { id: Some(id), .. }) => campaign::pause(fanfare, id).await?,
            Self::Pause(_) => {
                let said =
                    "Everything is paused. Single promotions wait too; urgent messages still go out.\n";
                return table(campaign::pause_all(fanfare).await?, said);
            }
            Self::Resume { which: Which { id: Some(id), .. }, accept_refusals } => {
                campaign::resume(fanfare, id, accept_refusals).await?
            }
            Self::Resume { .. } => {
                return table(campaign::resume_all(fanfare).await?, "The pause is lifted.\n");
            }
            Self::Clone { id } => campaign::copy(fanfare, id, None).await?,
            Self::Cancel { id } => campaign::cancel(fanfare, id).await?,
            Self::Retry { id, unconfirmed, unsent } => {
                let retried = campaign::retry(fanfare, id, Retry { unconfirmed, unsent }).await?;
                return global
                    .print(&RetriedView::new(&retried, wording), |_| summary::retried(&retried, zone));
            }
            Self::Export { id, rejected: false } => {
                return print_export(fanfare, campaign::export(fanfare, id).await?).await;
            }
            Self::Export { id, rejected: true } => {
                let list = campaign::show(fanfare, id).await?.import;
                return print_export(fanfare, list::rejected_rows(fanfare, list.id).await?).await;
            }
        };
        print(global, fanfare, &report)
    }
}

impl Create {
    async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let mut content = Content::default();
        self.text.lay_over(&mut content);
        let new = NewCampaign {
            app: global.app.clone(),
            r#type: self.r#type,
            content,
            timing: self.timing.into(),
            rate: self.rate,
        };
        let draft = new.check(fanfare)?;
        let source = self.list.source()?;
        let options = self.list.options();
        if self.list.reading.show_columns {
            return show_columns(global, fanfare, source, Purpose::List, options).await;
        }
        if self.dry_run {
            let imported = with_progress(async |progress| {
                list::dry_run(fanfare, &draft.app, source, &options, progress).await
            });
            let imported = imported.await?;
            CompiledContent::compile(&draft.content, Some(&imported.columns))?;
            return global.print(&imported, describe_summary);
        }
        let list = run_import(fanfare, "list.import", source, async |source, progress| {
            list::import(fanfare, &draft.app, source, &options, progress).await
        });
        let list = list.await?;
        if list.summary.reach.reachable == 0 {
            eprintln!("warning: none of these numbers has a device; add them with `fanfare device import`");
        }
        let report = draft.create(fanfare, list.id).await?;
        print(global, fanfare, &report)
    }
}

pub fn print(global: &Global, fanfare: &Fanfare, report: &CampaignReport) -> anyhow::Result<()> {
    global
        .print(&CampaignView::new(report, wording), |_| summary::campaign(report, &fanfare.config.time_zone))
}

async fn print_payloads(global: &Global, fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<()> {
    let mut payloads = std::collections::BTreeMap::new();
    for (provider, body) in campaign::payloads(fanfare, id).await? {
        payloads.insert(provider, serde_json::from_slice::<Box<RawValue>>(&body)?);
    }
    global.print(&payloads, |payloads| {
        payloads.iter().map(|(provider, body)| format!("{provider}\n{body}\n\n")).collect()
    })
}

/// Shows progress until the campaign needs a person or has ended.
pub async fn watch(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<CampaignReport> {
    let progress = Progress::default();
    let follow = async {
        loop {
            let report = campaign::show(fanfare, id).await?;
            let Campaign { status, total, counts, .. } = &report.campaign;
            if !matches!(status.state, State::Scheduled | State::Running) {
                return Ok(report);
            }
            let step = status.reason.as_ref().map_or(status.state.to_string(), |it| it.explain(wording));
            match status.resending() {
                Some(_) => progress.report(&format!("{step}; accepted:"), counts.accepted as u64, None)?,
                None => progress.report(&step, (total - counts.waiting) as u64, Some(*total as u64))?,
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! {
        report = follow => report,
        never = draw(progress.subscribe()) => match never {},
    }
}
