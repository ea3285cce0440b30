//! One operator's day, from signing in to managing access.

use fanfare::{
    campaign,
    model::{CampaignId, State},
};
use fanfare_sandbox::Population;

use super::{MARKUP, Office, URDU};
use crate::harness::{Db, browser::ENTER, eventually, rig::Rig, web::PASSWORD};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_operator_gets_through_the_day() {
    let rig = Rig::new(Db::Sqlite, 2000, &[(1, "fcm:always"), (1, ""), (14, "fcm"), (4, "huawei")]).await;
    let office = Office::start(rig).await;
    office.sign_in_after_a_mistake().await;
    office.import_an_ambiguous_list().await;
    office.write_the_message().await;
    office.send_a_test().await;
    office.schedule_it().await;
    office.watch_and_steer_it().await;
    office.finish_up().await;
    office.answer_a_customer().await;
    office.upload_devices_and_pause_everything().await;
    office.manage_access().await;
}

impl Office {
    async fn sign_in_after_a_mistake(&self) {
        self.open("/campaigns").await;
        self.fill("name", "amina").await;
        self.fill("password", &format!("not the password{ENTER}")).await;
        self.sees("[role=alert]", "The name or the password is wrong").await;
        self.inspect("sign-in").await;
        self.fill("password", &format!("{PASSWORD}{ENTER}")).await;
        self.sees("h1", "Campaigns").await;
        self.click("Today").await;
        self.sees("#latest", "No campaigns yet").await;
        self.inspect("today-empty").await;
    }

    async fn import_an_ambiguous_list(&self) {
        let row = |index| format!("{},{}\n", Population::number(index + 5000), Population::number(index));
        let mut rows: Vec<_> = (0..2000).chain([7]).map(row).collect();
        rows.insert(3, format!("{},{MARKUP}\n", Population::number(1)));
        let file = self.rig.write(&format!("{MARKUP}.csv"), format!("first,second\n{}", rows.concat()));
        self.click("New campaign").await;
        self.sees(".drop", "Drop a list").await;
        self.inspect("new").await;
        self.upload(&file).await;
        self.sees("#rows", "Several columns hold phone numbers").await;
        self.sees("main h2", MARKUP).await;
        self.pick("column", "2").await;
        self.sees("#rows tbody", "Rejected").await;
        self.sees("#rows tbody", MARKUP).await;
        self.sees("#column option:checked", "second").await;
        self.fill("region", "ZZ").await;
        self.sees("#rows .notice", "ZZ").await;
        self.fill("region", "PK").await;
        self.sees("#rows tbody", "Rejected").await;
        self.inspect("upload").await;
        self.click("Import").await;

        self.sees("#sum", "Rows 2,002 Rejected 1 Duplicates 1 No device 100 Reachable 1,900").await;
        self.sees("#sum", "1,500 on FCM, 400 on Huawei").await;
        assert!(self.download("Download the rejected rows").await.contains(MARKUP));
    }

    async fn write_the_message(&self) {
        self.fill("title", &format!("Wekend {MARKUP}")).await;
        self.fill("body", URDU).await;
        self.fill("image", "https://127.0.0.1:1/offer.png").await;
        self.fill("link", "wallet://offers").await;
        self.pick("type", "service").await;
        self.sees("#preview", "offer.png").await;
        self.sees("#preview", "bytes left").await;
        self.until(
            "[...document.querySelectorAll('#body, .notification p')].every((it) => it.matches(':dir(rtl)'))",
        )
        .await;
        self.inspect("write").await;

        self.fill("data", "offer 17").await;
        self.click("Save as a draft").await;
        self.sees("#mistake", "write key=value").await;
        assert_eq!(self.read("document.getElementById('body').value").await, URDU);
        self.until("document.activeElement.id === 'data'").await;
        self.inspect("write-mistake").await;
        self.fill("data", "offer=17").await;

        // The script holds back a second click. This is the one that gets through all the same.
        let send = "fetch('', {method: 'POST', body: new URLSearchParams(new FormData(document.querySelector('main form[data-preview]')))})";
        assert_eq!(self.read(&format!("{send}.then((response) => response.ok)")).await, true);
        self.click("Save as a draft").await;
        self.sees("#heading", &format!("Wekend {MARKUP} Draft")).await;
        self.sees("#facts", "Type Service Text Version 1 Link wallet://offers Data offer=17").await;
        assert_eq!(campaign::list(&self.rig.fanfare, None, None, 10).await.unwrap().len(), 1);
    }

    async fn send_a_test(&self) {
        self.fill("to", &format!("{}, {}{ENTER}", Population::number(2), Population::number(19))).await;
        self.sees("#test", "FCM accepted the test").await;
        self.sees("#test", "Huawei accepted the test").await;
        self.inspect("draft").await;
        assert_eq!((self.rig.fcm().accepted, self.rig.huawei().accepted), (1, 1));
        self.rig.sandbox.reset();
    }

    async fn schedule_it(&self) {
        self.click("Send or schedule").await;
        self.pick("at", "2099-05-17T18:00").await;
        self.fill("spread_over", "10").await;
        self.inspect("schedule").await;
        self.click("Review").await;
        self.sees("#forecast", "Likely end 17 May 2099, 18:10 Rate 190 a minute").await;
        self.inspect("review").await;
        self.click("Send to 1,900 people on 17 May 2099, 18:00").await;
        self.sees("#reason", "Starts in ").await;
        self.sees("#reason", "17 May 2099, 18:00 (Asia/Karachi)").await;
        self.inspect("scheduled").await;
        self.click("Today").await;
        self.sees("#scheduled", "2,000 recipients").await;

        self.open("/campaigns/1").await;
        self.click("Unschedule").await;
        self.click("Send or schedule").await;
        self.fill("rate", "10").await;
        self.click("Review").await;
        self.click("Send to 1,900 people now").await;
    }

