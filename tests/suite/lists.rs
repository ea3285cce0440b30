//! Storing a list, its sum, and cleaning up after it.

use std::io::Write;

use fanfare::{
    Fanfare, Msisdn, Provider, Time,
    audience::{device, list},
    jobs::{Cancelled, Progress, Worker},
    model::{Column, List, ListId, Reach},
};
use fanfare_reader::{Options, Source};
use fanfare_sandbox::Population;

use crate::{
    harness::{Db, Site, eventually, in_time, on_both},
    reading::{fixture, in_region},
};

on_both!(
    the_sum_accounts_for_every_row,
    rejected_rows_are_exported_with_line_and_cause,
    a_long_list_is_stored_once_in_order,
    an_unfinished_list_is_unusable_and_goes_with_its_job,
    an_unused_list_goes_after_a_day,
    a_killed_import_leaves_no_campaign_and_is_cleaned_up,
);

async fn store(fanfare: &Fanfare, text: &str) -> List {
    let source = Source::bytes("list.csv", text);
    list::import(fanfare, "demo", source, &in_region("FR"), &Progress::default()).await.unwrap()
}

async fn add_devices(fanfare: &Fanfare, rows: &str) {
    let source = Source::bytes("devices.csv", format!("msisdn,provider,token\n{rows}"));
    device::import(fanfare, "demo", source, &Default::default(), &Progress::default()).await.unwrap();
}

async fn the_sum_accounts_for_every_row(db: Db) {
    let site = Site::new(db);
    site.configure("[apps.demo.fcm]\nservice_account = 'none'\nendpoint = 'https://127.0.0.1:1'");
    let fanfare = site.open().await;
    add_devices(&fanfare, "+33612345601,fcm,a\n+33612345601,fcm,b\n+33612345601,hms,c\n+33612345602,hms,d")
        .await;
    add_devices(&fanfare, "+33612345603,fcm,gone").await;
    site.run("device remove --token gone").await;

    let file = "mobile\n0612345601\n0612345602\n0612345603\n0612345604\n+33612345601\nunknown";
    let source = Source::bytes("list.csv", file);
    let options = in_region("FR");
    let dry = list::dry_run(&fanfare, "demo", source, &options, &Progress::default()).await.unwrap();
    assert!(fanfare.store.unwanted_lists(Time(i64::MAX)).await.unwrap().is_empty());
    assert_eq!((dry.rows, dry.rejected, dry.duplicates, dry.total), (6, 1, 1, 4));
    let by_provider = [(Provider::Fcm, 2)].into();
    let unconfigured = [(Provider::Huawei, 2)].into();
    assert_eq!(
        dry.reach,
        Reach { no_device: 3, reachable: 1, by_provider, unconfigured, ..Reach::default() }
    );

    let list = store(&fanfare, file).await;
    assert_eq!(list.summary, dry);
    assert_eq!(fanfare.store.list(list.id).await.unwrap().as_ref(), Some(&list));
    add_devices(&fanfare, "+33612345604,fcm,e").await;
    assert_eq!(list::reach(&fanfare, "demo", list.id).await.unwrap().reachable, 2);
}

async fn rejected_rows_are_exported_with_line_and_cause(db: Db) {
    let site = Site::new(db);
    let fanfare = site.open().await;
    let list =
        store(&fanfare, "name,mobile\r\nA,0612345601\r\n\r\nB,3.36E+10\r\nC,=cmd()\r\nD,\r\nE,06\x001").await;
    let mut chunks = Vec::new();
    let keep = |page| {
        chunks.push(page);
        std::future::ready(Ok(()))
    };
    let export = list::rejected_rows(&fanfare, list.id).await.unwrap();
    export
        .run(&Worker::join(&fanfare.store).await.unwrap(), "test", Progress::default(), keep)
        .await
        .unwrap();
    let expected = "line,cause,cell\n\
                    4,digits lost to scientific notation; export the column as text,3.36E+10\n\
                    5,not a phone number,'=cmd()\n\
                    6,no number,\n\
                    7,too short,06\u{fffd}1\n";
    assert_eq!(String::from_utf8(chunks.concat()).unwrap(), expected);
}

async fn a_long_list_is_stored_once_in_order(db: Db) {
    let site = Site::new(db);
    let fanfare = site.open().await;
    // Wide enough for the sort to spill, with each number's second row far from its first.
    let row = |n: u32| format!("06123{:05},{n} {}\n", n * 7 % 3000, "x".repeat(1000));
    let list = store(&fanfare, &(0..6000).map(row).collect::<String>()).await;
    assert_eq!((list.summary.total, list.summary.duplicates), (3000, 3000));

    let stored = fanfare.store.recipients_after(list.id, Msisdn(0), 9999).await.unwrap();
    assert!(stored.iter().map(|number| number.0).eq(33_612_300_000..33_612_303_000));
}

