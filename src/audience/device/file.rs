//! A device file, read to its end and sorted by token, before anything is stored.

use fanfare_reader::{
    Layout, Numbers, Source, Table,
    date::DateOrder,
    sort::{Item, Sorted, Sorter},
};
use serde::{Deserialize, Serialize};

use super::{
    Conflict, DeviceImport, DeviceSurvey, ImportOptions, Merged, Registration, RowReader, row::Unusable,
};
use crate::{Fanfare, Time, jobs::Progress, model::token_hash};

/// A usable row. Rows of one token sort together, in the order of the token index.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct DeviceRow {
    pub hash: i64,
    pub registration: Registration,
    pub line: u64,
    /// Its date if the file turns out to put the month first. Until then it holds the other reading.
    month_first: Option<Time>,
}

impl Item for DeviceRow {
    fn weight(&self) -> usize {
        let Registration { token, customer_id, device_id, retired_cause, .. } = &self.registration;
        token.len()
            + [customer_id, device_id, retired_cause].into_iter().flatten().map(String::len).sum::<usize>()
    }
}

pub(super) struct DeviceFile {
    rows: Sorted<DeviceRow>,
    order: Option<DateOrder>,
    /// The tokens of unusable rows. A snapshot that has a bad row for a token does not lack that token.
    pub mentioned: Sorted<i64>,
    pub usable: u64,
    pub taken: u64,
}

impl DeviceFile {
    pub fn read(
        fanfare: &Fanfare,
        app: &str,
        source: Source,
        options: &ImportOptions,
        report: &mut DeviceImport,
        progress: &Progress,
    ) -> anyhow::Result<Self> {
        let table = Table::open(source, &fanfare.config.reading(&options.file), progress.clone())?;
        let layout = Layout::of(&table, &options.file)?;
        let mut survey = DeviceSurvey::new(fanfare, options, &table, &layout)?;
        let mut reader = RowReader::new(fanfare, options, &survey.assigned)?;
        let mut numbers = Numbers::new(table, layout);
        let mut rows = Sorter::new();
        let mut mentioned = Sorter::new();
        for entry in numbers.by_ref() {
            let entry = entry?;
            let line = entry.row.line;
            let hash = token_hash(app, reader.token(&entry));
            survey.add(&entry.row);
            report.rows += 1;
            match reader.registration(&entry) {
                Ok((registration, month_first)) => {
                    rows.push(DeviceRow { hash, registration, line, month_first })?
                }
                Err(unusable) => {
                    mentioned.push(hash)?;
                    match unusable {
                        Unusable::Provider(name) => report.count_unknown_provider(name),
                        Unusable::Skipped => report.skipped += 1,
                        Unusable::NoProvider | Unusable::Row(_) => report.reject(line, unusable.to_string()),
                    }
                }
            }
        }
        let order = reader.date_order()?;
        report.mapping = Some(survey.finish(&numbers.layout, true));
        Ok(Self {
            usable: rows.count(),
            taken: 0,
            rows: rows.sorted()?,
            mentioned: mentioned.sorted()?,
            order,
        })
    }

    /// The latest row of each of the next tokens. Their other rows are counted, and go no further.
    pub fn batch(&mut self, tokens: usize, report: &mut DeviceImport) -> anyhow::Result<Vec<DeviceRow>> {
        let mut batch = Vec::new();
        while batch.len() < tokens
            && let Some(mut latest) = self.pop_if(|_| true)?
        {
            while let Some(mut other) =
                self.pop_if(|next| next.registration.token == latest.registration.token)?
            {
                if (other.registration.updated_at, other.line) > (latest.registration.updated_at, latest.line)
                {
                    std::mem::swap(&mut other, &mut latest);
                }
                let lost = &other.registration;
                let won = &latest.registration;
                if lost.msisdn != won.msisdn && lost.updated_at < won.updated_at {
                    report.count(other.line, Merged::Conflict(Conflict::LaterRegistration));
                } else {
                    report.duplicates += 1;
                }
            }
            batch.push(latest);
        }
        Ok(batch)
    }

    fn pop_if(&mut self, wanted: impl FnOnce(&DeviceRow) -> bool) -> anyhow::Result<Option<DeviceRow>> {
        let Some(mut row) = self.rows.pop_if(wanted)? else { return Ok(None) };
        self.taken += 1;
        if self.order == Some(DateOrder::Mdy) {
            row.registration.updated_at = row.month_first.or(row.registration.updated_at);
        }
        Ok(Some(row))
    }
}
