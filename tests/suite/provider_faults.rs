//! Providers that throttle, fail or fall silent.

use std::time::Duration;

use fanfare::{
    Provider::{Fcm, Huawei},
    model::{Campaign, Counts},
};
use fanfare_sandbox::{Faults, WindowQuota};

use crate::harness::{
    Db, eventually, in_time, on_both,
    rig::{Rig, all_accepted},
};

/// A device that fails once is accepted only if no fault has cost it its retry.
const WITH_ONE_RETRY: &[(usize, &str)] = &[(7, "fcm"), (1, "fcm:once"), (2, "huawei")];

on_both!(
    goaway_and_refused_streams_cost_nobody_anything,
    revoked_access_tokens_are_refreshed_once_each_time,
    the_lane_settles_near_a_real_quota,
    sends_that_fail_while_probes_pass_spend_no_retry,
    a_shared_quota_window_is_waited_out,
    a_firewall_swallows_one_window_at_most,
    a_silently_dropped_connection_is_replaced,
    an_outage_spends_no_retry_and_slows_no_other_provider,
    refused_connections_are_an_outage,
    an_answer_after_the_timeout_is_unconfirmed_and_not_resent,
    a_device_that_always_draws_a_gateway_error_ends,
);

fn waits_for_fcm(campaign: &Campaign) -> bool {
    campaign.status.reason.as_ref().is_some_and(|reason| reason.to_string().contains("waiting for fcm"))
}

