//! A clock that is set while a campaign is sending.

use fanfare::model::State;
use jiff::SignedDuration;

use crate::harness::{
    Db, on_both,
    rig::{Rig, all_accepted},
};

on_both!(a_jump_forward_expires_nothing_that_is_sending, a_jump_back_does_not_stall_the_retry_pass);

async fn a_jump_forward_expires_nothing_that_is_sending(db: Db) {
    let rig = Rig::new(db, 200, &[(1, "fcm")]).await;
    let id = rig.create("--now --rate 50").await;
    rig.beside_a_daemon(async {
        rig.accepted(50).await;
        rig.fanfare.store.shift_clock(SignedDuration::from_hours(5));
        let ended = rig.until(id, "its end", |it| it.status.state.has_ended()).await;
        assert_eq!(ended.status.state, State::Done);
        assert_eq!(rig.finished(id).await, all_accepted(200));
    })
    .await;
}

async fn a_jump_back_does_not_stall_the_retry_pass(db: Db) {
    let rig = Rig::new(db, 100, &[(9, "fcm"), (1, "fcm:once")]).await.set("DISPATCH__RETRY_DELAY", "3s");
    let id = rig.create("--now").await;
    rig.beside_a_daemon(async {
        rig.until(id, "the first pass", |it| it.counts.accepted >= 90).await;
        rig.fanfare.store.shift_clock(SignedDuration::from_hours(-1));
        assert_eq!(rig.finished(id).await, all_accepted(100));
    })
    .await;
}
