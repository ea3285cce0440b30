//! Whether a campaign's translations meet the values of its list's language column.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    CompiledContent, RecipientRow,
    columns::{Columns, folded},
    headcount,
    preview::{PAGE, SAMPLE},
};
use crate::{
    Fanfare, Msisdn, Refusal,
    jobs::Progress,
    model::{Content, List},
};

/// A value of the language column, and how many of the rows that were read have it.
pub struct LanguageValue {
    pub value: String,
    pub rows: u64,
}

/// The values of a column in the list's first [`SAMPLE`] rows, the commonest first.
pub async fn language_values(
    fanfare: &Fanfare,
    list: &List,
    column: &str,
) -> anyhow::Result<Vec<LanguageValue>> {
    let Some(column) = Columns::new(&list.summary.columns).position(column) else { return Ok(Vec::new()) };
    let mut counts = BTreeMap::<String, u64>::new();
    for row in &fanfare.store.rows_after(list.id, Msisdn::BEFORE_ALL, SAMPLE, &[column].into()).await? {
        *counts.entry(RecipientRow::of(row).cell(column).trim().into()).or_default() += 1;
    }
    let mut values = Vec::from_iter(counts.into_iter().map(|(value, rows)| LanguageValue { value, rows }));
    values.sort_by_key(|value| Reverse(value.rows));
    Ok(values)
}

/// Refuses a translation that no row chooses, unless its name is a language code: a text may well have more
/// languages than one list. What the `old` content had is let be.
pub(super) async fn expect_chosen(
    fanfare: &Fanfare,
    list: &List,
    content: &Content,
    compiled: &CompiledContent,
    old: Option<&Content>,
) -> anyhow::Result<()> {
    let Some(column) = &content.language_column else { return Ok(()) };
    let old = old.filter(|old| old.language_column == content.language_column);
    let is_new = |name: &&String| old.is_none_or(|old| !old.translations.contains_key(*name));
    let mut unseen =
        Vec::from_iter(content.translations.keys().filter(is_new).filter(|name| !is_code(name)).cloned());
    let columns = compiled.columns();
    let mut after = Some(Msisdn::BEFORE_ALL);
    let mut read = 0;
    let mut turn = None;
    while let Some(from) = after.filter(|_| !unseen.is_empty()) {
        if read == SAMPLE {
            turn = headcount::turn(list.summary.total, &Progress::default()).await?;
        }
        let rows = fanfare.store.rows_after(list.id, from, PAGE, &columns).await?;
        after = rows.last().map(|(msisdn, _)| *msisdn);
        read += rows.len();
        for language in rows.iter().filter_map(|row| compiled.language_of(RecipientRow::of(row))) {
            unseen.retain(|name| name != language);
        }
    }
    drop(turn);
    let Some(name) = unseen.first() else { return Ok(()) };
    let values = language_values(fanfare, list, column).await?;
    let commonest = Vec::from_iter(
        values
            .iter()
            .filter(|it| !it.value.is_empty())
            .take(8)
            .map(|it| format!("{:?}", format!("{:.40}", it.value))),
    );
    let message =
        format!("no row has that language; write it as the column {column:?} does: {}", commonest.join(", "));
    Err(Refusal::invalid("language", message).in_translation(Some(name)).into())
}

/// Such as `ur`, `fil` or `zh-Hant-TW`.
fn is_code(name: &str) -> bool {
    let name = folded(name);
    let mut parts = name.split('-');
    parts
        .next()
        .is_some_and(|first| matches!(first.len(), 2..=3) && first.bytes().all(|b| b.is_ascii_lowercase()))
        && parts.all(|part| matches!(part.len(), 2..=8) && part.bytes().all(|b| b.is_ascii_alphanumeric()))
}
