//! Carries over to a restored copy what must not be undone, from the database that it replaces.
//!
//! That database may be damaged, empty, or the result of another restore. So nothing is taken away merely
//! because it is missing there: its audit log must show that somebody took it away.

mod access;
mod opt_outs;

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use serde::Serialize;

use crate::{
    Fanfare, Store, Time,
    model::{AuditEntry, AuditFilter},
    upkeep::erasure,
};

#[derive(Debug, Default, Serialize)]
pub struct Carried {
    pub erasures: usize,
    pub opt_outs: u64,
    pub opt_ins: u64,
    pub revoked_keys: Vec<String>,
    pub removed_users: Vec<String>,
    /// Those with another password or role.
    pub changed_users: Vec<String>,
    /// What could not be carried over, and what to do about it.
    pub left: Vec<String>,
}

struct Carry<'a> {
    old: &'a Store,
    copy: &'a Fanfare,
    /// Whether the old database had everything that the copy has.
    is_continuation: bool,
    /// The action and subject of each of its audit entries since the copy.
    actions: BTreeSet<(String, String)>,
    carried: Carried,
}

/// A failure of the old database, which unlike one of the copy does not stop the restore.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Damaged(sqlx::Error);

/// The last thing that happened in a copy. Ask before changing it.
pub async fn last_entry(copy: &Store) -> sqlx::Result<Option<AuditEntry>> {
    Ok(copy.audit_entries(&AuditFilter::default(), None, 1).await?.pop())
}

pub async fn carry_over(
    replaced: &Path,
    copy: &Fanfare,
    last: Option<AuditEntry>,
) -> anyhow::Result<Carried> {
    let old = match Store::open_to_read(replaced).await {
        Ok(old) => old,
        Err(error) => {
            let fault = match replaced.exists() {
                true => format!("The old database cannot be read ({error})"),
                false => "There was no old database".into(),
            };
            let left = format!(
                "{fault}, so nothing was carried over. Repeat the erasures, opt-outs, revocations of keys and \
                 changes to users since the backup."
            );
            return Ok(Carried { left: vec![left], ..Carried::default() });
        }
    };
    let mut carry = Carry {
        old: &old,
        copy,
        is_continuation: false,
        actions: BTreeSet::new(),
        carried: Carried::default(),
    };
    let result = carry.everything(last).await;
    old.close().await;
    result.map(|()| carry.carried)
}

impl Carry<'_> {
    async fn everything(&mut self, last: Option<AuditEntry>) -> anyhow::Result<()> {
        let result = self.read_audit_log(last).await;
        self.note("opt-ins and changes to keys and users", result)?;
        let result = self.erasures().await;
        self.note("erasures", result)?;
        let result = self.opt_outs().await;
        self.note("opt-outs", result)?;
        let result = self.keys().await;
        self.note("keys", result)?;
        let result = self.users().await;
        self.note("users", result)
    }

    fn note(&mut self, part: &str, result: anyhow::Result<()>) -> anyhow::Result<()> {
        let Err(error) = result else { return Ok(()) };
        let Damaged(error) = error.downcast()?;
        self.carried.left.push(format!(
            "The old database's {part} cannot be read ({error}). Repeat by hand what changed since the backup."
        ));
        Ok(())
    }

    fn has_happened(&self, action: &str, subject: &str) -> bool {
        self.actions.contains(&(action.into(), subject.into()))
    }

    async fn read_audit_log(&mut self, last: Option<AuditEntry>) -> anyhow::Result<()> {
        let (id, at) = last.as_ref().map_or((0, Time(0)), |last| (last.id, last.at));
        let theirs =
            self.old.audit_entries(&AuditFilter::default(), Some(id + 1), 1).await.map_err(Damaged)?;
        let identity = |entry: &AuditEntry| (entry.id, entry.at, entry.action.clone(), entry.subject.clone());
        self.is_continuation = theirs.first().map(identity) == last.as_ref().map(identity);
        if !self.is_continuation {
            self.carried.left.push(
                "The old database does not continue this backup, so it may lack some of what happened since, \
                 and no opt-in was carried over."
                    .into(),
            );
        }
        // Where ids can be compared, they do not depend on the clock.
        let since = if self.is_continuation { (id, Time(0)) } else { (0, at) };
        let mut unremembered = Vec::new();
        for (action, subject, has_new_value) in self.old.withdrawals_since(since).await.map_err(Damaged)? {
            if action == "number.erase" && !has_new_value {
                unremembered.push(subject.clone());
            }
            self.actions.insert((action, subject));
        }
        if !unremembered.is_empty() {
            let numbers = unremembered.join(", ");
            self.carried
                .left
                .push(format!("An older Fanfare erased {numbers}, and kept no hash. Erase them again."));
        }
        Ok(())
    }

    /// An erasure that the copy knows of is older than it, and the person may have come back before it was made.
    async fn erasures(&mut self) -> anyhow::Result<()> {
        let known = self.copy.store.erasures().await?;
        let known = HashMap::<_, _>::from_iter(known.iter().map(|it| (&it.digest, it.at)));
        let mut since = self.old.erasures().await.map_err(Damaged)?;
        since.retain(|erasure| known.get(&erasure.digest).is_none_or(|at| *at < erasure.at));
        self.carried.erasures = since.len();
        erasure::repeat(self.copy, since).await
    }
}
