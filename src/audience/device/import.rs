//! Loads a file of registrations, in two passes that each write in key order.
//!
//! Devices are found both by token and by number, and no one order suits both: in either, the other
//! index would cost a page of disk for every row. So the first pass goes by token. It drops the rows
//! that change nothing and indexes the rest. The second goes by number and applies them.
//!
//! A refusal comes before any device changes. After a kill, each device is either as it was or as the
//! file has it, and importing the file again finishes the work.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fanfare_reader::{
    Options, Source,
    date::DateOrder,
    sort::{Item, Sorter},
};
use serde::{Deserialize, Serialize};

use super::{
    Columns, Merged,
    changes::DeviceChanges,
    file::{DeviceFile, DeviceRow},
    snapshot::Snapshot,
};
use crate::{
    Fanfare, Msisdn, Provider, Time,
    installation::on_own_thread,
    jobs::Progress,
    model::{Mapping, RowProblem},
    store::Bulk,
};

const TOKENS_PER_LOOK_UP: usize = 2000;
const PROBLEMS_KEPT: usize = 100;
const PROVIDER_NAMES_KEPT: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = DeviceImportOptions)]
pub struct ImportOptions {
    pub file: Options,
    pub columns: Columns,
    /// The provider of rows that name none.
    pub provider: Option<Provider>,
    /// What other names in the provider column stand for. The rows of one that stands for null are skipped.
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub map: BTreeMap<String, Option<Provider>>,
    pub date_order: Option<DateOrder>,
    /// The file is a complete snapshot, so devices that it lacks are retired.
    pub full: bool,
    /// Retire them even if they are more than a tenth.
    pub confirm: bool,
}

impl From<Options> for ImportOptions {
    fn from(file: Options) -> Self {
        Self { file, ..Self::default() }
    }
}

/// What came of a file. Each row is in exactly one of the counts from `added` to `skipped`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DeviceImport {
    pub rows: u64,
    pub added: u64,
    pub moved: u64,
    pub updated: u64,
    pub revived: u64,
    pub unchanged: u64,
    pub still_retired: u64,
    pub conflicts: u64,
    pub duplicates: u64,
    pub rejected: u64,
    pub unknown_provider: u64,
    /// Rows of a provider that was chosen not to be read.
    #[serde(default)]
    pub skipped: u64,
    /// Devices retired because their number has a newer customer or too many newer devices, or their phone a
    /// newer token.
    pub displaced: u64,
    /// Devices retired because a complete snapshot lacked them.
    pub missing: u64,
    /// The rows under each of the first few unknown names.
    pub unknown_providers: BTreeMap<String, u64>,
    /// The first of the rejected and conflicting rows.
    pub problems: BTreeSet<RowProblem>,
    /// How the columns and the providers' names were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<Mapping>,
}

impl DeviceImport {
    pub(super) fn count(&mut self, line: u64, outcome: Merged) {
        *match outcome {
            Merged::Added => &mut self.added,
            Merged::Moved => &mut self.moved,
            Merged::Updated => &mut self.updated,
            Merged::Revived => &mut self.revived,
            Merged::Unchanged => &mut self.unchanged,
            Merged::StillRetired => &mut self.still_retired,
            Merged::Conflict(conflict) => {
                self.note(line, conflict.to_string());
                &mut self.conflicts
            }
        } += 1;
    }

    pub(super) fn reject(&mut self, line: u64, cause: String) {
        self.rejected += 1;
        self.note(line, cause);
    }

    pub(super) fn count_unknown_provider(&mut self, name: &str) {
        self.unknown_provider += 1;
        let name: String = name.chars().take(24).flat_map(char::to_lowercase).collect();
        if self.unknown_providers.len() < PROVIDER_NAMES_KEPT || self.unknown_providers.contains_key(&name) {
            *self.unknown_providers.entry(name).or_default() += 1;
        }
    }

    fn note(&mut self, line: u64, cause: String) {
        self.problems.insert(RowProblem { line, cause });
        if self.problems.len() > PROBLEMS_KEPT {
            self.problems.pop_last();
        }
    }

    /// Without what quotes the file, which has no place in the audit log.
    pub(super) fn counts(&self) -> Self {
        Self { unknown_providers: BTreeMap::new(), problems: BTreeSet::new(), mapping: None, ..*self }
    }

    /// How many devices have been changed, apart from those that others displaced.
    fn stored(&self) -> u64 {
        self.added + self.moved + self.updated + self.revived + self.missing
    }
}

/// A row that changes something. A number's rows sort together with the latest last, so that it wins.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Change {
    order: (Msisdn, Option<Time>, u64),
    row: DeviceRow,
    is_new: bool,
}

impl Item for Change {
    fn weight(&self) -> usize {
        self.row.weight()
    }
}

