//! Senders take turns at a lane: by priority, and in order of arrival within one.

use tokio::sync::{Mutex, MutexGuard, watch};

use super::Limiter;

/// The higher goes first. Of one type, single messages go ahead of campaigns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    pub of_type: i16,
    pub is_single: bool,
}

#[derive(Default)]
pub struct Turns {
    /// The priority of everybody who has something to send.
    waiting: watch::Sender<Vec<Priority>>,
    turn: Mutex<Limiter>,
}

/// A place in line. It is kept between turns, so that lower priorities cannot slip in.
pub struct Ticket<'a> {
    turns: &'a Turns,
    pub priority: Priority,
}

impl Turns {
    pub fn join(&self, priority: Priority) -> Ticket<'_> {
        self.waiting.send_modify(|waiting| waiting.push(priority));
        Ticket { turns: self, priority }
    }
}

impl<'a> Ticket<'a> {
    /// Resolves when somebody of higher priority is waiting.
    pub async fn outranked(&self) {
        let is_outranked = |waiting: &Vec<Priority>| waiting.iter().any(|&other| other > self.priority);
        let _ = self.turns.waiting.subscribe().wait_for(is_outranked).await;
    }

    pub async fn turn(&self) -> MutexGuard<'a, Limiter> {
        let is_first = |waiting: &Vec<Priority>| waiting.iter().all(|&other| other <= self.priority);
        loop {
            // The sender outlives this, so the wait cannot fail.
            let _ = self.turns.waiting.subscribe().wait_for(is_first).await;
            let turn = self.turns.turn.lock().await;
            if is_first(&self.turns.waiting.borrow()) {
                return turn;
            }
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.turns.waiting.send_modify(|waiting| {
            let place = waiting.iter().position(|&priority| priority == self.priority);
            place.map(|index| waiting.swap_remove(index));
        });
    }
}
