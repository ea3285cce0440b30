//! Lets many tasks share a commit, which is what makes a commit for every send affordable.
//!
//! Tasks hand in notes, which nobody waits for, and requests, which get a reply. One writer takes all that
//! has come since its last commit. A request commits with every note that came before it.

use std::{collections::VecDeque, convert::Infallible, mem, ops::Deref, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// How long notes wait for a request to share a commit with.
const LINGER: Duration = Duration::from_millis(20);

pub struct GroupCommit<Note, Request, Reply> {
    pending: Mutex<Pending<Note, Request, Reply>>,
    most_requests: usize,
    noted: Notify,
    asked: Notify,
    /// Cancelled when the writer has gone, even by a panic.
    closed: CancellationToken,
}

struct Pending<Note, Request, Reply> {
    notes: Vec<Note>,
    requests: VecDeque<(Request, oneshot::Sender<Reply>)>,
    flushes: Vec<oneshot::Sender<()>>,
}

impl<Note, Request, Reply> GroupCommit<Note, Request, Reply> {
    /// A commit takes no more than `most_requests`, and the rest wait for the next.
    pub fn new(most_requests: usize) -> Self {
        let pending = Pending { notes: Vec::new(), requests: VecDeque::new(), flushes: Vec::new() };
        Self {
            pending: Mutex::new(pending),
            most_requests,
            noted: Notify::new(),
            asked: Notify::new(),
            closed: CancellationToken::new(),
        }
    }

    pub fn note(&self, note: Note) {
        let mut pending = self.pending.lock();
        if pending.notes.is_empty() {
            self.noted.notify_one();
        }
        pending.notes.push(note);
    }

    /// The request is made whether or not the future is awaited. That gives `None` if the writer has gone.
    pub fn ask(&self, request: Request) -> impl Future<Output = Option<Reply>> + use<Note, Request, Reply> {
        let (reply, replied) = oneshot::channel();
        self.pending.lock().requests.push_back((request, reply));
        self.asked.notify_one();
        self.closed.clone().run_until_cancelled_owned(replied).map(|replied| replied?.ok())
    }

    /// Resolves once every note so far is committed.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        self.pending.lock().flushes.push(done);
        self.asked.notify_one();
        self.closed.run_until_cancelled(flushed).await;
    }

    pub fn waiting_requests(&self) -> usize {
        self.pending.lock().requests.len()
    }

    /// Is the one writer. `commit` returns a reply for each request, in their order.
    pub async fn write<F>(&self, commit: impl Fn(Vec<Note>, Vec<Request>) -> F) -> Infallible
    where
        F: Future<Output = Vec<Reply>>,
    {
        let _closing = self.closed.drop_guard_ref();
        loop {
            if self.waiting_requests() == 0 {
                tokio::select! {
                    () = self.asked.notified() => {}
                    () = async { self.noted.notified().await; tokio::time::sleep(LINGER).await } => {}
                }
            }
            let Pending { notes, requests, flushes } = self.take();
            let (requests, callers): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
            if !notes.is_empty() || !requests.is_empty() {
                for (caller, reply) in callers.into_iter().zip(commit(notes, requests).await) {
                    // A caller may have left.
                    let _ = caller.send(reply);
                }
            }
            drop(flushes);
        }
    }

    fn take(&self) -> Pending<Note, Request, Reply> {
        let mut pending = self.pending.lock();
        let count = pending.requests.len().min(self.most_requests);
        Pending {
            notes: mem::take(&mut pending.notes),
            requests: pending.requests.drain(..count).collect(),
            flushes: mem::take(&mut pending.flushes),
        }
    }
}

/// A [`GroupCommit`] of requests alone, whose writer is a task that ends when this is dropped.
pub struct Writer<Request, Reply> {
    group: Arc<GroupCommit<(), Request, Reply>>,
    _task: AbortOnDropHandle<Infallible>,
}

impl<Request: Send + 'static, Reply: Send + 'static> Writer<Request, Reply> {
    pub fn spawn<F>(most_requests: usize, commit: impl Fn(Vec<Request>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Reply>> + Send,
    {
        let group = Arc::new(GroupCommit::new(most_requests));
        let task = tokio::spawn({
            let group = group.clone();
            async move { group.write(|_, requests| commit(requests)).await }
        });
        Self { group, _task: AbortOnDropHandle::new(task) }
    }
}

impl<Request, Reply> Deref for Writer<Request, Reply> {
    type Target = GroupCommit<(), Request, Reply>;

    fn deref(&self) -> &Self::Target {
        &self.group
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn requests_share_commits_up_to_the_limit_and_notes_go_with_the_first() {
        let group = GroupCommit::new(2);
        let commits = Mutex::new(Vec::new());
        let writer = group.write(async |notes: Vec<char>, requests: Vec<u32>| {
            commits.lock().push((notes, requests.clone()));
            requests.iter().map(|request| request * 10).collect()
        });
        let callers = async {
            group.note('a');
            let replies = futures::future::join_all([1, 2, 3].map(|request| group.ask(request))).await;
            group.note('b');
            group.flush().await;
            replies
        };
        let replies = tokio::select! {
            never = writer => match never {},
            replies = callers => replies,
        };
        assert_eq!(replies, [Some(10), Some(20), Some(30)]);
        assert_eq!(*commits.lock(), [(vec!['a'], vec![1, 2]), (vec![], vec![3]), (vec!['b'], vec![])]);
        assert_eq!(group.ask(4).await, None, "the writer has gone");
    }
}