    async fn watch_and_steer_it(&self) {
        self.sees("#heading", "Running").await;
        self.fill("rate", &format!("3{ENTER}")).await;
        self.sees("#facts", "3 a second at most").await;
        // Nothing is clicked from here on, so the page gets these by itself.
        self.until("document.querySelector('.chart polyline') !== null").await;
        self.sees("#progress", "Wait for rate").await;
        self.inspect("running").await;

        self.click("Pause").await;
        self.sees("#reason", "Paused by amina").await;
        self.rig.reaches(CampaignId(1), State::Paused).await;
        self.click("Today").await;
        self.sees("#attention", "Paused by amina").await;
        self.inspect("today").await;
        self.click(&format!("Wekend {MARKUP}")).await;
        self.click("Edit").await;
        self.fill("title", &format!("Weekend bundle{ENTER}")).await;
        self.sees("#facts", "Version 2").await;
        self.click("Resume").await;
        self.sees("#heading", "Running").await;
        self.confirm("Cancel the campaign").await;
        self.sees("#reason", "were never sent it").await;
        self.rig.reaches(CampaignId(1), State::Cancelled).await;
    }

    async fn finish_up(&self) {
        self.confirm("Send to the rest").await;
        self.fill("rate", ENTER).await;
        self.sees("#heading", "Done").await;
        self.sees("#progress", "Accepted 1,800").await;
        self.sees("#reasons", "Failed FCM 100").await;
        self.inspect("done").await;
        assert_eq!(self.download("Export").await.lines().count(), 2001);

        let requests = self.rig.fcm().requests;
        self.confirm("Retry the failures").await;
        eventually("the retry", async || (self.rig.fcm().requests >= requests + 100).then_some(())).await;
        assert_eq!(self.rig.finished(CampaignId(1)).await.failed, 100);

        self.sees("#heading", "Done").await;
        self.click("Clone").await;
        self.sees("#heading", "Weekend bundle Draft").await;
        self.sees("#headcount", "It would go to 1,900 people").await;
        self.click("Campaigns").await;
        self.sees("main tbody", "Done").await;
        self.inspect("campaigns").await;
    }

    async fn answer_a_customer(&self) {
        let export = self.rig.run("campaign export 1").await;
        for (version, title) in [(",1", "Version 1 Wekend"), (",2", "Version 2 Weekend")] {
            let row =
                export.lines().find(|row| row.contains(",accepted,") && row.ends_with(version)).unwrap();
            self.look_up(row.split(',').next().unwrap()).await;
            self.sees("#history", title).await;
            self.sees("main tbody", "Active").await;
        }

        let customer = Population::number(2).to_string();
        self.rig.run(&format!("send --id otp-81 --to {customer} --title Code --body 'Use 4711 now'")).await;
        self.look_up(&customer).await;
        self.sees("#messages", "otp-81").await;
        self.until("!document.body.textContent.includes('Use 4711')").await;
        self.inspect("number").await;
    }

    async fn upload_devices_and_pause_everything(&self) {
        self.click("Devices").await;
        self.sees("#providers", "Healthy Active 400").await;
        self.inspect("devices").await;
        self.upload(
            &self
                .rig
                .write("more.csv", "msisdn,provider,token\n03451234567,huawei,ok-new\n12,fcm,ok-short\n"),
        )
        .await;
        self.sees("#rows", "+923451234567").await;
        self.inspect("upload-devices").await;
        self.click("Import").await;
        self.sees("#job", "Rows 2 Added 1 Rejected 1").await;
        self.inspect("job").await;
        self.click("Jobs").await;
        self.sees("#jobs", "Device import").await;
        self.inspect("jobs").await;

        self.click("Today").await;
        self.confirm("Pause everything").await;
        self.sees("#all-paused", "Everything is paused").await;
        assert!(self.rig.fanfare.store.is_all_paused().await.unwrap());
        self.click("Resume everything").await;
        self.sees("#heading", "Pause everything").await;
    }

    async fn manage_access(&self) {
        self.click("API keys").await;
        self.fill("name", &format!("backend{ENTER}")).await;
        self.sees("#secret", "fanfare_").await;
        self.inspect("keys").await;
        self.confirm("Revoke").await;
        self.sees("main", "No keys yet").await;

        self.click("Users").await;
        self.confirm("Remove").await;
        self.sees("[role=alert]", "is the last admin").await;
        self.fill("name", "chand").await;
        self.fill("password", &format!("{PASSWORD}{ENTER}")).await;
        self.sees(".list", "chand Viewer").await;
        self.inspect("users").await;

        self.click("Audit log").await;
        self.fill("action", &format!("campaign{ENTER}")).await;
        self.until("location.search.includes('campaign')").await;
        self.sees(".list", "amina campaign.edit campaign 1").await;
        self.inspect("audit").await;
        assert!(!self.download("Export these").await.contains("user.add"));

        self.sign_in("chand").await;
        self.open("/campaigns/2").await;
        assert_eq!(self.read("document.querySelectorAll('main button, main .button').length").await, 0);
        self.open("/users").await;
        self.sees("h1", "Forbidden").await;
        self.inspect("forbidden").await;
    }
}