async fn goaway_and_refused_streams_cost_nobody_anything(db: Db) {
    let rig = Rig::new(db, 6000, WITH_ONE_RETRY).await;
    rig.faults(Faults { go_away_every: Some(300), refuse_stream_every: Some(70), ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_accepted(6000));
    assert!(rig.fcm().refused_streams > 50 && rig.fcm().connections > 10);
}

async fn revoked_access_tokens_are_refreshed_once_each_time(db: Db) {
    let rig = Rig::new(db, 6000, WITH_ONE_RETRY).await.rate(3000);
    let (id, _daemon) = rig.launch().await;
    for thousands in 1..=4 {
        rig.accepted(thousands * 1000).await;
        rig.sandbox.revoke_tokens();
    }
    assert_eq!(rig.finished(id).await, all_accepted(6000));
    assert!((2..=5).contains(&rig.fcm().token_fetches) && rig.huawei().token_fetches <= 5);
}

async fn the_lane_settles_near_a_real_quota(db: Db) {
    let rig = Rig::new(db, 8000, WITH_ONE_RETRY).await;
    rig.sandbox.set_faults(Fcm, Faults { quota_per_second: Some(1000), ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    // The first window opens before anything is known of the quota.
    in_time("the second second", rig.sandbox.wait_until(|tally| tally.totals(Fcm).accepted > 1200)).await;
    let first = rig.fcm();
    assert_eq!(rig.finished(id).await, all_accepted(8000));
    assert!(first.throttled > 0 && rig.log().contains("wait=1s"));
    let all = rig.fcm();
    assert!(all.throttled <= all.requests / 2, "{all:?}");
    assert!(
        (all.throttled - first.throttled) * 50 <= all.requests - first.requests,
        "{first:?}, then {all:?}"
    );
}

async fn sends_that_fail_while_probes_pass_spend_no_retry(db: Db) {
    let rig = Rig::new(db, 3000, WITH_ONE_RETRY).await;
    rig.sandbox.set_faults(Fcm, Faults { sends_fail: true, ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    eventually("several trials", async || (rig.log().matches("lane stopped").count() >= 4).then_some(()))
        .await;
    let waiting = rig.until(id, "Huawei's part", |it| it.counts.accepted == 600 && waits_for_fcm(it)).await;
    assert_eq!(waiting.counts.waiting, 2400);
    rig.faults(Faults::default());
    assert_eq!(rig.finished(id).await, all_accepted(3000));
}

async fn a_shared_quota_window_is_waited_out(db: Db) {
    let rig = Rig::new(db, 2000, &[(1, "fcm")]).await.set("DISPATCH__QUOTA_WINDOW", "3s").rate(2000);
    let quota = WindowQuota { window: Duration::from_secs(3), limit: 1500, used_by_others: 600 };
    rig.faults(Faults { window_quota: Some(quota), ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    rig.until(id, "throttling", waits_for_fcm).await;
    assert_eq!(rig.finished(id).await, all_accepted(2000));
    assert_eq!(rig.log().matches("lane stopped").count(), 1, "it was throttled again");
}

async fn a_firewall_swallows_one_window_at_most(db: Db) {
    let rig = Rig::new(db, 5000, &[(1, "fcm")]).await.set("DISPATCH__REQUEST_TIMEOUT", "2s").rate(1000);
    rig.faults(Faults { black_hole: true, ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    in_time("several probes", rig.sandbox.wait_until(|tally| tally.totals(Fcm).probes >= 3)).await;
    let swallowed = rig.until(id, "silence", waits_for_fcm).await.counts.unconfirmed;
    // Before any answer, the window is a little over half a second of traffic.
    assert!(swallowed <= 700 && swallowed == rig.fcm().requests as i64, "{swallowed}");
    rig.faults(Faults::default());
    assert_eq!(rig.finished(id).await, Counts { unconfirmed: swallowed, ..all_accepted(5000 - swallowed) });
}

async fn a_silently_dropped_connection_is_replaced(db: Db) {
    let rig = Rig::new(db, 4000, &[(1, "fcm")]).await.set("DISPATCH__REQUEST_TIMEOUT", "2s").rate(1000);
    let (id, _daemon) = rig.launch().await;
    rig.accepted(1000).await;
    rig.sandbox.drop_connections_silently();
    let counts = rig.finished(id).await;
    assert!((1..=700).contains(&counts.unconfirmed) && counts.failed == 0, "{counts:?}");
}

async fn an_outage_spends_no_retry_and_slows_no_other_provider(db: Db) {
    let rig = Rig::new(db, 2000, WITH_ONE_RETRY).await.set("DISPATCH__CHUNK_SIZE", 200);
    let none = Faults::default;
    for outage in [
        Faults { bad_gateway: true, ..none() },
        Faults { unavailable: true, ..none() },
        Faults { token_endpoint_down: true, ..none() },
    ] {
        rig.sandbox.reset();
        rig.sandbox.set_faults(Fcm, outage);
        let (id, _daemon) = rig.launch().await;
        let waiting =
            rig.until(id, "Huawei's part", |it| it.counts.accepted == 400 && waits_for_fcm(it)).await;
        assert_eq!(waiting.counts.waiting, 1600);
        rig.sandbox.set_faults(Fcm, none());
        assert_eq!(rig.finished(id).await, all_accepted(2000));
    }

    rig.sandbox.reset();
    rig.sandbox.set_faults(Huawei, Faults { bad_gateway: true, ..none() });
    let (id, _daemon) = rig.launch().await;
    rig.until(id, "FCM's part", |it| it.counts.accepted == 1600).await;
    rig.faults(none());
    assert_eq!(rig.finished(id).await, all_accepted(2000));
}

async fn refused_connections_are_an_outage(db: Db) {
    let rig = Rig::new(db, 1000, WITH_ONE_RETRY).await;
    rig.sandbox.refuse_connections(true).await.unwrap();
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.until(id, "the outage", waits_for_fcm).await.counts.waiting, 1000);
    rig.sandbox.refuse_connections(false).await.unwrap();
    assert_eq!(rig.finished(id).await, all_accepted(1000));
    assert_eq!(rig.campaign(id).await.status.reason, None);
}

async fn an_answer_after_the_timeout_is_unconfirmed_and_not_resent(db: Db) {
    let rig = Rig::new(db, 6000, &[(1, "fcm:slow"), (999, "fcm")])
        .await
        .set("DISPATCH__REQUEST_TIMEOUT", "3s")
        .rate(1500);
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { unconfirmed: 6, ..all_accepted(5994) });
    assert_eq!(rig.fcm().requests, 6000);
    assert!(!rig.log().contains("lane stopped"));
}

async fn a_device_that_always_draws_a_gateway_error_ends(db: Db) {
    let rig = Rig::new(db, 2000, &[(19, "fcm"), (1, "fcm:bounce")]).await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { failed: 100, ..all_accepted(1900) });
}
