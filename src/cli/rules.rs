//! `fanfare opt-out …` and `fanfare test-phone …`

use std::path::PathBuf;

use clap::Subcommand;

use super::{
    Global,
    list::{ReadingArgs, count_line, source},
    mapping::show_columns,
    terminal::{print_export, run_import},
};
use crate::{
    Fanfare,
    audience::preview::Purpose,
    rules::{
        opt_out::{self, Imported, OptOut},
        test_phone,
    },
};

#[derive(Subcommand)]
pub enum OptOutCommand {
    /// Add the numbers in a file, or in standard input for -
    Import {
        file: PathBuf,
        #[command(flatten)]
        reading: ReadingArgs,
    },
    /// Keep promotions from a number
    Add { number: String },
    /// Let a number have promotions again
    Remove { number: String },
    /// Count the opt-outs
    Count,
    /// Print every opt-out as CSV
    Export,
}

#[derive(Subcommand)]
pub enum TestPhoneCommand {
    /// Let a number get tests of campaigns that are not approved yet
    Add { number: String },
    /// Take a number off the list
    Remove { number: String },
    /// List the test phones
    List,
}

impl OptOutCommand {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let number = |text: String| fanfare.config.number("number", &text);
        let changed = match self {
            Self::Import { file, reading } => {
                let source = source(&file)?;
                let options = reading.options();
                if reading.show_columns {
                    return show_columns(global, fanfare, source, Purpose::OptOuts, options).await;
                }
                let import = run_import(fanfare, "opt_out.import", source, async |source, progress| {
                    opt_out::import(fanfare, source, &options, progress).await
                });
                return global.print(&import.await?, describe_import);
            }
            Self::Count => {
                return global.print(&opt_out::count(fanfare).await?, |it| count_line(it.count, "opted out"));
            }
            Self::Export => return print_export(fanfare, opt_out::export(fanfare)).await,
            Self::Add { number: text } => opt_out::add(fanfare, number(text)?).await?,
            Self::Remove { number: text } => opt_out::remove(fanfare, number(text)?).await?,
        };
        global.print(&changed, |OptOut { msisdn, opted_out_at }| match opted_out_at {
            Some(_) => format!("{msisdn} gets no promotions."),
            None => format!("{msisdn} gets promotions."),
        })
    }
}

impl TestPhoneCommand {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let set = async |text: String, is_listed| {
            test_phone::set(fanfare, fanfare.config.number("number", &text)?, is_listed).await
        };
        let phones = match self {
            Self::Add { number } => set(number, true).await?,
            Self::Remove { number } => set(number, false).await?,
            Self::List => test_phone::list(fanfare).await?,
        };
        global.print(&phones, |phones| match phones.as_slice() {
            [] => "No test phones.".into(),
            phones => phones.iter().map(|phone| format!("{phone}\n")).collect(),
        })
    }
}

fn describe_import(Imported { rows, added, already, rejected, problems }: &Imported) -> String {
    let counts =
        [(rows, "rows"), (added, "  added"), (already, "  opted out already"), (rejected, "  rejected")];
    let problems = problems.iter().map(|problem| format!("line {}: {}", problem.line, problem.cause));
    Vec::from_iter(counts.into_iter().map(|(count, what)| count_line(*count, what)).chain(problems))
        .join("\n")
}
