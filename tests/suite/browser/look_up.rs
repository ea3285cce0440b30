//! Tests of a campaign, and what Look up says of them and of the rest.

use fanfare::model::State;
use fanfare_sandbox::{Faults, Population};

use super::Office;
use crate::{
    harness::{Db, browser::ENTER, rig::Rig},
    look_up::{personal_campaign, sent_last},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn look_up_tells_what_became_of_tests_campaigns_and_messages() {
    let rig = Rig::new(Db::Sqlite, 300, &[(1, "fcm")]).await.set("DISPATCH__REQUEST_TIMEOUT", "2s");
    let id = personal_campaign(&rig).await;
    let office = Office::start(rig).await;
    let rig = &office.rig;
    let number = Population::number(299).to_string();
    office.sign_in("amina").await;

    office.open(&format!("/campaigns/{id}")).await;
    office.pick("language", "ur").await;
    office.fill("to", &format!("{number}{ENTER}")).await;
    office.sees("#test", "FCM accepted the test").await;
    assert!(sent_last(rig).contains("سلام Name 299"));
    rig.faults(Faults { black_hole: true, ..Faults::default() });
    office.click("Send a test").await;
    office.sees("#test", "It is not known whether FCM accepted the test").await;
    office.inspect("test-unconfirmed").await;
    rig.faults(Faults::default());

    rig.run(&format!("campaign schedule {id} --now --rate 1")).await;
    rig.until(id, "the start", |campaign| campaign.status.state == State::Running).await;
    rig.run(&format!("campaign cancel {id}")).await;
    rig.run("campaign pause --all").await;
    rig.run(&format!("send --to {number} --type promotion --title Offer --body Today")).await;
    office.look_up(&number).await;
    office.sees("#history", "Hello Name 299 Cancelled").await;
    office.sees("#tests", "Unconfirmed").await;
    office.sees("#tests", "by amina").await;
    office.sees("#messages", "everything is paused").await;
    office.inspect("number-tests").await;
}
