//! A device file, read to its end and sorted by token, before anything is stored.

use fanfare_reader::{
    Layout, NumberRow, Numbers, Source, Table, Unreadable,
    date::{DateOrder, Reading},
    is_absent,
    sort::{Item, Sorted, Sorter},
};
use serde::{Deserialize, Serialize};

use super::{Conflict, DeviceImport, ImportOptions, Merged, Registration, columns::Positions};
use crate::{
    Fanfare, Provider, Time,
    jobs::Progress,
    model::{Retirement, token_hash},
};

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
        let layout = Layout::find(&table, options.file.column.as_deref())?;
        let at = options.columns.find(&table, &layout, |cell| options.provider_named(cell).is_some())?;
        if at.provider.is_none() && options.provider.is_none() {
            return Err(Unreadable::NoProviderColumn.into());
        }

        let mut reader = Reader { fanfare, options, at, now: fanfare.store.now(), dates: Dates::default() };
        let mut rows = Sorter::new();
        let mut mentioned = Sorter::new();
        for entry in Numbers::new(table, layout) {
            let entry = entry?;
            let line = entry.row.line;
            let hash = token_hash(app, entry.row.cell(reader.at.token));
            report.rows += 1;
            match reader.registration(&entry) {
                Ok((registration, month_first)) => {
                    rows.push(DeviceRow { hash, registration, line, month_first })?
                }
                Err(unusable) => {
                    mentioned.push(hash)?;
                    match unusable {
                        Unusable::Provider(name) => report.count_unknown_provider(name),
                        Unusable::Row(cause) => report.reject(line, cause),
                    }
                }
            }
        }
        let order = options.date_order.map_or_else(|| reader.dates.order(), |order| Ok(Some(order)))?;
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

enum Unusable<'a> {
    Provider(&'a str),
    Row(String),
}

struct Reader<'a> {
    fanfare: &'a Fanfare,
    options: &'a ImportOptions,
    at: Positions,
    now: Time,
    dates: Dates,
}

impl Reader<'_> {
    /// A row's registration, and the other reading of its date if that has two.
    fn registration<'e>(
        &mut self,
        entry: &'e NumberRow,
    ) -> Result<(Registration, Option<Time>), Unusable<'e>> {
        let cell = |at: Option<usize>| at.map(|at| entry.row.cell(at)).filter(|cell| !is_absent(cell));
        let msisdn = entry.number.map_err(|fault| Unusable::Row(fault.to_string()))?;
        let token = cell(Some(self.at.token)).ok_or_else(|| Unusable::Row("no token".into()))?;
        let provider = self.provider(cell(self.at.provider))?;
        let (updated_at, month_first) = match cell(self.at.updated_at) {
            // MySQL's way of having no date.
            Some(text) if !text.starts_with("0000-00-00") => self.date(entry.row.line, text)?,
            _ => (None, None),
        };
        let is_retired = cell(self.at.state).is_some_and(|state| state.eq_ignore_ascii_case("retired"));
        let mut registration = Registration {
            // Of two readings, it is enough that one has come to pass.
            updated_at: month_first.map_or(updated_at, |other| updated_at.min(Some(other))),
            customer_id: cell(self.at.customer_id).map(id),
            device_id: cell(self.at.device_id).map(id),
            retired_cause: is_retired.then(|| cell(self.at.cause).unwrap_or(Retirement::REMOVED).into()),
            ..Registration::new(msisdn, provider, token)
        };
        if let Some((_, fault)) = registration.fault(self.now) {
            return Err(Unusable::Row(fault.into()));
        }
        registration.updated_at = updated_at;
        Ok((registration, month_first))
    }

    fn provider<'e>(&self, cell: Option<&'e str>) -> Result<Provider, Unusable<'e>> {
        match cell {
            Some(name) => self.options.provider_named(name).ok_or(Unusable::Provider(name)),
            None => self
                .options
                .provider
                .ok_or_else(|| Unusable::Row("no provider, and none was given for such rows".into())),
        }
    }

    fn date(&mut self, line: u64, text: &str) -> Result<(Option<Time>, Option<Time>), Unusable<'static>> {
        let wanted = self.options.date_order;
        match Reading::of(text, &self.fanfare.config.time_zone) {
            Some(Reading::Certain(time)) => Ok((Some(time.into()), None)),
            Some(Reading::Only(order, time)) if wanted.is_none_or(|wanted| wanted == order) => {
                *if order == DateOrder::Dmy {
                    &mut self.dates.day_first
                } else {
                    &mut self.dates.month_first
                } = true;
                Ok((Some(time.into()), None))
            }
            Some(Reading::Either { day_first, month_first }) => {
                self.dates.doubt.get_or_insert_with(|| Unreadable::DateOrder { line, cell: text.into() });
                Ok((Some(day_first.into()), Some(month_first.into())))
            }
            _ => Err(Unusable::Row(format!("{:?} is not a date", text.chars().take(40).collect::<String>()))),
        }
    }
}

/// A tool that holds ids as floats writes `1001.0`, which must not pass for another customer than `1001`.
fn id(cell: &str) -> String {
    cell.strip_suffix(".0").filter(|whole| whole.parse::<u64>().is_ok()).unwrap_or(cell).into()
}

/// What a file's dates have shown of their order.
#[derive(Default)]
struct Dates {
    day_first: bool,
    month_first: bool,
    /// The first date with two readings.
    doubt: Option<Unreadable>,
}

impl Dates {
    fn order(self) -> Result<Option<DateOrder>, Unreadable> {
        match (self.day_first, self.month_first) {
            (true, false) => Ok(Some(DateOrder::Dmy)),
            (false, true) => Ok(Some(DateOrder::Mdy)),
            _ => self.doubt.map_or(Ok(None), Err),
        }
    }
}
