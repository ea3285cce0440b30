//! Numbers that get no promotions, from any app.

use fanfare_reader::{Numbers, Options, Source, sort::Sorter};
use serde::{Deserialize, Serialize};

use crate::{
    Fanfare, Msisdn, Time,
    installation::{Export, export, on_own_thread},
    jobs::Progress,
    model::RowProblem,
    store::Bulk,
};

const PAGE: usize = 5000;
const PROBLEMS_KEPT: usize = 100;

/// What came of a file: `rows = added + already + rejected`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = OptOutImport)]
pub struct Imported {
    pub rows: u64,
    pub added: u64,
    /// Rows whose number had opted out before, or came earlier in the file.
    pub already: u64,
    pub rejected: u64,
    /// The first of the rejected rows.
    pub problems: Vec<RowProblem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct OptOut {
    pub msisdn: Msisdn,
    /// Since when, if it has opted out.
    pub opted_out_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Serialize, utoipa::ToSchema)]
pub struct OptOutCount {
    pub count: u64,
}

/// Adds a file's numbers, and removes none.
pub async fn import(
    fanfare: &Fanfare,
    source: Source,
    options: &Options,
    progress: &Progress,
) -> anyhow::Result<Imported> {
    let options = fanfare.config.reading(options);
    on_own_thread(fanfare, progress, async move |fanfare, progress| {
        let mut imported = Imported::default();
        let mut sorter = Sorter::new();
        for entry in Numbers::open(source, &options, progress.clone())? {
            let entry = entry?;
            imported.rows += 1;
            match entry.number {
                Ok(number) => sorter.push(number)?,
                Err(fault) if imported.problems.len() < PROBLEMS_KEPT => {
                    imported.problems.push(RowProblem { line: entry.row.line, cause: fault.to_string() });
                }
                Err(_) => {}
            }
        }
        imported.rejected = imported.rows - sorter.count();
        let stored = store(fanfare, sorter, &mut imported, progress).await;
        fanfare.audit_import("opt_out.import", "opt-outs", &imported, imported.added, &stored).await?;
        stored.map(|()| imported)
    })
    .await
}

async fn store(
    fanfare: &Fanfare,
    numbers: Sorter<Msisdn>,
    imported: &mut Imported,
    progress: &Progress,
) -> anyhow::Result<()> {
    let total = numbers.count();
    let mut sorted = numbers.sorted()?;
    let mut bulk = Bulk::new(&fanfare.store);
    while imported.added + imported.already < total {
        let numbers = sorted.batch(bulk.rows())?;
        let mut tx = bulk.begin().await?;
        let added = tx.add_opt_outs(&numbers, fanfare.store.now()).await?;
        progress.count_stored(&mut tx, added).await?;
        bulk.commit(tx).await?;
        imported.added += added;
        imported.already += numbers.len() as u64 - added;
        progress.report("storing", imported.added + imported.already, Some(total))?;
    }
    Ok(())
}

pub async fn count(fanfare: &Fanfare) -> anyhow::Result<OptOutCount> {
    Ok(OptOutCount { count: fanfare.store.count_opt_outs().await?.try_into()? })
}

pub async fn add(fanfare: &Fanfare, msisdn: Msisdn) -> anyhow::Result<OptOut> {
    let mut tx = fanfare.store.begin().await?;
    let was_out = tx.add_opt_outs(&[msisdn], fanfare.store.now()).await? == 0;
    fanfare.audit(&mut tx, "opt_out.add", &format!("{msisdn:?}"), was_out, true).await?;
    tx.commit().await?;
    find(fanfare, msisdn).await
}

pub async fn remove(fanfare: &Fanfare, msisdn: Msisdn) -> anyhow::Result<OptOut> {
    let mut tx = fanfare.store.begin().await?;
    let was_out = tx.remove_opt_out(msisdn).await?;
    fanfare.audit(&mut tx, "opt_out.remove", &format!("{msisdn:?}"), was_out, false).await?;
    tx.commit().await?;
    find(fanfare, msisdn).await
}

pub async fn find(fanfare: &Fanfare, msisdn: Msisdn) -> anyhow::Result<OptOut> {
    let next = fanfare.store.opt_outs(Msisdn(msisdn.0 - 1), 1).await?.pop();
    Ok(OptOut { msisdn, opted_out_at: next.filter(|(number, _)| *number == msisdn).map(|(_, at)| at) })
}

/// CSV in order of number.
pub fn export(fanfare: &Fanfare) -> Export {
    let store = fanfare.store.clone();
    let page = move |after: Option<Msisdn>| {
        let store = store.clone();
        async move { store.opt_outs(after.unwrap_or(Msisdn::BEFORE_ALL), PAGE).await }
    };
    let pages = export::pages(|row: &(Msisdn, Time)| row.0, page);
    Export::csv("opt_out.export", "opt-outs", &["msisdn", "opted_out_at"], pages, |page, (number, at)| {
        page.row(*number, &[&at.to_string()])
    })
}
