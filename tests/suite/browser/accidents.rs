//! A double click or a reload does nothing twice.

use fanfare_sandbox::Population;

use super::Office;
use crate::harness::{Db, browser::ENTER, rig::Rig};

impl Office {
    async fn times_done(&self, action: &str) -> usize {
        let entries = self.rig.json("audit list").await;
        entries.as_array().unwrap().iter().filter(|entry| entry["action"] == action).count()
    }

    /// A form that has been sent is busy until its page has gone.
    async fn has_sent_no_form(&self) {
        assert_eq!(self.read("document.querySelector('[aria-busy]') === null").await, true);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_double_click_is_one_action() {
    let office = Office::start(Rig::new(Db::Sqlite, 500, &[(1, "fcm")]).await).await;
    office.sign_in("amina").await;

    office.look_up(&Population::number(0).to_string()).await;
    office.double_click("Opt out", office.sees("#opt-out", "Opted out")).await;
    office.has_sent_no_form().await;
    assert_eq!(office.times_done("opt_out.remove").await, 0);
    office.press("Opt back in").await;
    office.sees("#opt-out", "may be sent promotions").await;

    let id = office.rig.create("--now --rate 1").await;
    office.open(&format!("/campaigns/{id}")).await;
    office.double_click("Pause", office.sees("#heading", "Paused")).await;
    office.has_sent_no_form().await;
    assert_eq!(office.times_done("campaign.resume").await, 0);
    office.click("Resume").await;
    office.sees("#heading", "Running").await;

    // A button that asks first is left asking.
    office.double_click("Cancel the campaign", async {}).await;
    office.sees(":popover-open", "Go back").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_reload_repeats_no_change() {
    let office = Office::start(Rig::new(Db::Sqlite, 2, &[(1, "fcm")]).await).await;
    let number = Population::number(0).to_string();
    office.sign_in("amina").await;

    office.rig.run(&format!("opt-out add {number}")).await;
    office.look_up(&number).await;
    office.click("Opt back in").await;
    office.sees("#opt-out", "may be sent promotions").await;
    assert_eq!(office.read("location.pathname + location.search").await, "/numbers");
    office.reload().await;
    assert_eq!(office.times_done("opt_out.remove").await, 1);

    let path = format!("/campaigns/{}", office.rig.create("").await);
    office.open(&path).await;
    office.fill("to", &format!("{number}{ENTER}")).await;
    office.sees("#test", "FCM accepted the test").await;
    assert_eq!(office.read("location.pathname + location.search").await, path);
    assert_eq!(office.read("document.getElementById('to').value").await, number);
    office.reload().await;
    assert_eq!(office.read("document.querySelector('#test [role=status]') === null").await, true);
    assert_eq!(office.rig.fcm().accepted, 1);

    office.click("API keys").await;
    office.fill("name", &format!("backend{ENTER}")).await;
    office.sees("#secret", "fanfare_").await;
    assert_eq!(office.read("location.search + document.cookie").await, "");
    office.reload().await;
    office.sees(".list", "backend").await;
    assert_eq!(office.read("document.querySelector('#secret, [role=alert]') === null").await, true);
}