pub async fn import(
    fanfare: &Fanfare,
    app: &str,
    source: Source,
    options: &ImportOptions,
    progress: &Progress,
) -> anyhow::Result<DeviceImport> {
    let app = app.to_owned();
    let options = options.clone();
    on_own_thread(fanfare, progress, async move |fanfare, progress| {
        let clock = fanfare.store.device_clock().await?;
        let mut run = Run { fanfare, app: &app, progress, clock, report: DeviceImport::default() };
        let mut snapshot = options.full.then(|| Snapshot::new(fanfare, &app));
        let file = DeviceFile::read(fanfare, &app, source, &options, &mut run.report, progress)?;
        let changes = run.find_changes(file, snapshot.as_mut()).await?;
        if let Some(snapshot) = snapshot.as_ref().filter(|_| !options.confirm) {
            snapshot.check_loss(progress).await?;
        }

        // What was applied before a cancellation stays, so it is recorded all the same.
        let applied = run.apply(changes, snapshot).await;
        let report = run.report;
        let subject = format!("app {app}");
        fanfare.audit_import("device.import", &subject, report.counts(), report.stored(), &applied).await?;
        applied.map(|()| report)
    })
    .await
}

struct Run<'a> {
    fanfare: &'a Fanfare,
    app: &'a str,
    progress: &'a Progress,
    /// What the device clock would say if nobody else had changed a registration since the import began.
    clock: i64,
    report: DeviceImport,
}

impl Run<'_> {
    /// The pass by token. It reads without a lock, so the second pass checks what it found.
    async fn find_changes(
        &mut self,
        mut file: DeviceFile,
        mut snapshot: Option<&mut Snapshot<'_>>,
    ) -> anyhow::Result<Sorter<Change>> {
        let store = &self.fanfare.store;
        let mut bulk = Bulk::new(store);
        let mut changes = Sorter::new();
        let mut entries = Vec::new();
        while file.taken < file.usable {
            let rows = file.batch(TOKENS_PER_LOOK_UP, &mut self.report)?;
            let hashes: Vec<_> = rows.iter().map(|row| row.hash).collect();
            let known = store.devices_by_hash(self.app, &hashes).await?;
            snapshot.iter_mut().for_each(|snapshot| snapshot.mark(&known));

            let known: HashMap<_, _> = known.iter().map(|device| (device.token.as_str(), device)).collect();
            let now = store.now();
            for row in rows {
                let new = &row.registration;
                let known = known.get(new.token.as_str()).copied();
                if let (outcome, None) = new.merge(known, now) {
                    self.report.count(row.line, outcome);
                    continue;
                }
                entries.extend(known.is_none().then_some((row.hash, new.msisdn)));
                changes.push(Change {
                    order: (new.msisdn, new.updated_at, row.line),
                    is_new: known.is_none(),
                    row,
                })?;
            }
            while entries.len() >= bulk.rows() || file.taken == file.usable && !entries.is_empty() {
                let batch: Vec<_> = entries.drain(..bulk.rows().min(entries.len())).collect();
                let mut tx = bulk.begin().await?;
                tx.index_tokens(&batch).await?;
                bulk.commit(tx).await?;
            }
            self.progress.report("comparing", file.taken, Some(file.usable))?;
        }
        while let Some(snapshot) = &mut snapshot
            && file.mentioned.peek().is_some()
        {
            snapshot
                .mark(&store.devices_by_hash(self.app, &file.mentioned.batch(TOKENS_PER_LOOK_UP)?).await?);
            self.progress.report("comparing", file.taken, Some(file.usable))?;
        }
        Ok(changes)
    }

    /// The pass by number.
    async fn apply(&mut self, changes: Sorter<Change>, snapshot: Option<Snapshot<'_>>) -> anyhow::Result<()> {
        let store = &self.fanfare.store;
        let mut bulk = Bulk::new(store);
        let mut done = 0;
        let total = changes.count();
        let mut changes = changes.sorted()?;
        while done < total {
            let batch = changes.batch(bulk.rows())?;
            let registrations: Vec<_> = batch.iter().map(|change| &change.row.registration).collect();
            let mut tx = bulk.begin().await?;
            let mut devices = DeviceChanges::open(&mut tx, self.app, store.now()).await?;
            // This spares a first load its only reads and writes that are out of key order.
            self.clock += 1;
            devices.is_foreseen = devices.clock == self.clock && batch.iter().all(|change| change.is_new);
            let outcomes = devices.register(&mut tx, &registrations).await?;
            let displaced = devices.save(&mut tx).await?;
            let stored = outcomes.iter().filter(|outcome| {
                matches!(outcome, Merged::Added | Merged::Moved | Merged::Updated | Merged::Revived)
            });
            self.progress.count_stored(&mut tx, stored.count() as u64).await?;
            bulk.commit(tx).await?;

            self.report.displaced += displaced;
            batch
                .iter()
                .zip(outcomes)
                .for_each(|(change, outcome)| self.report.count(change.row.line, outcome));
            done += batch.len() as u64;
            self.progress.report("storing", done, Some(total))?;
        }
        match snapshot {
            Some(snapshot) => snapshot.retire_missing(&mut self.report.missing, self.progress).await,
            None => Ok(()),
        }
    }
}
