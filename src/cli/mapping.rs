//! How a file's columns and providers are read, for people.

use fanfare_reader::Source;
use indicatif::HumanCount;

use super::{Global, list::count_line, wording};
use crate::{
    Fanfare,
    audience::{
        device::ImportOptions,
        preview::{self, FilePreview, Purpose},
    },
    installation::on_own_thread,
    jobs::Progress,
    model::{Doubt, Explain, Mapping, count_rows},
};

/// What `--show-columns` does. It fails, after printing, if the import would refuse the file.
pub async fn show_columns(
    global: &Global,
    fanfare: &Fanfare,
    source: Source,
    purpose: Purpose,
    options: impl Into<ImportOptions>,
) -> anyhow::Result<()> {
    let options = options.into();
    let read =
        async move |fanfare: &Fanfare, _: &Progress| preview::read(fanfare, source, purpose, &options, ());
    let preview = on_own_thread(fanfare, &Progress::default(), read).await?;
    global.print(&preview, |FilePreview { mapping, .. }| mapping.iter().map(describe_mapping).collect())?;
    preview.start.unreadable.map_or(Ok(()), |unreadable| Err(unreadable.into()))
}

pub fn describe_mapping(mapping: &Mapping) -> String {
    let mut lines = vec!["Columns".to_owned()];
    for column in &mapping.columns {
        let header = column.header.as_ref().map(|header| format!("{header:?}: ")).unwrap_or_default();
        lines.push(format!("{:>11}  {header}{}", column.position, column.reading()));
    }
    if !mapping.providers.is_empty() {
        lines.push("Rows by provider".into());
    }
    for provider in &mapping.providers {
        let reading = provider.read_as.map_or("not read", Into::into);
        let why = if provider.is_chosen { " (as chosen)" } else { "" };
        lines.push(count_line(provider.rows, &format!("{:?}: {reading}{why}", provider.name)));
    }
    lines.extend(mapping.doubts.iter().map(describe_doubt));
    if !mapping.is_whole_file {
        lines.push(format!("This goes by the first {}, and the file has more.", count_rows(mapping.rows)));
    }
    lines.join("\n")
}

fn describe_doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::UnknownProvider { name, rows } => {
            let flag = if name.contains(' ') { format!("'{name}=fcm'") } else { format!("{name}=fcm") };
            format!(
                "Rows for {name:?}: {}. If they hold FCM tokens, add --map {flag}; it also takes huawei, apns and none",
                HumanCount(*rows)
            )
        }
        doubt => format!("Note: {}", doubt.explain(wording)),
    }
}
