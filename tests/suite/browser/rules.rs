//! Opt-outs, personal text, test phones and approval.

use fanfare::model::CampaignId;
use fanfare_sandbox::Population;

use super::{MARKUP, Office, URDU};
use crate::harness::{Db, browser::ENTER, rig::Rig};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn personal_text_goes_out_once_a_second_person_approves_it() {
    let rig = Rig::new(Db::Sqlite, 4, &[(1, "fcm")]).await.set("TYPES__PROMOTION__APPROVAL", true);
    let office = Office::start(rig).await;
    let [sara, omar, nameless, gone] = [0, 1, 2, 3].map(Population::number);
    office.sign_in("amina").await;

    office.click("Opt-outs").await;
    office.sees(".drop", "opt out").await;
    office.inspect("opt-outs").await;
    office.upload(&office.rig.write("out.csv", format!("{gone}\n{omar}\n"))).await;
    office.click("Import").await;
    office.sees("#job", "Added 2").await;
    office.look_up(&omar.to_string()).await;
    office.click("Opt back in").await;
    office.sees("#opt-out", "may be sent promotions").await;
    office.click("Opt-outs").await;
    assert_eq!(office.download("Export").await.lines().count(), 2);

    office.open("/campaigns/new").await;
    let list =
        format!("msisdn,name,language\n{sara},{MARKUP},en\n{omar},عمر,ur\n{nameless},,en\n{gone},Gul,en\n");
    office.upload(&office.rig.write("people.csv", list)).await;
    office.click("Import").await;
    office.sees("#sum", "1 as opted out").await;
    office.fill("title", "Hello {{ nmae }}").await;
    office.sees("#preview .notice", "nmae").await;
    office.fill("title", "Hello {{ name }}").await;
    office.fill("body", "5 GB until tonight").await;
    office.click("Other languages").await;
    office.pick("language_column", "language").await;
    office.fill("language-0", "ur").await;
    office.fill("title-0", "سلام {{ name }}").await;
    office.fill("body-0", URDU).await;
    office.sees("#preview", &format!("سلام عمر {URDU}")).await;
    office.sees("#preview", &format!("Hello {MARKUP}")).await;
    office.inspect("write-personal").await;
    office.click("Save as a draft").await;
    office.sees("#headcount", "The text fails for 1 of the list").await;

    office.fill("to", &format!("{sara}{ENTER}")).await;
    office.sees("#mistake", "test phones").await;
    office.click("Test phones").await;
    office.fill("number", &format!("{sara}{ENTER}")).await;
    office.sees(".list", &sara.to_string()).await;
    office.inspect("test-phones").await;
    office.open("/campaigns/1").await;
    office.fill("to", &format!("{sara}{ENTER}")).await;
    office.sees("#test", "FCM accepted the test").await;
    office.rig.sandbox.reset();

    office.click("Send or schedule").await;
    office.click("Review").await;
    office.click("Send to 2 people once it is approved").await;
    office.sees("#reason", "somebody else must approve it").await;
    office.until("!document.getElementById('approve')").await;
    assert_eq!(office.rig.fcm().accepted, 0);

    office.sign_in("bilal").await;
    office.sees("#attention", "approval").await;
    office.click("Hello {{ name }}").await;
    office.sees("#reason", "A second person must approve").await;
    office.inspect("approval").await;
    office.click("Approve").await;
    office.sees("#facts", "Approved by bilal").await;
    let counts = office.rig.finished(CampaignId(1)).await;
    assert_eq!((counts.accepted, counts.failed, counts.suppressed), (2, 1, 1));
    office.look_up(&omar.to_string()).await;
    office.sees("#history", "سلام عمر").await;
}
