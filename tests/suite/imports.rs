//! What the command line and the API say of how a file is read, and of an import that stops partway.

use std::process::Stdio;

use fanfare::model::Scope;
use fanfare_sandbox::Population;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{Db, Site, eventually, on_both};

on_both!(a_failed_import_says_what_it_stored_and_runs_again, a_stopped_command_says_what_it_stored);

/// The token `t1` has passed to a new owner, whose row comes first.
pub const HANDSETS: &str = "Mobile,Handset OS,Push Token,Last Seen,Customer ID
03451230001,Android,t1,2025-06-01,c1
03451230002,Android,t1,2024-01-01,c2
03451230003,iOS,t3,2025-02-01,c3
03451230004,iOS,t4,2025-03-01,c4
03451230006,Android,t6,2025-04-01,c6
03451230007,Android,t7,2025-05-01,c7
";

pub fn numbers(count: usize) -> String {
    (0..count).map(|index| format!("{}\n", Population::number(index))).collect()
}

fn devices(count: usize) -> String {
    let rows = (0..count).map(|index| format!("{},fcm,t{index}\n", Population::number(index)));
    format!("msisdn,provider,token\n{}", rows.collect::<String>())
}

/// Has the database refuse the population's numbers from `index` on, and returns the SQL that ends that.
pub async fn fail_from(site: &Site, db: Db, table: &str, index: usize) -> String {
    let first = Population::number(index).0;
    let (fault, mend) = match db {
        Db::Sqlite => (
            format!(
                "CREATE TRIGGER fault BEFORE INSERT ON {table} WHEN NEW.msisdn >= {first}
                 BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
            ),
            "DROP TRIGGER fault".into(),
        ),
        Db::Postgres => (
            format!("ALTER TABLE {table} ADD CONSTRAINT fault CHECK (msisdn < {first})"),
            format!("ALTER TABLE {table} DROP CONSTRAINT fault"),
        ),
    };
    site.raw().await.run(&fault).await;
    mend
}

