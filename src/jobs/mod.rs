//! A job queue in the database. It knows nothing of push.
//!
//! Implement [`Job`] for a type that holds the work's input. [`Jobs`] enqueues it and returns a [`Handle`],
//! and a [`Runner`] in any process does it, within its queue's limit.
//!
//! ```no_run
//! # use fanfare::{Store, jobs::*};
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Square(u64);
//!
//! impl Job for Square {
//!     const KIND: &str = "square";
//!     type Context = ();
//!     type Output = u64;
//!
//!     async fn run(self, _: (), _: Progress) -> anyhow::Result<u64> {
//!         Ok(self.0 * self.0)
//!     }
//! }
//!
//! # async fn example(store: Store) -> anyhow::Result<()> {
//! let handle = Jobs::new(&store, "ayesha").enqueue(&Square(7), Options::default()).await?;
//! let runner = Runner::new(Worker::join(&store).await?).register::<Square>(());
//! runner.run(Until::NothingIsDue, &Default::default()).await?;
//! assert_eq!(handle.result().await?, 49);
//! # Ok(())
//! # }
//! ```
//!
//! A [`Worker`] takes a [`Lease`] on a job, commits that, and only then works, so no transaction stays
//! open. A job is orphaned when its worker's process dies, or when its lease runs out because the process
//! froze; [`OnDeath`] says what happens then.

mod ending;
mod handle;
mod progress;
mod queue;
mod runner;
mod worker;

use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    handle::Handle,
    progress::{Cancelled, Progress},
    queue::{Jobs, Options},
    runner::{Runner, Until},
    worker::{Lease, Worker},
};
pub use crate::model::job::{
    DEFAULT_LIMIT, Ending, JobId, JobState, LeaseId, NewJob, OnDeath, Queue, Record, Report,
};

/// A kind of work. The value is its input, which is stored as JSON.
pub trait Job: Serialize + DeserializeOwned + Send + 'static {
    /// Names the type in the database, so it must not change while such jobs are stored.
    const KIND: &str;
    const QUEUE: &str = "default";
    /// Whether it is safe to start again when its worker dies or stops. It fails after three deaths.
    const MAY_RUN_AGAIN: bool = false;

    /// What the work needs from the process that does it.
    type Context: Clone + Send + Sync + 'static;
    type Output: Serialize + DeserializeOwned + Send + 'static;

    /// Does the work. It should call [`Progress::report`] often, which fails once the job is cancelled.
    fn run(
        self,
        context: Self::Context,
        progress: Progress,
    ) -> impl Future<Output = anyhow::Result<Self::Output>> + Send;
}
