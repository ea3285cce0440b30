//! Today, holds and errors say what is so.

use std::time::Duration;

use fanfare::{
    Provider, campaign,
    model::{CampaignId, State},
};
use fanfare_sandbox::Faults;
use jiff::{Timestamp, ToSpan};

use super::Office;
use crate::harness::{Db, rig::Rig};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn today_keeps_bad_news_and_runs_only_what_is_being_sent() {
    let rig = Rig::new(Db::Sqlite, 3, &[(1, "fcm"), (2, "fcm:always")]).await;
    let failed = rig.create("--now").await;
    rig.work_once().await;
    let approval = rig.create("--type service --now").await;
    rig.work_once().await;
    rig.run(&format!("campaign retry {approval}")).await;
    for _ in 0..8 {
        campaign::copy(&rig.fanfare, failed, None).await.unwrap();
    }
    rig.create("--now").await;
    let clock = |hours: i64| (Timestamp::now() + hours.hours()).in_tz("Asia/Karachi").unwrap().strftime("%R");
    let rig = rig
        .set("RULES__QUIET_HOURS", format!("{}-{}", clock(-1), clock(2)))
        .set("TYPES__SERVICE__APPROVAL", true);
    let office = Office::start(rig).await;
    office.sign_in("amina").await;

    office.sees("#running", "Nothing is being sent").await;
    office.sees(&format!("#attention [href='/campaigns/{failed}']"), "Hello").await;
    office.sees("#attention", "Awaits approval").await;
    office.sees("#scheduled", "once it is approved").await;
    office.sees("#scheduled", "after quiet hours").await;
    office.sees("#scheduled [data-countdown]", "in 0").await;
    office.inspect("today-waiting").await;

    office.open("/campaigns/abc").await;
    office.sees("main", "Not Found There is nothing at this address").await;
    office.inspect("not-found").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hold_keeps_its_remedy_in_plain_words() {
    let rig = Rig::new(Db::Sqlite, 20, &[(1, "fcm"), (1, "huawei")]).await;
    rig.sandbox.set_faults(Provider::Huawei, Faults { wrong_sender: true, ..Faults::default() });
    rig.sandbox.set_faults(Provider::Fcm, Faults { wrong_path: true, ..Faults::default() });
    let id = rig.create("--now").await;
    let office = Office::start(rig).await;
    office.sign_in("amina").await;
    office.rig.reaches(id, State::Paused).await;

    let path = format!("/campaigns/{id}");
    let is_told = async |path: &str, part: &str| {
        office.open(path).await;
        office.sees(part, "check “client_id” and “endpoint”").await;
        office.sees(part, "systemctl reload fanfare").await;
        office.until("!/`|Fcm|fcm|huawei/.test(document.querySelector('main').textContent)").await;
    };
    is_told("/", "#attention").await;
    is_told("/devices", "#providers").await;
    is_told(&path, "#reason").await;
    office.inspect("held").await;
    office.rig.run(&format!("campaign pause {id}")).await;
    is_told(&path, "#reason").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_chart_lies_flat_through_a_pause() {
    let rig = Rig::new(Db::Sqlite, 500, &[(1, "fcm")]).await;
    let id = rig.create("--now --rate 10").await;
    let send_then_pause = async |id: CampaignId, count| {
        rig.until(id, "sending", |campaign| campaign.counts.accepted >= count).await;
        campaign::pause(&rig.fanfare, id).await.unwrap();
        rig.reaches(id, State::Paused).await;
    };
    rig.beside_a_daemon(send_then_pause(id, 40)).await;
    rig.pass(Duration::from_secs(30));
    campaign::resume(&rig.fanfare, id, false).await.unwrap();
    rig.beside_a_daemon(send_then_pause(id, 80)).await;

    let office = Office::start(rig).await;
    office.sign_in("amina").await;
    office.open(&format!("/campaigns/{id}")).await;
    let flat = "[...document.querySelector('.chart polyline').points].filter((it) => it.y === 100).map((it) => it.x)";
    assert_eq!(office.read(&format!("Math.max(...{flat}) - Math.min(...{flat}) > 30")).await, true);
    office.inspect("chart-paused").await;
}
