//! An erased number leaves the bytes on disk, the uploads and Redis.

use std::{io::Write, time::Duration};

use bytes::Bytes;
use fanfare::{
    audience::upload,
    jobs::JobState,
    model::{State, UploadId},
};
use fanfare_reader::Options;
use fanfare_sandbox::Population;
use flate2::{Compression, write::GzEncoder};
use futures::{SinkExt, stream};
use serde_json::json;
use tokio::process::Command;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::harness::{
    Db, eventually, on_both,
    redis::{LIST, Redis},
    rig::Rig,
};

on_both!(uploads_that_may_hold_the_number_go_and_others_stay, an_upload_that_is_still_arriving_is_refused);

const FCM: &[(usize, &str)] = &[(1, "fcm")];

impl Rig {
    /// The database and its log. Closing them in this process would drop its connections' locks.
    async fn database_bytes(&self) -> Vec<u8> {
        let files = ["fanfare.db", "fanfare.db-wal"].map(|name| self.path(name));
        Command::new("cat").args(files).output().await.unwrap().stdout
    }

    /// The forms in which one of the population is still on disk.
    pub async fn traces_of(&self, index: usize) -> Vec<&'static str> {
        let number = Population::number(index).0;
        let bytes = self.database_bytes().await;
        let row_id = (0..6).rev().map(|at| (number >> (7 * at)) as u8 & 0x7f | u8::from(at > 0) << 7);
        let forms = [
            ("integer", number.to_be_bytes()[2..].to_vec()),
            ("row id", row_id.collect()),
            ("text", number.to_string()[2..].into()),
            ("token", format!("ok-{index}-0:").into()),
            ("cell", format!("Name {index}.").into()),
        ];
        let is_there = |form: &[u8]| memchr::memmem::find(&bytes, form).is_some();
        forms.into_iter().filter(|(_, form)| is_there(form)).map(|(name, _)| name).collect()
    }

    async fn assert_sound(&self) {
        let faults = "SELECT COUNT(*) FROM pragma_integrity_check WHERE integrity_check <> 'ok'";
        assert_eq!(self.raw().await.number(faults).await, 0);
    }

    async fn store_upload(&self, name: &str, bytes: impl Into<Bytes>) -> UploadId {
        upload::store(&self.fanfare, name, stream::iter([Ok(bytes.into())])).await.unwrap().id
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_number_leaves_the_file_and_the_log_while_a_daemon_sends() {
    let rig = Rig::new(Db::Sqlite, 3000, FCM).await;
    let rows = (0..3000).map(|index| format!("{},Name {index}.\n", Population::number(index)));
    rig.write("numbers.csv", format!("msisdn,name\n{}", rows.collect::<String>()));
    let number = Population::number(1234);
    let (done, _daemon) = rig.launch().await;
    rig.finished(done).await;
    for command in ["test-phone add", "opt-out add", "opt-out remove", "send --id a --title T --body B --to"]
    {
        rig.run(&format!("{command} {number}")).await;
    }
    rig.store_upload("list.csv", std::fs::read(rig.path("numbers.csv")).unwrap()).await;
    let running = rig.create("--now --rate 20").await;
    rig.until(running, "a send", |campaign| campaign.counts.accepted > 0).await;
    let before = rig.traces_of(1234).await;
    assert!(["integer", "text", "token", "cell"].iter().all(|form| before.contains(form)), "{before:?}");

    assert_eq!(rig.json(&format!("erase {number}")).await["left"], json!([]));
    assert_eq!(rig.traces_of(1234).await, [""; 0]);
    rig.run(&format!("campaign rate {running} 0")).await;
    assert_eq!(rig.reaches(running, State::Done).await.counts.accepted, 2999);
    assert_eq!(rig.traces_of(1234).await, [""; 0]);
    rig.assert_sound().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn several_numbers_are_erased_at_once() {
    let rig = Rig::new(Db::Sqlite, 20, FCM).await;
    let erased = rig.json(&format!("erase {} {}", Population::number(7), Population::number(8))).await;
    assert_eq!(erased["devices"], 2);
    assert!(rig.traces_of(7).await.is_empty() && rig.traces_of(8).await.is_empty());
    assert!(!rig.traces_of(9).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_file_is_rewritten_only_while_no_daemon_would_wait_for_it() {
    let rig = Rig::new(Db::Sqlite, 20, FCM).await;
    let ballast = "CREATE TABLE ballast AS SELECT zeroblob(270000000); PRAGMA wal_checkpoint(TRUNCATE)";
    rig.raw().await.run(ballast).await;
    let (id, daemon) = rig.launch().await;
    rig.finished(id).await;
    let erase = format!("erase {}", Population::number(7));
    assert!(rig.run(&erase).await.contains("while Fanfare is stopped"));
    daemon.kill().await;
    assert_eq!(rig.json(&erase).await["left"], json!([]));
    assert_eq!(rig.traces_of(7).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_campaign_does_not_keep_the_number_as_its_place_in_the_list() {
    let rig = Rig::new(Db::Sqlite, 20, FCM).await;
    let id = rig.create("").await;
    let number = Population::number(7);
    rig.raw().await.run(&format!("UPDATE campaigns SET walked_to = {}", number.0)).await;
    rig.run(&format!("erase {number}")).await;
    assert_eq!(rig.traces_of(7).await, [""; 0]);
    let place = rig.campaign(id).await.status.walked_to.unwrap();
    assert!((Population::number(6)..number).contains(&place));
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// A workbook with one number in each of two sheets that are shown, and one in a hidden sheet.
fn workbook(numbers: [&str; 3]) -> Vec<u8> {
    let mut zip = ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut sheets = String::new();
    let mut links = String::new();
    for (nth, (number, state)) in numbers.into_iter().zip(["visible", "visible", "hidden"]).enumerate() {
        sheets += &format!(r#"<sheet name="S{nth}" sheetId="{}" state="{state}" r:id="r{nth}"/>"#, nth + 1);
        links += &format!(
            r#"<Relationship Id="r{nth}" Type="{office}/worksheet" Target="worksheets/{nth}.xml"/>"#
        );
        let cell = format!(r#"<row r="1"><c r="A1" t="inlineStr"><is><t>{number}</t></is></c></row>"#);
        add(
            &format!("xl/worksheets/{nth}.xml"),
            format!("<worksheet><sheetData>{cell}</sheetData></worksheet>"),
        );
    }
    let book = format!(r#"<Relationship Id="r" Type="{office}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", format!("<Relationships>{book}</Relationships>"));
    add("xl/workbook.xml", format!(r#"<workbook xmlns:r="{office}"><sheets>{sheets}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    zip.finish().unwrap().into_inner()
}

async fn uploads_that_may_hold_the_number_go_and_others_stay(db: Db) {
    let rig = Rig::new(db, 20, FCM).await;
    let theirs = "0300 000-0077";
    let other = "03000000088";
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let files = [
        ("plain.csv", format!("{other}\n{theirs}\n").into_bytes(), false),
        ("second column.csv", format!("{other},call {theirs} first\n").into(), false),
        ("arabic.csv", "٠٣٠٠٠٠٠٠٠٧٧\n".into(), false),
        ("utf-16.csv", utf16(&format!("\u{feff}{theirs}\n")), false),
        ("packed.csv.gz", gzip(theirs), false),
        ("cut short.csv.gz", gzip(&other.repeat(50))[..20].to_vec(), false),
        ("second sheet.xlsx", workbook([other, "0300000007&#55;", other]), false),
        ("hidden sheet.xlsx", workbook([other, other, theirs]), false),
        ("for 03000000077.csv", other.into(), false),
        ("other.csv", format!("{other},0000,0077\n").into(), true),
        ("other.csv.gz", gzip(other), true),
        ("other.xlsx", workbook([other; 3]), true),
    ];
    let mut uploads = Vec::new();
    for (name, bytes, stays) in files {
        uploads.push((name, rig.store_upload(name, bytes).await, stays));
    }
    let devices = rig.store_upload("devices.csv", std::fs::read(rig.path("devices.csv")).unwrap()).await;
    let import = upload::import_devices(&rig.fanfare, devices, None, Default::default()).await.unwrap();
    let opt_outs = rig.store_upload("opt-outs.csv", format!("{other}\n{theirs}\n")).await;
    upload::import_opt_outs(&rig.fanfare, opt_outs, Options::default()).await.unwrap();

    let said = rig.run(&format!("erase {}", Population::number(7))).await;
    assert!(said.contains("Uploads: 10.") && said.contains("has opt-outs"), "{said}");
    for (name, id, stays) in uploads {
        assert_eq!(upload::find(&rig.fanfare, id).await.is_ok(), stays, "{name}");
    }
    assert_eq!(rig.fanfare.jobs().show(import.id).await.unwrap().state, JobState::Cancelled);
    rig.run("worker --once").await;
    let mut raw = rig.raw().await;
    assert_eq!(raw.number("SELECT COUNT(*) FROM devices").await, 19);
    assert_eq!(raw.number("SELECT COUNT(*) FROM opt_outs").await, 2, "nobody's opt-out is lost");
}

async fn an_upload_that_is_still_arriving_is_refused(db: Db) {
    let rig = Rig::new(db, 20, FCM).await;
    let (mut sender, body) = futures::channel::mpsc::channel(1);
    let erase = async {
        let mut raw = rig.raw().await;
        sender.send(Ok(Bytes::from("03000000077\n".repeat(50_000)))).await.unwrap();
        let parts = "SELECT COUNT(*) FROM upload_parts";
        eventually("the first part", async || (raw.number(parts).await > 0).then_some(())).await;
        rig.run("erase 03000000077").await;
        sender.close_channel();
    };
    let (stored, ()) = tokio::join!(upload::store(&rig.fanfare, "slow.csv", body), erase);
    assert!(stored.unwrap_err().to_string().contains("upload it again"));
    assert_eq!(rig.raw().await.number("SELECT COUNT(*) FROM upload_parts").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_dead_list_keeps_an_entry_for_a_week() {
    let rig = Rig::new(Db::Sqlite, 1, FCM).await;
    let redis = Redis::start(&rig);
    let letter = |days: u64| {
        let at = rig.fanfare.store.now() - Duration::from_hours(24 * days);
        json!({"cause": "not JSON", "entry": r#"{"at":"2999-01-01T00:00:00Z""#, "at": at}).to_string()
    };
    let old = vec![letter(8); 2500];
    let young = letter(6);
    let mut push = redis::cmd("LPUSH");
    push.arg(format!("{LIST}:dead")).arg(old).arg(&young);
    push.exec_async(&mut redis.connect().await).await.unwrap();

    let _daemon = rig.start();
    eventually("the trim", async || (redis.entries(":dead").await.len() <= 1).then_some(())).await;
    assert_eq!(redis.entries(":dead").await, [young]);
    assert!(rig.run("erase 03000000077").await.contains("7 days"));
}
