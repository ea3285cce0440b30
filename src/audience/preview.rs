//! What an import would make of a file, going by its start. Nothing is stored.

use fanfare_reader::{NumberRow, Numbers, Preview, Source, Unreadable, Watcher, open_with_preview};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    device::{DeviceSurvey, ImportOptions, RowReader},
    survey::Survey,
};
use crate::{
    Fanfare,
    model::{ColumnRole, Doubt, Mapping},
};

/// A page asks again at every choice, so a preview must be quick whatever the file's size.
const MOST_ROWS: usize = 20_000;
const MOST_BYTES: usize = 16 << 20;

/// What a file is to be imported as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Purpose {
    #[default]
    List,
    Devices,
    OptOuts,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct FilePreview {
    #[serde(flatten)]
    pub start: Preview,
    /// There is none until the column of numbers is known.
    pub mapping: Option<Mapping>,
}

/// It blocks. Of the `options`, a list and opt-outs take only `file`.
pub fn read(
    fanfare: &Fanfare,
    source: Source,
    purpose: Purpose,
    options: &ImportOptions,
    watcher: impl Watcher,
) -> anyhow::Result<FilePreview> {
    let (start, opened) = open_with_preview(source, &fanfare.config.reading(&options.file), watcher)?;
    let mut preview = FilePreview { start, mapping: None };
    let Some((table, layout)) = opened else { return Ok(preview) };
    let mut rejections = Rejections::default();
    let mut mapping = if purpose == Purpose::Devices {
        let Some(mut survey) = preview.unless_refused(DeviceSurvey::new(fanfare, options, &table, &layout))
        else {
            return Ok(preview);
        };
        // Without a column of tokens or of providers, the columns are still shown to choose from.
        let mut reader = preview.unless_refused(RowReader::new(fanfare, options, &survey.assigned));
        let mut numbers = Numbers::new(table, layout);
        let is_whole_file = preview.scan(&mut numbers, |entry| {
            survey.add(&entry.row);
            let unusable = reader.as_mut()?.registration(entry).err()?;
            rejections.add(entry.row.line, unusable.rejection());
            Some(unusable.to_string())
        })?;
        let mut mapping = survey.finish(&numbers.layout, is_whole_file);
        match reader.map(RowReader::date_order) {
            Some(Err(_)) if !is_whole_file => mapping.doubts.push(Doubt::DateOrder),
            Some(order) => drop(preview.unless_refused(order)),
            None => {}
        }
        mapping
    } else {
        let rest = (purpose == Purpose::List).then_some(ColumnRole::Text);
        let mut survey = Survey::new(&layout, &options.file, &[], rest);
        let mut numbers = Numbers::new(table, layout);
        let is_whole_file = preview.scan(&mut numbers, |entry| {
            survey.add(&entry.row);
            let cause = entry.number.err()?.to_string();
            rejections.add(entry.row.line, Some(&cause));
            Some(cause)
        })?;
        survey.finish(&numbers.layout, is_whole_file)
    };
    mapping.doubts.extend(rejections.0);
    Ok(FilePreview { mapping: Some(mapping), ..preview })
}

impl FilePreview {
    /// Hands the first rows to `judge`, which says why one would be left out. Returns whether they were all.
    fn scan(
        &mut self,
        numbers: &mut Numbers,
        mut judge: impl FnMut(&NumberRow) -> Option<String>,
    ) -> anyhow::Result<bool> {
        let mut bytes = 0;
        for (index, entry) in numbers.enumerate() {
            let entry = match entry {
                Ok(_) if index == MOST_ROWS || bytes > MOST_BYTES => return Ok(false),
                Ok(entry) => entry,
                Err(error) => {
                    let unreadable: Unreadable = error.downcast()?;
                    let has_broken_off =
                        matches!(unreadable, Unreadable::Damaged(_) | Unreadable::OverLimit(_));
                    self.start.unreadable.get_or_insert(unreadable);
                    return Ok(!has_broken_off);
                }
            };
            bytes += entry.row.weight();
            let cause = judge(&entry);
            if let Some(shown) = self.start.rows.get_mut(index).filter(|_| cause.is_some()) {
                shown.cause = cause;
            }
        }
        Ok(true)
    }

    /// The first refusal is the one that is shown.
    fn unless_refused<T>(&mut self, result: Result<T, Unreadable>) -> Option<T> {
        result.map_err(|unreadable| self.start.unreadable.get_or_insert(unreadable)).ok()
    }
}

#[derive(Default)]
struct Rejections(Option<Doubt>);

impl Rejections {
    fn add(&mut self, line: u64, cause: Option<&str>) {
        match (&mut self.0, cause) {
            (Some(Doubt::Rejected { rows, .. }), Some(_)) => *rows += 1,
            (_, Some(cause)) => {
                self.0 = Some(Doubt::Rejected { rows: 1, first_line: line, first_cause: cause.into() });
            }
            (_, None) => {}
        }
    }
}
