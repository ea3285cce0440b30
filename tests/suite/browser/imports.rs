//! Choosing how a file is read, and what becomes of an import that stops.

use fanfare_sandbox::Population;
use serde_json::json;

use super::{MARKUP, Office};
use crate::{
    harness::{Db, browser::ENTER, eventually, rig::Rig},
    imports::{HANDSETS, fail_from, numbers},
};

impl Office {
    async fn for_imports() -> Self {
        let office = Self::start(Rig::new(Db::Sqlite, 4, &[(1, "fcm")]).await).await;
        office.sign_in("bilal").await;
        office
    }

    async fn drop_file(&self, page: &str, name: &str, content: impl AsRef<[u8]>) {
        self.open(page).await;
        self.upload(&self.rig.write(name, content)).await;
        self.sees("h1", "Check how the file is read").await;
    }

    async fn lacks(&self, selector: &str, text: &str) {
        self.until(&format!("!document.querySelector({selector:?}).innerText.includes({text:?})")).await;
    }

    /// A part that scrolls by itself does not widen the page, so `inspect` would miss it.
    async fn inspect_closely(&self, name: &str) {
        let phone = json!({"width": 375, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", phone).await;
        let scrolling = "[...document.querySelectorAll('main .scrolls')]
            .filter((part) => part.scrollWidth > part.clientWidth).length";
        assert_eq!(self.read(scrolling).await, 0, "a part of {name} scrolls sideways");
        self.inspect(name).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_column_and_provider_of_a_device_file_can_be_chosen() {
    let office = Office::for_imports().await;
    let name = format!("{}{MARKUP}.csv", "handsets".repeat(12));
    office.drop_file("/devices", &name, format!("{HANDSETS}03451230005,{MARKUP},t5,2025-01-01,c5\n")).await;
    office.sees("#doubts", "\"Last Seen\" seems to hold dates").await;
    office.sees("#doubts", "\"ios\", in 2 rows").await;
    office.sees("#read-2 option:checked", "Provider").await;
    office.sees("#read-4 option:checked", "Not read").await;
    office.sees("#rows", "unknown provider").await;
    office.inspect_closely("upload-doubts").await;

    office.pick("read-4", "updated_at").await;
    office.lacks("#doubts", "Last Seen").await;
    office.pick("read-5", "ignore").await;
    office.sees("#read-5 [selected]", "Do not read it").await;
    office.pick("provider-3", "apns").await;
    office.lacks("#doubts", "ios").await;
    office.pick("provider-1", "none").await;
    office.lacks("#doubts", "injected").await;
    // Half a country leaves nothing to show, and must not lose the choices. Nor may Enter import.
    office.fill("region", "P").await;
    office.sees("#doubts", "not the code of a country").await;
    office.fill("region", &format!("PK{ENTER}")).await;
    office.sees("#read-4 option:checked", "Date").await;
    office.until("location.search.includes('region=PK')").await;
    office.read("(document.body.id = 'stale', location.reload())").await;
    office.until("document.body.id !== 'stale'").await;
    office.sees("#read-4 option:checked", "Date").await;
    office.inspect_closely("upload-chosen").await;
    office.click("Import").await;

    office.sees("#job", "Added 5").await;
    office.sees("#job", "Skipped 1").await;
    office.sees("#heading", MARKUP).await;
    office.inspect_closely("job-done").await;
    office.click("Devices").await;
    office.inspect_closely("devices-export").await;
    let export = office.download("Export").await;
    assert!(export.contains("+923451230001,fcm,t1,2025-05-31T19:00:00Z,active,,"), "{export}");
    assert_eq!(export.matches(",apns,").count(), 2);
    office.click("Jobs").await;
    office.sees("#jobs", MARKUP).await;
    office.sees("#jobs", "devices.csv").await;
    office.inspect_closely("jobs-named").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_lists_columns_are_named_and_belong_to_their_sheet() {
    let office = Office::for_imports().await;
    office
        .drop_file("/campaigns/new", "two.xlsx", include_bytes!("../../../fixtures/lists/two-sheets.xlsx"))
        .await;
    let sheets = office.read("[...document.getElementById('sheet').options].map((it) => it.value)").await;
    office.pick("sheet", sheets[1].as_str().unwrap()).await;
    office.sees("#rows", "Read as").await;
    office.pick("column", "1").await;
    office.until("document.querySelector('#column [selected]')?.value === '1'").await;
    office.pick("sheet", sheets[2].as_str().unwrap()).await;
    office.sees("#column option:checked", "Find it").await;

    let list =
        [b"name,mobile,pin\nRen\xe9,".as_slice(), Population::number(0).to_string().as_bytes(), b",7\n"]
            .concat();
    office.drop_file("/campaigns/new", "people.csv", list).await;
    office.sees("#doubts", "\"name\" has letters that did not decode").await;
    office.inspect_closely("upload-list").await;
    office.pick("encoding", "windows-1252").await;
    office.lacks("#doubts", "decode").await;
    office.pick("read-3", "ignore").await;
    office.click("Import").await;
    office.fill("title", "Hello {{ pin }}").await;
    office.sees("#preview .notice", "pin").await;
    office.fill("title", "Hello {{ name }}").await;
    office.fill("body", "5 GB").await;
    office.sees("#preview", "Hello René").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cancelled_import_runs_again_with_its_options_while_its_file_is_kept() {
    let office = Office::for_imports().await;
    office.rig.run("job limit imports 0").await;
    office.drop_file("/devices", "uk.csv", "msisdn,os,token\n07400123401,ios,t1\n").await;
    office.fill("region", "GB").await;
    office.sees("#rows", "+447400123401").await;
    office.pick("provider-1", "fcm").await;
    office.click("Import").await;
    office.click("Cancel the job").await;
    office.sees("#job", "Nothing was stored").await;
    office.sees("#job", "Country GB").await;
    office.inspect_closely("job-cancelled").await;
    let cancelled = office.read("location.pathname").await;
    let cancelled = cancelled.as_str().unwrap();

    office.click("Change the options").await;
    office.sees("#rows", "+447400123401").await;
    office.sees("#provider-1 option:checked", "FCM").await;
    // A column that the API named wrongly can be dropped.
    office.open("/uploads/1/devices?region=GB&read:Seen=updated_at").await;
    office.sees("#doubts", "no column \"Seen\"").await;
    office.click("Column Seen: dates").await;
    office.sees("#rows", "+447400123401").await;
    office.open(cancelled).await;
    office.click("Run it again").await;
    office.sees("#job", "Waiting for a worker").await;
    office.read("location.reload()").await;
    office.open(cancelled).await;
    office.sees("#job", "is importing this file").await;
    office.lacks("#heading", "Run it again").await;
    assert_eq!(office.rig.json("job list --state queued").await.as_array().unwrap().len(), 1);

    office.rig.run("job limit imports 1").await;
    eventually("the file's removal", async || {
        office.open(cancelled).await;
        office.read("document.body.innerText.includes('no longer kept')").await.as_bool()?.then_some(())
    })
    .await;
    office.lacks("#heading", "Run it again").await;
    assert!(office.rig.run("device show +447400123401").await.contains("fcm active"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failed_import_says_what_it_stored_and_shows_no_json() {
    let office = Office::for_imports().await;
    let mend = fail_from(&office.rig, Db::Sqlite, "opt_outs", 500).await;
    office.drop_file("/opt-outs", "stop.csv", numbers(1200)).await;
    office.inspect_closely("upload-opt-outs").await;
    office.click("Import").await;
    office.sees("#job", "It had already stored 500 opt-outs").await;
    office.sees("h1", "Opt-out import").await;
    office.lacks("#job", "{").await;
    office.inspect_closely("job-failed").await;
    office.rig.raw().await.run(&mend).await;
    office.click("Run it again").await;
    office.sees("#job", "Added 700").await;

    office.click("Opt-outs").await;
    office.sees("#count", "1,200").await;
    office.inspect_closely("opt-outs-count").await;
    office.download("Export").await;
    let campaign = office.rig.create("").await;
    office.rig.run(&format!("campaign export {campaign}")).await;
    office.click("Jobs").await;
    office.sees("#jobs", "Opt-out export").await;
    office.sees("#jobs", "Hello").await;

    // The same options would only be refused again.
    office.drop_file("/devices", "few.csv", "msisdn,provider,token\n03451234567,fcm,t1\n").await;
    office.click("This file has every device: retire those that it lacks").await;
    office.click("Import").await;
    office.sees("[role=alert]", "lacks 4 of the 4").await;
    office.lacks("#heading", "Run it again").await;
    office.click("Change the options").await;
    office.until("document.querySelector('[name=full]').checked").await;
}
