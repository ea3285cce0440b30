//! Registrations that an app's backend makes as they happen.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use anyhow::{Context, anyhow};

use super::{DeviceImport, Merged, Registration, changes::DeviceChanges};
use crate::{Fanfare, Refusal, Time, store::Writer};

/// One transaction takes them all, and must stay short.
const MOST_AT_ONCE: usize = 1000;

/// Lets calls that come at the same time share a transaction.
#[derive(Clone)]
pub struct Registrar {
    /// A call is its caller's, so the calls of those who have given up do not pile up during an outage.
    commits: Arc<Writer<Weak<Call>, Reply>>,
}

struct Call {
    fanfare: Fanfare,
    app: String,
    made_at: Time,
    registrations: Vec<Registration>,
}

/// The calls of one transaction, each with its position among the replies.
#[derive(Default)]
struct Group<'a> {
    calls: Vec<(usize, &'a Call)>,
    registrations: Vec<&'a Registration>,
}

type Reply = Result<Vec<Merged>, String>;

impl Registrar {
    /// The writer lives as long as any clone of this does.
    pub fn start() -> Self {
        Self { commits: Arc::new(Writer::spawn(MOST_AT_ONCE, commit)) }
    }

    /// Applies all the registrations in their order or, if one is unusable, none. One without a date is
    /// taken to be happening now, unlike a row of a file, whose age is unknown.
    pub async fn register(
        &self,
        fanfare: &Fanfare,
        app: &str,
        mut registrations: Vec<Registration>,
    ) -> anyhow::Result<Vec<Merged>> {
        if registrations.len() > MOST_AT_ONCE {
            let message =
                format!("at most {MOST_AT_ONCE} devices can be registered at once; import more as a file");
            return Err(Refusal::invalid("devices", message).into());
        }
        let now = fanfare.store.now();
        for (position, registration) in (1..).zip(&mut registrations) {
            if let Some((field, fault)) = registration.fault(now) {
                return Err(Refusal::invalid(field, format!("device {position}: {fault}")).into());
            }
            registration.updated_at.get_or_insert(now);
        }
        let call = Arc::new(Call { fanfare: fanfare.clone(), app: app.into(), made_at: now, registrations });
        let reply = self.commits.ask(Arc::downgrade(&call));
        reply.await.context("the writer has stopped")?.map_err(|error| anyhow!(error))
    }
}

/// Calls share an entry in the audit log too, so only those of one actor for one app go together.
async fn commit(calls: Vec<Weak<Call>>) -> Vec<Reply> {
    let calls = Vec::from_iter(calls.iter().map(Weak::upgrade));
    let mut by_caller = BTreeMap::<_, Vec<Group>>::new();
    for (position, call) in calls.iter().enumerate() {
        let Some(call) = call.as_deref() else { continue };
        let groups = by_caller.entry((&call.app, &call.fanfare.actor)).or_default();
        if groups
            .last()
            .is_none_or(|group| group.registrations.len() + call.registrations.len() > MOST_AT_ONCE)
        {
            groups.push(Group::default());
        }
        let group = groups.last_mut().expect("one has just been added");
        group.calls.push((position, call));
        group.registrations.extend(&call.registrations);
    }
    let mut replies = vec![Ok(Vec::new()); calls.len()];
    for group in by_caller.values().flatten() {
        let mut outcomes = store(group.calls[0].1, &group.registrations).await.map(Vec::into_iter);
        for (position, call) in &group.calls {
            replies[*position] = match &mut outcomes {
                Ok(outcomes) => Ok(outcomes.take(call.registrations.len()).collect()),
                Err(error) => Err(format!("cannot store devices: {error:#}")),
            };
        }
    }
    replies
}

/// What is retired here is dated by the `first` call, so that any call after that one can revive it.
async fn store(first: &Call, registrations: &[&Registration]) -> anyhow::Result<Vec<Merged>> {
    let Call { fanfare, app, made_at, .. } = first;
    let mut tx = fanfare.store.begin().await?;
    let mut changes = DeviceChanges::open(&mut tx, app, *made_at).await?;
    let outcomes = changes.register(&mut tx, registrations).await?;
    let displaced = changes.save(&mut tx).await?;
    let mut report = DeviceImport { rows: outcomes.len() as u64, displaced, ..DeviceImport::default() };
    (1..).zip(&outcomes).for_each(|(position, &outcome)| report.count(position, outcome));
    fanfare.audit(&mut tx, "device.register", &format!("app {app}"), (), report.counts()).await?;
    tx.commit().await?;
    Ok(outcomes)
}
