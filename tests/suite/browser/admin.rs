//! Users and the audit log.

use fanfare::{access, model::Scope};

use super::{MARKUP, Office};
use crate::harness::{Db, browser::ENTER, rig::Rig, web::PASSWORD};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn changes_to_users_are_confirmed_and_name_the_keys_that_stay() {
    let office = Office::start(Rig::new(Db::Sqlite, 1, &[(1, "fcm")]).await).await;
    access::add_key(&office.rig.fanfare.acting_as("bilal"), "crm", Scope::View).await.unwrap();
    office.sign_in("amina").await;

    office.click("amina").await;
    office.fill("current", PASSWORD).await;
    office.fill("password", &format!("{PASSWORD}{ENTER}")).await;
    office.sees("#flash", "Your password has been changed").await;
    office.inspect("password-changed").await;
    office.sign_in("amina").await;

    office.click("Users").await;
    office.until("document.getElementById('ask/users/bilal/password') !== null").await;
    office.read("document.getElementById('ask/users/bilal/password').click()").await;
    office.read(&format!("document.querySelector(':popover-open input').value = {PASSWORD:?}")).await;
    office.click("Set a password").await;
    office.sees("#flash", "The password of bilal has been changed").await;

    office.read("document.getElementById('ask/users/bilal/remove').click()").await;
    office.sees(":popover-open", "keep working: crm").await;
    office.inspect("remove-user").await;
    office.click("Remove").await;
    office.sees("#flash", "keep working until they are revoked: crm").await;
    office.inspect("user-removed").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_audit_log_finds_what_was_meant_and_pages_to_its_end() {
    let office = Office::start(Rig::new(Db::Sqlite, 1, &[(1, "fcm")]).await).await;
    office.rig.run(&format!("campaign create --file numbers.csv --title '{MARKUP}' --body World")).await;
    let fanfare = office.rig.fanfare.acting_as("amna");
    let pause = async |subject| fanfare.audit_alone("campaign.pause", subject, (), ()).await.unwrap();
    pause("campaign 12").await;
    for _ in 0..50 {
        pause("campaign 1").await;
    }
    office.sign_in("amina").await;

    office.open("/audit?actor=Amna&action=pause&subject=Campaign+1").await;
    assert_eq!(office.read("document.querySelectorAll('.list details').length").await, 50);
    office.sees(".list a[href='/campaigns/1']", MARKUP).await;
    office.until("!document.querySelector('main').innerText.includes('Older')").await;

    office.fill("subject", "campaign 12").await;
    assert_eq!(office.download("Export these").await.lines().count(), 2);

    office.open("/audit?actor=Amna").await;
    office.click("Older").await;
    office.sees(".list", "campaign 12").await;
    office.open("/audit?action=c").await;
    office.sees(".list", "Nothing matches").await;
    office.open("/audit?actor=syst").await;
    office.inspect("audit-titles").await;
}
