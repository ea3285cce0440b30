//! `fanfare campaign create`, which imports a list and makes a campaign for it.

use std::num::NonZeroU32;

use clap::Args;

use super::{
    options::{SpreadArgs, TextArgs, TimingArgs},
    print, warn_if_nothing_sends, with_text_tried,
};
use crate::{
    Fanfare,
    audience::{list, preview::Purpose},
    campaign::NewCampaign,
    cli::{
        Global,
        list::{ListArgs, describe_summary},
        mapping::show_columns,
        terminal::{run_import, with_progress},
    },
    model::Content,
};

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
    #[command(flatten)]
    spread: SpreadArgs,
    /// Print whom the list would reach, and store nothing
    #[arg(long)]
    dry_run: bool,
}

impl Create {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let mut content = Content::default();
        self.text.lay_over(&mut content);
        let new = NewCampaign {
            app: global.app.clone(),
            r#type: self.r#type,
            content,
            timing: self.timing.into(),
            rate: None,
            speed: self.spread.or(self.rate.map(NonZeroU32::get))?,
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
            draft.content.check_columns(&imported.columns)?;
            return global.print(&imported, describe_summary);
        }
        let list = run_import(fanfare, "list.import", source, async |source, progress| {
            list::import(fanfare, &draft.app, source, &options, progress).await
        });
        let list = list.await?;
        if list.summary.reach.reachable == 0 {
            eprintln!("warning: none of these numbers has a device; add them with `fanfare device import`");
        }
        let report = with_progress(async |progress| draft.create(fanfare, list.id, progress).await).await?;
        let report = with_text_tried(fanfare, report).await?;
        print(global, fanfare, &report)?;
        warn_if_nothing_sends(fanfare, &report).await
    }
}
