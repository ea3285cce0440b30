//! Which lanes get the next chunk. No I/O.

use crate::Provider;

/// How one of a run's lanes stands.
#[derive(Clone, Copy)]
pub struct Need {
    pub provider: Provider,
    /// It is neither held nor stopped.
    pub can_send: bool,
    /// It has fewer batches in memory than it may.
    pub has_room: bool,
    /// A batch that was left for later is due.
    pub has_due: bool,
    pub was_in_last_chunk: bool,
}

#[derive(Debug, PartialEq)]
pub struct Assignment {
    /// Each of these takes a batch that was left for later.
    pub from_queue: Vec<Provider>,
    /// These take their part of the list's next chunk, and the others' parts are left for later. If there
    /// are none, the list is not read.
    pub from_list: Vec<Provider>,
}

pub fn assign(needs: &[Need]) -> Assignment {
    let ready = || needs.iter().filter(|need| need.can_send);
    let idle = || ready().filter(|need| need.has_room && !need.has_due);
    let is_any_busy = idle().count() < ready().count();
    // A lane that the list has nothing for must not race through it ahead of one that is busy.
    let reads_list = idle().any(|need| !is_any_busy || need.was_in_last_chunk);
    Assignment {
        from_queue: ready().filter(|need| need.has_room && need.has_due).map(|need| need.provider).collect(),
        from_list: idle().filter(|_| reads_list).map(|need| need.provider).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Provider::{Fcm, Huawei};

    #[test]
    fn a_slow_lane_holds_up_nobody_and_an_unused_one_reads_nothing_ahead() {
        let fcm =
            Need { provider: Fcm, can_send: true, has_room: true, has_due: false, was_in_last_chunk: true };
        let huawei = Need { provider: Huawei, ..fcm };
        let unused = Need { was_in_last_chunk: false, ..huawei };
        for (needs, from_queue, from_list) in [
            ([fcm, huawei], vec![], vec![Fcm, Huawei]),
            ([Need { has_room: false, ..fcm }, huawei], vec![], vec![Huawei]),
            ([Need { has_room: false, ..fcm }, unused], vec![], vec![]),
            ([Need { has_due: true, ..fcm }, unused], vec![Fcm], vec![]),
            ([Need { can_send: false, has_due: true, ..fcm }, unused], vec![], vec![Huawei]),
        ] {
            assert_eq!(assign(&needs), Assignment { from_queue, from_list });
        }
    }
}
