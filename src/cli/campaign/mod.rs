//! `fanfare campaign …`

mod create;
mod options;

use std::time::Duration;

use anyhow::ensure;
use clap::{Args, Subcommand};
use serde_json::value::RawValue;

pub use self::options::key_value;
use self::{
    create::Create,
    options::{ScheduleArgs, SeenArgs, SpreadArgs, TestArgs, TextArgs},
};
use super::{
    Global, summary,
    terminal::{draw, print_export, with_progress},
    wording,
};
use crate::{
    Fanfare,
    audience::list,
    campaign::{self, CampaignReport, CampaignView, ForecastView, RetriedView, Retry, Seen, Speed},
    jobs::Progress,
    model::{Campaign, CampaignId, DeliveryState, Explain, State},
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
    /// Count whom it would go to today, who is left out and why, and say when
    Forecast { id: CampaignId },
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
        #[command(flatten)]
        seen: SeenArgs,
        #[command(flatten)]
        schedule: ScheduleArgs,
    },
    /// Make a scheduled campaign a draft again
    Unschedule { id: CampaignId },
    /// Change the text, for those who are still waiting
    Edit {
        #[command(flatten)]
        seen: SeenArgs,
        #[command(flatten)]
        text: TextArgs,
        /// Another type, if the campaign has not started
        #[arg(long)]
        r#type: Option<String>,
    },
    /// Set a campaign's own rate limit, even while it runs
    Rate {
        id: CampaignId,
        /// Devices a second, or 0 for no limit of its own
        #[arg(required_unless_present = "spread_over")]
        rate: Option<u32>,
        #[command(flatten)]
        spread: SpreadArgs,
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
        /// Refuse if the campaign has changed since this revision, which `show` prints
        #[arg(long, conflicts_with = "all")]
        revision: Option<i64>,
    },
    /// Stop sending for good
    Cancel { id: CampaignId },
    /// Send a campaign that has ended to those who failed
    Retry {
        #[command(flatten)]
        seen: SeenArgs,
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
            Self::Forecast { id } => {
                let (headcount, times) =
                    with_progress(async |progress| campaign::forecast(fanfare, id, progress).await).await?;
                return global.print(&ForecastView::new(&headcount, times), |_| {
                    summary::forecast(&headcount, times, zone)
                });
            }
            Self::Watch { id } => watch(fanfare, id).await?,
            Self::Test { id, target } => {
                let answers = campaign::test(fanfare, id, &target.into()).await?.answers;
                global.print(&answers, |answers| answers.iter().map(summary::test_answer).collect())?;
                let any = |state| answers.iter().any(|answer| answer.state == state);
                ensure!(!any(DeliveryState::Failed), "a test message was not accepted");
                ensure!(
                    !any(DeliveryState::Unconfirmed),
                    "it is not known whether a test message was accepted"
                );
                return Ok(());
            }
            Self::Schedule { seen, schedule } => campaign::schedule(fanfare, seen, &schedule.read()?).await?,
            Self::Unschedule { id } => campaign::unschedule(fanfare, id).await?,
            Self::Edit { seen, text, r#type } => {
                let edited =
                    campaign::edit(fanfare, seen, r#type.as_deref(), |content| text.lay_over(content));
                with_text_tried(fanfare, edited.await?).await?
            }
            Self::Rate { id, rate, spread } => {
                campaign::set_rate(fanfare, id, spread.or(rate)?.unwrap_or(Speed::Unlimited)).await?
            }
            Self::Pause(Which { id: Some(id), .. }) => campaign::pause(fanfare, id).await?,
            Self::Pause(_) => {
                let said =
                    "Everything is paused. Single promotions wait too; urgent messages still go out.\n";
                return table(campaign::pause_all(fanfare).await?, said);
            }
            Self::Resume { which: Which { id: Some(id), .. }, accept_refusals, revision } => {
                campaign::resume(fanfare, Seen { id, revision }, accept_refusals).await?
            }
            Self::Resume { .. } => {
                return table(campaign::resume_all(fanfare).await?, "The pause is lifted.\n");
            }
            Self::Clone { id } => with_text_tried(fanfare, campaign::copy(fanfare, id, None).await?).await?,
            Self::Cancel { id } => campaign::cancel(fanfare, id).await?,
            Self::Retry { seen, unconfirmed, unsent } => {
                let retried = campaign::retry(fanfare, seen, Retry { unconfirmed, unsent }).await?;
                global.print(&RetriedView::new(&retried, wording), |_| summary::retried(&retried, zone))?;
                return warn_if_nothing_sends(fanfare, &retried.report).await;
            }
            Self::Export { id, rejected: false } => {
                return print_export(fanfare, campaign::export(fanfare, id).await?).await;
            }
            Self::Export { id, rejected: true } => {
                let list = campaign::show(fanfare, id).await?.import;
                return print_export(fanfare, list::rejected_rows(fanfare, list.id).await?).await;
            }
        };
        print(global, fanfare, &report)?;
        warn_if_nothing_sends(fanfare, &report).await
    }
}

async fn warn_if_nothing_sends(fanfare: &Fanfare, report: &CampaignReport) -> anyhow::Result<()> {
    let is_wanted = matches!(report.campaign.status.state, State::Scheduled | State::Running);
    if is_wanted && !fanfare.store.has_workers().await? {
        eprintln!(
            "warning: no daemon is running, so nothing is sent until you start `fanfare serve` or `fanfare worker`"
        );
    }
    Ok(())
}

async fn with_text_tried(fanfare: &Fanfare, report: CampaignReport) -> anyhow::Result<CampaignReport> {
    with_progress(async |progress| campaign::with_text_tried(fanfare, report, progress).await).await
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