fn roles(mapping: &Value) -> Value {
    mapping["columns"].as_array().unwrap().iter().map(|column| column["read_as"].clone()).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_command_and_the_api_give_the_same_choices() {
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let api = server.key(Scope::Operate).await;
    site.write("handsets.csv", HANDSETS);
    let preview = format!("GET /uploads/{}/preview", api.upload(HANDSETS).await);

    let found = api.call(&format!("{preview}?purpose=devices")).await;
    assert_eq!(roles(&found["mapping"]), json!([["msisdn"], ["provider"], ["token"], [], ["customer_id"]]));
    assert_eq!(site.json("device import handsets.csv --show-columns").await["mapping"], found["mapping"]);
    let told = site.run("device import handsets.csv --show-columns").await;
    assert!(told.contains("--updated-at-column") && told.contains("--map ios=fcm"), "{told}");
    assert_eq!(site.json("device count").await, json!([]));

    let query = "purpose=devices&updated_at_column=Last+Seen&ignore=5&map=ios=none";
    let chosen = api.call(&format!("{preview}?{query}")).await["mapping"].take();
    assert_eq!(roles(&chosen), json!([["msisdn"], ["provider"], ["token"], ["updated_at"], []]));
    assert_eq!(chosen["doubts"], json!([]));
    let flags = "--updated-at-column 'Last Seen' --ignore 5 --map ios=none";
    let imported = site.json(&format!("device import handsets.csv {flags}")).await;
    assert!(imported["mapping"] == chosen && imported["skipped"] == 2, "{imported}");
    assert_eq!(site.json("device show 03451230001").await[0]["customer_id"], json!(null));

    let list = api.call(&format!("{preview}?ignore=3,4")).await["mapping"].take();
    assert_eq!(roles(&list), json!([["msisdn"], ["text"], [], [], ["text"]]));
    let create = "campaign create --file handsets.csv --title T --body B --ignore 3,4";
    assert_eq!(site.json(&format!("{create} --show-columns")).await["mapping"], list);
    assert_eq!(site.json(&format!("{create} --dry-run")).await["columns"][1]["name"], "Customer ID");
    let opt_outs = site.json("opt-out import handsets.csv --show-columns").await;
    assert_eq!(roles(&opt_outs["mapping"]), json!([["msisdn"], [], [], [], []]));
    assert!(site.refuse("opt-out import handsets.csv --ignore Mobile").await.contains("--ignore"));
}

#[tokio::test]
async fn a_column_that_is_mostly_iphones_is_named_although_it_is_not_read() {
    let site = Site::new(Db::Sqlite);
    site.write("phones.csv", HANDSETS.replace("Android", "iOS"));
    let told = site.run("device import phones.csv --provider fcm --show-columns").await;
    assert!(told.contains("\"Handset OS\" seems to hold providers"), "{told}");
    assert!(site.refuse("device import phones.csv --show-columns").await.contains("--provider-column"));
}

#[tokio::test]
async fn a_preview_says_that_it_stopped_and_the_import_names_what_came_later() {
    let site = Site::new(Db::Sqlite);
    site.write("long.csv", devices(20_001) + "03451230001,ios,late\n");
    let mapping = site.json("device import long.csv --show-columns").await["mapping"].take();
    assert!(mapping["rows"] == 20_000 && mapping["is_whole_file"] == false, "{mapping}");
    assert_eq!(mapping["doubts"], json!([]));
    assert!(site.run("device import long.csv").await.contains("--map ios=fcm"));
}

async fn a_failed_import_says_what_it_stored_and_runs_again(db: Db) {
    let site = Site::new(db);
    let server = site.serve().await;
    let api = server.key(Scope::Admin).await;
    for (table, path, action, file) in [
        ("opt_outs", "opt-outs", "opt_out.import", numbers(1200)),
        ("devices", "devices", "device.import", devices(1200)),
    ] {
        let mend = fail_from(&site, db, table, 500).await;
        let upload = json!({"upload_id": api.upload(file).await});
        let failed = api.ended(api.send(&format!("POST /{path}/import"), upload).await).await;
        assert!(failed["state"] == "failed" && failed["stored"] == 500, "{failed}");
        assert!(failed["output"].is_null() && failed["input"]["file"] == "file.csv", "{failed}");
        assert!(site.run(&format!("job show {}", failed["id"])).await.contains("already stored"));
        let entry = api.call(&format!("GET /audit?action={action}")).await["items"][0]["new"].take();
        assert!(entry["stopped"] == "failed" && entry["stored"] == 500, "{entry}");

        site.raw().await.run(&mend).await;
        let retry = format!("POST /jobs/{}/retry", failed["id"]);
        assert_eq!(api.ended(api.call(&retry).await).await["output"]["added"], 700);
        assert!(api.refused(&retry, json!({}), 409).await["detail"].to_string().contains("no longer kept"));
    }
    assert_eq!(api.call("GET /opt-outs/count").await["count"], 1200);
}

async fn a_stopped_command_says_what_it_stored(db: Db) {
    for signal in [Signal::INT, Signal::KILL] {
        let site = Site::new(db);
        site.run("device count").await;
        site.write("many.csv", devices(30_000));
        let import = site.command("device import many.csv").stderr(Stdio::piped()).spawn().unwrap();
        let mut raw = site.raw().await;
        let count = "SELECT COUNT(*) FROM devices";
        eventually("the first devices", async || (raw.number(count).await > 0).then_some(())).await;
        kill_process(Pid::from_raw(import.id().unwrap() as i32).unwrap(), signal).unwrap();
        let told = String::from_utf8(import.wait_with_output().await.unwrap().stderr).unwrap();

        // Any command that runs a job notices a dead one.
        site.write("one.txt", numbers(1));
        let job = eventually("the job's end", async || {
            site.run("opt-out import one.txt").await;
            Some(site.json("job show 1").await).filter(|job| !job["ended_at"].is_null())
        })
        .await;
        let stored = raw.number(count).await;
        assert!(job["stored"] == stored && job["input"]["file"] == "many.csv", "{stored}: {job}");
        let entries = site.json("audit list --action device.import").await;
        assert_eq!(entries[0]["new"]["stored"], stored, "{entries}");
        if signal == Signal::INT {
            assert!(told.replace(',', "").contains(&format!("changes to {stored} devices")), "{told}");
        }
    }
}
