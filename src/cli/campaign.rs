//! `fanfare campaign …`

use std::{num::NonZeroU32, time::Duration};

use anyhow::ensure;
use clap::{Args, Subcommand};
use serde_json::value::RawValue;

use super::{
    Global,
    list::{self, ListArgs},
    summary,
    terminal::{draw, print_export, print_stream, run_job, with_progress},
};
use crate::{
    Fanfare,
    campaign::{
        self, CampaignId, Content, NewCampaign, Report, Retry, Script, State, TestTarget, Timing, Translation,
    },
    import,
    jobs::Progress,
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
        target: TestTarget,
    },
    /// Set or change when a campaign is sent
    Schedule {
        id: CampaignId,
        #[command(flatten)]
        timing: Timing,
    },
    /// Make a scheduled campaign a draft again
    Unschedule { id: CampaignId },
    /// Change the text, for those who are still waiting
    Edit {
        id: CampaignId,
        #[command(flatten)]
        text: Text,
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
        #[command(flatten)]
        whom: Retry,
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
    text: Text,
    /// promotion, service, urgent, or a type from the settings [default: promotion]
    #[arg(long)]
    r#type: Option<String>,
    #[command(flatten)]
    timing: Timing,
    /// The campaign's own limit, in devices a second
    #[arg(long)]
    rate: Option<NonZeroU32>,
    /// Print whom the list would reach, and store nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub struct Text {
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    body: Option<String>,
    /// A picture to show
    #[arg(long, value_name = "URL")]
    image: Option<String>,
    /// What the app should open
    #[arg(long, value_name = "URL")]
    link: Option<String>,
    /// A value for the app; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    data: Vec<(String, String)>,
    /// The list's column that chooses a translation
    #[arg(long, value_name = "NAME")]
    language_column: Option<String>,
    /// The text for one language; may be repeated
    #[arg(long, num_args = 3, value_names = ["LANGUAGE", "TITLE", "BODY"], allow_hyphen_values = true)]
    translation: Vec<String>,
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
        let table = |reports: Vec<Report>, heading: &str| {
            global.print(&reports, |reports| format!("{heading}{}", summary::table(reports, zone)))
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
                let answers = campaign::test(fanfare, id, &target).await?;
                global.print(&answers, |answers| answers.iter().map(summary::test_answer).collect())?;
                ensure!(answers.iter().all(|answer| answer.accepted), "a test message was not accepted");
                return Ok(());
            }
            Self::Schedule { id, timing } => campaign::schedule(fanfare, id, &timing).await?,
            Self::Unschedule { id } => campaign::unschedule(fanfare, id).await?,
            Self::Edit { id, text } => campaign::edit(fanfare, id, |content| text.lay_over(content)).await?,
            Self::Rate { id, rate } => campaign::set_rate(fanfare, id, NonZeroU32::new(rate)).await?,
            Self::Pause(Which { id: Some(id), .. }) => campaign::pause(fanfare, id).await?,
            Self::Pause(_) => return table(campaign::pause_all(fanfare).await?, "Everything is paused.\n"),
            Self::Resume { which: Which { id: Some(id), .. }, accept_refusals } => {
                campaign::resume(fanfare, id, accept_refusals).await?
            }
            Self::Resume { .. } => {
                return table(campaign::resume_all(fanfare).await?, "The pause is lifted.\n");
            }
            Self::Clone { id } => campaign::copy(fanfare, id, None).await?,
            Self::Cancel { id } => campaign::cancel(fanfare, id).await?,
            Self::Retry { id, whom } => {
                let retried = campaign::retry(fanfare, id, whom).await?;
                return global.print(&retried, |retried| summary::retried(retried, zone));
            }
            Self::Export { id, rejected: false } => {
                return print_export(fanfare, "campaign.export", campaign::export(fanfare, id).await?).await;
            }
            Self::Export { id, rejected: true } => {
                let list = campaign::show(fanfare, id).await?.import;
                return print_stream(import::rejected_rows(fanfare, list.id).await?).await;
            }
        };
        global.print(&report, |report| summary::campaign(report, zone))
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
            timing: self.timing,
            rate: self.rate,
        };
        let draft = new.check(fanfare)?;
        let (source, options) = (self.list.source()?, self.list.options());
        if self.dry_run {
            let sum = with_progress(async |progress| {
                import::dry_run(fanfare, &draft.app, source, &options, progress).await
            });
            let sum = sum.await?;
            Script::compile(&draft.content, Some(&sum.columns))?;
            return global.print(&sum, list::describe_sum);
        }
        let list = run_job(fanfare, "list.import", async |progress| {
            import::list(fanfare, &draft.app, source, &options, progress).await
        });
        let list = list.await?;
        if list.sum.reach.reachable == 0 {
            eprintln!("warning: none of these numbers has a device; add them with `fanfare device import`");
        }
        let report = draft.create(fanfare, list.id).await?;
        global.print(&report, |report| summary::campaign(report, &fanfare.config.time_zone))
    }
}

impl Text {
    /// An empty value removes an image, a link, a key or a translation.
    fn lay_over(self, content: &mut Content) {
        let Content { title, body, image, link, mut data, language_column, mut translations } =
            std::mem::take(content);
        for [language, title, body] in self.translation.as_chunks().0.iter().cloned() {
            translations.insert(language, Translation { title, body });
        }
        translations.retain(|_, text| *text != Translation::default());
        for (key, value) in self.data {
            if data.remove(&key).is_none() || !value.is_empty() {
                data.insert(key, value);
            }
        }
        *content = Content {
            title: self.title.unwrap_or(title),
            body: self.body.unwrap_or(body),
            image: self.image.or(image).filter(|url| !url.is_empty()),
            link: self.link.or(link).filter(|url| !url.is_empty()),
            data,
            language_column: self.language_column.or(language_column).filter(|name| !name.is_empty()),
            translations,
        };
    }
}

pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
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
pub async fn watch(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Report> {
    let progress = Progress::default();
    let follow = async {
        loop {
            let report = campaign::show(fanfare, id).await?;
            let campaign::Campaign { status, total, counts, .. } = &report.campaign;
            if !matches!(status.state, State::Scheduled | State::Running) {
                return Ok(report);
            }
            let step = status.reason.clone().unwrap_or(status.state.to_string());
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
