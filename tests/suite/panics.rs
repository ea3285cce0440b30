//! A task that panics in the middle of sending.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use fanfare::model::State;
use fanfare_sandbox::{Faults, WindowQuota};
use parking_lot::Mutex;
use tracing::{Dispatch, Event, Subscriber, field::Field};
use tracing_subscriber::{Layer, Registry, layer::Context, prelude::*};

use crate::harness::{Db, rig::Rig};

/// Keeps the log's messages, and panics in the first task that says that it has been throttled.
#[derive(Clone, Default)]
struct Tripwire {
    messages: Arc<Mutex<Vec<String>>>,
    has_tripped: Arc<AtomicBool>,
}

impl<S: Subscriber> Layer<S> for Tripwire {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if !event.metadata().target().starts_with("fanfare::send") {
            return;
        }
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            let text = format!("{value:?}");
            assert!(text != "lane stopped" || self.has_tripped.swap(true, Relaxed), "the test's own panic");
            self.messages.lock().extend((field.name() == "message").then_some(text));
        });
    }
}

/// The daemon runs on the test's one thread, which is where the tripwire listens.
#[tokio::test]
async fn a_senders_panic_is_logged_and_its_work_returns() {
    let rig = Rig::new(Db::Sqlite, 2000, &[(1, "fcm")]).await.set("DISPATCH__QUOTA_WINDOW", "1s").rate(2000);
    let quota = WindowQuota { window: std::time::Duration::from_secs(1), limit: 1500, used_by_others: 1000 };
    rig.faults(Faults { window_quota: Some(quota), ..Faults::default() });
    let id = rig.create("--now").await;

    let tripwire = Tripwire::default();
    // With only one subscriber, tracing lets whichever thread comes first decide which lines are wanted.
    let _second = Dispatch::new(Registry::default());
    let _listening = tracing::subscriber::set_default(Registry::default().with(tripwire.clone()));
    rig.beside_a_daemon(async {
        rig.until(id, "the panic", |_| tripwire.has_tripped.load(Relaxed)).await;
        rig.faults(Faults::default());
        rig.reaches(id, State::Done).await;
    })
    .await;

    assert!(tripwire.messages.lock().iter().any(|message| message.starts_with("a sender failed")));
    let counts = rig.audit(id).await.counts;
    assert_eq!(counts.accepted + counts.unconfirmed, 2000);
    assert!((1..500).contains(&counts.unconfirmed), "only the claim in hand is in doubt: {counts:?}");
}