async fn an_unfinished_list_is_unusable_and_goes_with_its_job(db: Db) {
    let site = Site::new(db);
    let fanfare = site.open().await;
    let worker = Worker::join(&fanfare.store).await.unwrap();

    let stopped = worker.run_here("list.import", "test", Progress::default(), async |progress| {
        // More than the pipe holds, so reading is under way at the cancellation, but too few rows for
        // that to be noticed before the first batch is stored.
        let (reader, mut writer) = std::io::pipe()?;

        let file: String = (0..1020).map(|n| format!("+336123{n:05},{}\n", "x".repeat(500))).collect();
        let writing = tokio::task::spawn_blocking(move || writer.write_all(file.as_bytes()).map(|()| writer));
        let cancel = async {
            let writer = in_time("the file's end", writing).await.unwrap().unwrap();
            progress.cancellation.cancel();
            drop(writer);
        };
        let options = Options::default();
        let importing = list::import(&fanfare, "demo", Source::reader("pipe", reader), &options, progress);
        let (result, ()) = tokio::join!(importing, cancel);

        assert!(!fanfare.store.recipients_after(ListId(1), Msisdn(0), 1).await?.is_empty());
        assert_eq!(fanfare.store.list(ListId(1)).await?, None);
        assert_eq!(list::clean_up(&fanfare).await?, 0, "its job is still running");
        result
    });
    assert!(stopped.await.unwrap_err().is::<Cancelled>());
    assert_eq!(list::clean_up(&fanfare).await.unwrap(), 1);
    assert!(fanfare.store.recipients_after(ListId(1), Msisdn(0), 1).await.unwrap().is_empty());
    assert_eq!(list::clean_up(&fanfare).await.unwrap(), 0);
}

async fn a_killed_import_leaves_no_campaign_and_is_cleaned_up(db: Db) {
    let site = Site::new(db);
    let fanfare = site.open().await;
    Population { size: 100_000, mix: &[(1, "")] }.write_list(&site.path("numbers.csv")).unwrap();
    let mut import =
        site.command("campaign create --file numbers.csv --title A --body B --now").spawn().unwrap();
    let first_row = async || fanfare.store.recipients_after(ListId(1), Msisdn(0), 1).await.unwrap().pop();
    eventually("the first stored row", first_row).await;
    import.kill().await.unwrap();
    assert_eq!(site.raw().await.number("SELECT COUNT(*) FROM campaigns").await, 0);

    // Any command that runs a job tidies up first.
    eventually("the clean-up", async || {
        site.run("device restore --campaign 1").await;
        first_row().await.is_none().then_some(())
    })
    .await;
}

async fn an_unused_list_goes_after_a_day(db: Db) {
    let site = Site::new(db);
    let fanfare = site.open().await;
    let fresh = store(&fanfare, "0612345601").await;
    let mut tx = fanfare.store.begin().await.unwrap();
    let old = tx.add_list("old.csv", None, Time(fresh.created_at.0 - 25 * 3_600_000)).await.unwrap();
    tx.complete_list(old, &fresh.summary).await.unwrap();
    tx.commit().await.unwrap();

    assert_eq!(list::clean_up(&fanfare).await.unwrap(), 1);
    assert_eq!(fanfare.store.list(old).await.unwrap(), None);
    assert_eq!(fanfare.store.list(fresh.id).await.unwrap(), Some(fresh));
}

#[tokio::test]
async fn text_that_did_not_decode_is_marked_until_the_encoding_is_named() {
    let site = Site::new(Db::Sqlite);
    let fanfare = site.open().await;
    let columns = async |encoding: Option<&str>| {
        let options = Options { encoding: encoding.map(String::from), ..in_region("FR") };
        let source = Source::path(&fixture("fr-semicolons-cp1252.csv")).unwrap();
        list::dry_run(&fanfare, "demo", source, &options, &Progress::default()).await.unwrap().columns
    };
    let column = |name: &str, undecoded| Column { name: name.into(), undecoded };
    assert_eq!(columns(None).await, [column("Pr\u{fffd}nom", true), column("Solde", false)]);
    assert_eq!(columns(Some("latin1")).await, [column("Prénom", false), column("Solde", false)]);
}
