//! How fast each provider is sent to, and for how long it may keep a message.

use std::time::Duration;

use fanfare::{
    Provider::Fcm,
    model::{Campaign, CampaignId, State},
};
use fanfare_sandbox::{Faults, Population};
use jiff::Timestamp;
use rustix::process::Signal;

use crate::harness::{
    Db, eventually, on_both,
    rig::{Rig, all_accepted},
};

const FCM: &[(usize, &str)] = &[(1, "fcm")];

on_both!(
    one_early_throttling_is_explained_and_soon_forgotten,
    a_limit_on_one_device_never_slows_the_lane,
    a_reload_does_not_cut_a_wait_short,
    providers_divide_a_campaigns_rate_in_proportion,
    a_provider_keeps_a_message_only_until_it_expires,
);

fn says(campaign: &Campaign, words: &str) -> bool {
    campaign.status.reason.as_ref().is_some_and(|reason| reason.to_string().contains(words))
}

async fn one_early_throttling_is_explained_and_soon_forgotten(db: Db) {
    let rig = Rig::new(db, 4000, FCM).await.set("DISPATCH__QUOTA_WINDOW", "1s").rate(2000);
    rig.faults(Faults { throttle_once_after: Some(50), ..Faults::default() });
    let (id, _daemon) = rig.launch().await;
    rig.until(id, "the reason", |it| says(it, "fcm is slowed")).await;
    // At the rate that one window taught, this would outlast the test's patience.
    assert_eq!(rig.finished(id).await, all_accepted(4000));
    assert_eq!(rig.log().matches("lane stopped").count(), 1);
}

async fn a_limit_on_one_device_never_slows_the_lane(db: Db) {
    let rig = Rig::new(db, 1000, &[(300, "fcm"), (1, "fcm:limited"), (199, "fcm:busy")]).await;
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_accepted(1000));
    assert!(rig.fcm().requests == 1400 && !rig.log().contains("lane stopped"));
}

async fn a_reload_does_not_cut_a_wait_short(db: Db) {
    let rig = Rig::new(db, 2000, FCM).await.set("DISPATCH__QUOTA_WINDOW", "10m").rate(500);
    rig.faults(Faults { throttle_once_after: Some(50), ..Faults::default() });
    let (id, daemon) = rig.launch().await;
    rig.until(id, "the wait", |it| says(it, "waiting for fcm")).await;
    rig.reaches(id, State::Running).await;
    let before = rig.fcm();

    daemon.signal(Signal::HUP);
    eventually("the new run", async || (rig.log().matches("sending").count() == 2).then_some(())).await;
    // Huawei's lane is open, so its answer shows that the new lanes are at work.
    rig.write("huawei.csv", "msisdn,provider,token\n+923331234567,huawei,a-token\n");
    rig.run("device import huawei.csv").await;
    let other = rig.json("campaign create --file huawei.csv --title T --body B --now").await;
    rig.reaches(CampaignId(other["id"].as_i64().unwrap()), State::Done).await;
    assert_eq!((rig.fcm().requests, rig.fcm().probes), (before.requests, before.probes));
    assert!(says(&rig.campaign(id).await, "waiting for fcm"));
}

async fn providers_divide_a_campaigns_rate_in_proportion(db: Db) {
    let rig = Rig::new(db, 5000, &[(9, "fcm"), (1, "huawei")]).await;
    let _ = rig.create("--now --rate 200").await;
    let _daemon = rig.start();
    rig.accepted(500).await;
    let fcm = rig.fcm().accepted;
    let huawei = rig.huawei().accepted;
    assert!((huawei * 5..huawei * 14).contains(&fcm), "{fcm} and {huawei}");
}

async fn a_provider_keeps_a_message_only_until_it_expires(db: Db) {
    let rig = Rig::new(db, 40, FCM).await;
    let expires_at = Timestamp::from_second(Timestamp::now().as_second() + 200).unwrap();
    let id = rig.create(&format!("--now --rate 10 --expires {expires_at}")).await;
    let _daemon = rig.start();
    assert_eq!(rig.finished(id).await, all_accepted(40));
    rig.run(&format!("send --to {} --title T --body B --expires {expires_at}", Population::number(0))).await;
    rig.accepted(41).await;

    for sent in rig.sandbox.tally().log.iter().filter(|sent| sent.provider == Fcm && !sent.probe) {
        let message = &sent.body["message"];
        let ttl = message["android"]["ttl"].as_str().unwrap().trim_end_matches('s').parse().unwrap();
        let for_apple: i64 = message["apns"]["headers"]["apns-expiration"].as_str().unwrap().parse().unwrap();
        assert!((0..=3).contains(&(expires_at.as_second() - for_apple)), "{message}");
        // The request takes a moment to arrive.
        let kept_until = sent.at + Duration::from_secs(ttl);
        assert!(kept_until.duration_since(expires_at).abs().as_secs_f64() < 2.5, "{message}");
    }
}
