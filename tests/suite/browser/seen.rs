//! An action applies to what was seen, and the numbers on a page are today's. The command line plays the colleague.

use fanfare::model::{CampaignId, State};
use fanfare_sandbox::{Faults, Population};
use serde_json::json;

use super::Office;
use crate::harness::{Db, Site, browser::ENTER, rig::Rig};

const FCM: &[(usize, &str)] = &[(1, "fcm")];

impl Office {
    async fn signed_in(rig: Rig, options: &str) -> (Self, CampaignId) {
        let id = rig.create(options).await;
        let office = Self::start(rig).await;
        office.sign_in("amina").await;
        office.open(&format!("/campaigns/{id}")).await;
        (office, id)
    }

    async fn value(&self, id: &str) -> serde_json::Value {
        self.read(&format!("document.getElementById({id:?}).value")).await
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_approval_is_of_the_text_that_was_read() {
    let rig = Rig::new(Db::Sqlite, 40, FCM).await.set("TYPES__PROMOTION__APPROVAL", true);
    let (office, id) = Office::signed_in(rig, "--at '2099-05-17 18:00'").await;
    office.sees("#reason", "to 40 people at 17 May 2099").await;
    office.rig.run("campaign edit 1 --body Free").await;
    office.sees("#news", "changed the body").await;
    office.click("Approve").await;
    office.sees("[role=alert]", "Nothing was done").await;
    office.sees("#missed", "Body World Free").await;
    office.inspect("approval-refused").await;
    assert_eq!(office.rig.campaign(id).await.status.approved_by, None);

    office.click("Approve").await;
    office.sees("#facts", "Approved by amina").await;
    office.click("Edit").await;
    office.sees("#withdrawal", "withdraws that approval, and it does not start").await;

    // The rest go at once, whatever time the campaign once had.
    office.rig.run("campaign cancel 1").await;
    office.rig.run(&format!("opt-out add {}", Population::number(0))).await;
    office.open("/campaigns/1").await;
    office.click("Send to the rest").await;
    office.sees(":popover-open", "to 39 people, of the 40 who were never sent it").await;
    office.rig.run("campaign retry 1 --unsent").await;
    office.open("/campaigns/1").await;
    office.sees("#reason", "to 39 people at once").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_editors_lose_nothing_and_a_refused_edit_saves_nothing() {
    let (office, id) = Office::signed_in(Rig::new(Db::Sqlite, 400, FCM).await, "--rate 1").await;
    office.click("Edit").await;
    office.fill("title", "Weekend").await;
    office.rig.run("campaign edit 1 --body 'Rs 99'").await;
    office.click("Save").await;
    office.sees("#missed", "Body World Rs 99").await;
    assert_eq!([office.value("title").await, office.value("body").await], ["Weekend", "Rs 99"]);
    office.inspect("edit-refused").await;
    office.click("Save").await;
    office.sees("#message", "Weekend Rs 99").await;

    office.click("Edit").await;
    office.fill("title", "Mine").await;
    office.rig.run("campaign edit 1 --title Theirs").await;
    office.click("Save").await;
    office.sees("#missed", "You both changed the title").await;

    office.fill("body", "Rs 9").await;
    office.pick("type", "urgent").await;
    office.rig.run("campaign schedule 1 --now").await;
    office.rig.until(id, "the start", |it| it.status.state == State::Running).await;
    office.click("Save").await;
    office.sees("#missed", "fanfare started it").await;
    assert_eq!(office.value("body").await, "Rs 9");
    assert_eq!(office.rig.campaign(id).await.content.body, "Rs 99");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sending_ends_on_a_review_of_what_will_go() {
    let rig = Rig::new(Db::Sqlite, 60, FCM).await;
    let (office, id) = Office::signed_in(rig, "--type urgent --expires '2099-05-17 18:00'").await;
    office.click("Send or schedule").await;
    office.pick("expires", "").await;
    office.fill("at", ENTER).await;
    office.sees("#forecast", "Because of its type, it goes to people who have opted out").await;
    assert_eq!(office.rig.campaign(id).await.status.state, State::Draft);

    office.rig.run("campaign edit 1 --body TODO").await;
    office.click("Send to 60 people now").await;
    office.sees("#missed", "Body World TODO").await;
    assert_eq!(office.rig.campaign(id).await.status.state, State::Draft);
    office.click("Send to 60 people now").await;
    office.sees("#heading", "Done").await;
    assert_eq!(office.rig.campaign(id).await.status.expires_at, None);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_long_list_is_counted_by_a_job_and_again_after_an_import() {
    let rig = Rig::new(Db::Sqlite, 6000, FCM).await;
    rig.run("job limit counts 0").await;
    let (office, _) = Office::signed_in(rig, "").await;
    office.click("Send or schedule").await;
    office.click("Review").await;
    office.sees("#headcount", "Counting whom it would go to").await;
    office.until("!document.getElementById('confirm')").await;
    office.inspect("counting").await;
    office.rig.run("job limit counts 1").await;
    office.sees("#send", "Send to 6,000 people now").await;

    office.rig.write(
        "out.csv",
        String::from_iter((0..100).map(|index| format!("{}\n", Population::number(index)))),
    );
    office.rig.run("opt-out import out.csv").await;
    office.sees("#send", "Send to 5,900 people now").await;
    office.rig.run(&format!("opt-out add {}", Population::number(200))).await;
    office.sees("#send", "Send to 5,899 people now").await;
    assert_eq!(office.rig.run("job list").await.matches("campaign.count").count(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cancelled_campaigns_page_waits_for_the_last_answers() {
    let rig = Rig::new(Db::Sqlite, 3000, FCM).await.set("DISPATCH__REQUEST_TIMEOUT", "8s").rate(100);
    let (office, id) = Office::signed_in(rig, "--now").await;
    office.rig.accepted(50).await;
    office.click("Cancel the campaign").await;
    office.rig.faults(Faults { black_hole: true, ..Faults::default() });
    office.click("Cancel the campaign").await;
    office.sees("#reason", "were never sent it").await;
    let waiting = office.rig.reaches(id, State::Cancelled).await.counts.waiting;
    office.sees("#reason", &format!("{} recipients were never", indicatif::HumanCount(waiting as u64))).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_campaign_can_be_kept_paused_while_everything_is() {
    let rig = Rig::new(Db::Sqlite, 20, FCM).await;
    let (office, id) = Office::signed_in(rig, "").await;
    office.click("Today").await;
    office.confirm("Pause everything").await;
    office.sees("#all-paused", "Everything is paused").await;
    office.rig.run("campaign schedule 1 --now").await;
    office.rig.reaches(id, State::Paused).await;
    assert!(office.rig.run("audit list --json").await.contains(r#""everything_paused_by": "amina""#));

    office.open("/campaigns/1").await;
    office.click("Keep it paused").await;
    office.sees("#reason", "Paused by amina").await;
    office.sees("#heading", "Resume with everything else").await;
    office.click("Resume everything").await;
    office.sees("#heading", "Pause everything").await;
    assert_eq!(office.rig.campaign(id).await.status.state, State::Paused);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_later_start_allows_for_those_who_are_capped_today() {
    let rig = Rig::new(Db::Sqlite, 20, FCM).await;
    rig.configure(&format!("{}\n[rules]\ncaps = [{{ limit = 1, per = '24h' }}]", rig.sandbox.config()));
    let (office, id) = Office::signed_in(rig, "--now").await;
    office.rig.finished(id).await;
    office.click("Clone").await;
    office.sees("#headcount", "It would go to 0 people").await;
    office.click("Send or schedule").await;
    office.pick("at", "2099-05-17T18:00").await;
    office.click("Review").await;
    office.sees("#send", "Send to up to 20 people on 17 May 2099").await;

    office.rig.run("campaign cancel 2").await;
    office.sees("#heading", "Cancelled").await;
}

/// On PostgreSQL, so that the pages' own queries run there too.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_list_that_came_before_its_devices_is_counted_with_them() {
    let population = Population { size: 600, mix: FCM };
    let rig = Rig::without_devices(Site::new(Db::Postgres), population, Default::default()).await;
    let (office, _) = Office::signed_in(rig, "--rate 3").await;
    office.sees("#headcount", "None of these numbers has a device").await;
    office.rig.run("device import devices.csv").await;
    office.sees("#headcount", "It would go to 600 people").await;
    office.click("Send or schedule").await;
    office.fill("spread_over", &format!("1{ENTER}")).await;
    office.sees("#forecast", "Rate 10 a second at most").await;
    office.click("Audit log").await;
    office.sees("main", "Hello").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn back_after_a_refused_save_puts_no_old_text_under_a_new_revision() {
    let (office, _) = Office::signed_in(Rig::new(Db::Sqlite, 4, FCM).await, "").await;
    office.click("Edit").await;
    office.fill("body", "Rs 100").await;
    office.fill("link", "bad link").await;
    office.click("Save").await;
    office.sees("#mistake", "not a URL").await;
    office.rig.run("campaign edit 1 --body 'Rs 150'").await;
    office.read("history.back()").await;
    office.until("!document.getElementById('mistake')").await;
    let form = office
        .read("[document.getElementById('body').value, document.querySelector('[name=revision]').value]")
        .await;
    assert!(form == json!(["Rs 150", "1"]) || form == json!(["Rs 100", "0"]), "{form}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_colleagues_change_leaves_the_focus_and_an_open_dialog_alone() {
    let (office, _) = Office::signed_in(Rig::new(Db::Sqlite, 400, FCM).await, "--now --rate 1").await;
    office.sees("#heading", "Running").await;
    office.read("document.querySelector('[href$=edit]').focus()").await;
    office.rig.run("campaign pause 1").await;
    office.sees("#heading", "Resume").await;
    assert_eq!(office.read("document.activeElement.textContent").await, "Edit");

    office.click("Cancel the campaign").await;
    office.rig.run("campaign resume 1").await;
    office.sees("#heading", "Running").await;
    office.sees(":popover-open", "will get nothing").await;
}
