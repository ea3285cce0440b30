//! Turns one row of a device file into a registration.

use fanfare_reader::{
    NumberRow, Unreadable,
    date::{DateOrder, Reading},
    is_absent,
};

use super::{ImportOptions, Registration, columns::column_of, providers::Meaning};
use crate::{
    Fanfare, Provider, Time,
    audience::survey::Assignment,
    model::{ColumnRole, Retirement},
};

/// Why a row gives no registration.
#[derive(Debug, thiserror::Error)]
pub enum Unusable<'a> {
    #[error("unknown provider")]
    Provider(&'a str),
    #[error("its provider is skipped")]
    Skipped,
    #[error("no provider, and none was given for such rows")]
    NoProvider,
    #[error("{0}")]
    Row(String),
}

impl Unusable<'_> {
    /// The cause, unless it lies in the row's provider, of which a mapping tells by itself.
    pub fn rejection(&self) -> Option<&str> {
        if let Self::Row(cause) = self { Some(cause) } else { None }
    }
}

struct Positions {
    token: usize,
    provider: Option<usize>,
    updated_at: Option<usize>,
    customer_id: Option<usize>,
    device_id: Option<usize>,
    state: Option<usize>,
    cause: Option<usize>,
}

pub struct RowReader<'a> {
    fanfare: &'a Fanfare,
    options: &'a ImportOptions,
    at: Positions,
    now: Time,
    dates: Dates,
}

impl<'a> RowReader<'a> {
    pub(in crate::audience) fn new(
        fanfare: &'a Fanfare,
        options: &'a ImportOptions,
        assigned: &[Assignment],
    ) -> Result<Self, Unreadable> {
        let column = |role| column_of(role, assigned);
        let at = Positions {
            token: column(ColumnRole::Token).ok_or(Unreadable::NoTokenColumn)?,
            provider: column(ColumnRole::Provider),
            updated_at: column(ColumnRole::UpdatedAt),
            customer_id: column(ColumnRole::CustomerId),
            device_id: column(ColumnRole::DeviceId),
            state: column(ColumnRole::State),
            cause: column(ColumnRole::Cause),
        };
        if at.provider.is_none() && options.provider.is_none() {
            return Err(Unreadable::NoProviderColumn);
        }
        Ok(Self { fanfare, options, at, now: fanfare.store.now(), dates: Dates::default() })
    }

    pub fn token<'e>(&self, entry: &'e NumberRow) -> &'e str {
        entry.row.cell(self.at.token)
    }

    /// The order of day and month, by the options or else by the rows so far.
    pub fn date_order(self) -> Result<Option<DateOrder>, Unreadable> {
        self.options.date_order.map_or_else(|| self.dates.order(), |order| Ok(Some(order)))
    }

    /// A row's registration, and the other reading of its date if that has two.
    pub fn registration<'e>(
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
        let Some(name) = cell else { return self.options.provider.ok_or(Unusable::NoProvider) };
        match self.options.meaning_of(name) {
            Meaning::Unknown => Err(Unusable::Provider(name)),
            meaning => meaning.provider().ok_or(Unusable::Skipped),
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
