//! The flags that say how to read a file, and the summary of a list for people.

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::Args;
use fanfare_reader::{Options, Source};
use indicatif::HumanCount;

use crate::model::ImportSummary;

#[derive(Args)]
pub struct ListArgs {
    /// The phone numbers: CSV, text or xlsx, gzipped or not, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub file: PathBuf,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

impl ListArgs {
    pub fn source(&self) -> anyhow::Result<Source> {
        source(&self.file)
    }

    pub fn options(&self) -> Options {
        self.reading.options()
    }
}

#[derive(Args)]
pub struct ReadingArgs {
    /// The country of numbers without a country code, such as GB [default: `region` in the settings]
    #[arg(long, value_name = "CODE")]
    region: Option<String>,
    /// The column of numbers: its header, or its position from 1
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// The sheet of a workbook: its name, or its position from 1
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Columns not to read, by their headers or positions
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Print how each column would be read, and store nothing
    #[arg(long)]
    pub show_columns: bool,
}

impl ReadingArgs {
    pub fn options(&self) -> Options {
        let Self { region, column, sheet, encoding, ignore, .. } = self;
        Options {
            region: region.clone(),
            column: column.clone(),
            sheet: sheet.clone(),
            encoding: encoding.clone(),
            ignore: ignore.clone(),
        }
    }
}

pub fn source(path: &Path) -> anyhow::Result<Source> {
    if path == "-" { Ok(Source::reader("standard input", io::stdin())) } else { Source::path(path) }
}

/// Where the rows went, as a sum that can be checked by eye.
pub fn describe_summary(summary: &ImportSummary) -> String {
    let reach = &summary.reach;
    let devices =
        reach.by_provider.iter().map(|(provider, count)| format!("{} {provider}", HumanCount(*count)));
    let reachable = match devices.collect::<Vec<_>>().join(", ") {
        devices if devices.is_empty() => "reachable".into(),
        devices => format!("reachable (devices: {devices})"),
    };
    let mut lines = vec![
        count_line(summary.rows, "rows"),
        count_line(summary.rejected, "  rejected"),
        count_line(summary.duplicates, "  duplicates"),
        count_line(reach.no_device, "  no device"),
        count_line(reach.reachable, &format!("  {reachable}")),
    ];
    let left_out = [(reach.opted_out, "    of them opted out"), (reach.capped, "    of them capped")];
    lines.extend(
        left_out
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, why)| count_line(count, &format!("{why} (for promotions)"))),
    );
    lines.extend(reach.unconfigured.iter().map(|(provider, count)| {
        format!(
            "The app has no {provider} settings, so {} {provider} devices will get nothing.",
            HumanCount(*count)
        )
    }));
    lines.extend(summary.columns.iter().filter(|column| column.undecoded).map(|column| {
        format!("The column {:?} did not decode; to use its text, give the file's --encoding.", column.name)
    }));
    lines.join("\n")
}

pub fn count_line(count: u64, of_what: &str) -> String {
    format!("{:>11}  {of_what}", HumanCount(count).to_string())
}
