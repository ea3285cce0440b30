//! A clock that is set while a campaign is sending.

use fanfare::{campaign::State, daemon, jobs::Until};
use jiff::SignedDuration;
use tokio_util::sync::CancellationToken;

use crate::harness::{
    Db, on_both,
    rig::{Rig, all_accepted},
};

on_both!(a_jump_forward_expires_nothing_that_is_sending, a_jump_back_does_not_stall_the_retry_pass);

/// Runs a daemon in this process, and so on the rig's own clock, for as long as `steps` take.
async fn beside_a_daemon(rig: &mut Rig, steps: impl AsyncFnOnce(&Rig)) {
    rig.configure(&format!("{}\n[dispatch]\nretry_delay = '3s'", rig.sandbox.config()));
    rig.fanfare = rig.open().await;
    let stop = CancellationToken::new();
    let steps = async {
        steps(rig).await;
        stop.cancel();
    };
    let (worked, ()) = tokio::join!(Box::pin(daemon::work(&rig.fanfare, &[], Until::Stopped, &stop)), steps);
    worked.unwrap();
}

async fn a_jump_forward_expires_nothing_that_is_sending(db: Db) {
    let mut rig = Rig::new(db, 200, &[(1, "fcm")]).await;
    let id = rig.create("--now --rate 50").await;
    beside_a_daemon(&mut rig, async |rig| {
        rig.accepted(50).await;
        rig.fanfare.store.shift_clock(SignedDuration::from_hours(5));
        let ended = rig.until(id, "its end", |it| it.status.state.has_ended()).await;
        assert_eq!(ended.status.state, State::Done);
        assert_eq!(rig.finished(id).await, all_accepted(200));
    })
    .await;
}

async fn a_jump_back_does_not_stall_the_retry_pass(db: Db) {
    let mut rig = Rig::new(db, 100, &[(9, "fcm"), (1, "fcm:once")]).await;
    let id = rig.create("--now").await;
    beside_a_daemon(&mut rig, async |rig| {
        rig.until(id, "the first pass", |it| it.counts.accepted >= 90).await;
        rig.fanfare.store.shift_clock(SignedDuration::from_hours(-1));
        assert_eq!(rig.finished(id).await, all_accepted(100));
    })
    .await;
}
