//! An installation that the first release stored, in the hands of the present binary.
//!
//! `fixtures/formats/README.md` says what it holds.

use std::{collections::HashMap, fs::File, path::Path};

use fanfare::{
    campaign,
    model::{CampaignId, Remedy},
};
use fanfare_sandbox::{Options, Sandbox, Tally};
use reqwest::header::{COOKIE, SET_COOKIE};
use serde_json::{Value, json};

use crate::{
    harness::{
        Db, Site, eventually, on_both,
        rig::Daemon,
        web::{PASSWORD, http, success},
    },
    second_app::add_app,
};

on_both!(
    everything_reads_as_the_release_printed_it,
    its_campaigns_finish_and_nobody_gets_one_twice,
    its_user_and_its_key_still_work,
    its_key_means_its_app_when_a_second_comes_with_the_upgrade,
    its_reasons_keep_their_meaning,
    its_missing_devices_return_and_its_other_retired_ones_do_not,
);

const HELD: usize = 2;
const PAUSED: usize = 3;
const CANCELLED: usize = 4;
const RETRYING: usize = 5;
const CANCELLED_RETRYING: usize = 6;
const SCHEDULED: usize = 7;
const KILLED: usize = 8;

/// The times that decide what is due, expired or capped, by the release's names for them.
const TIMES: [(&str, &[&str]); 7] = [
    ("campaigns", &["created_at", "send_at", "started_at", "ended_at", "active_at"]),
    ("deliveries", &["at"]),
    ("shares", &["retry_at"]),
    ("jobs", &["not_before", "leased_until", "created_at", "started_at", "ended_at"]),
    ("cap_uses", &["at"]),
    ("messages", &["created_at"]),
    ("message_deliveries", &["not_before", "expires_at", "at"]),
];

/// The stored database, loaded and not yet opened by Fanfare.
struct Stored {
    db: Db,
    site: Site,
    sandbox: Sandbox,
}

impl Stored {
    async fn load(db: Db) -> Self {
        let site = Site::new(db);
        if db == Db::Sqlite {
            site.write("fanfare.db", "");
        } else {
            let (server, name) = site.database.rsplit_once('/').unwrap();
            Site::on(format!("{server}/postgres")).raw().await.run(&format!("CREATE DATABASE {name}")).await;
        }
        let options = Options { log: true, ..Options::default() };
        let sandbox = Sandbox::start(&site.path("sandbox"), options).await.unwrap();
        let stored = Self { db, site, sandbox };
        let Self { site, sandbox, .. } = &stored;
        let settings = stored.read("../settings.toml");
        let providers = sandbox.config_with_apns();
        site.write("fanfare.toml", format!("database = '{}'\n{settings}{providers}", site.database));
        site.raw().await.run(&stored.read("dump.sql")).await;
        stored
    }

    fn read(&self, name: &str) -> String {
        let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/formats/1");
        std::fs::read_to_string(formats.join(format!("{:?}", self.db).to_lowercase()).join(name)).unwrap()
    }

    /// Commands in their order, each with its output.
    fn transcript(&self, name: &str) -> Vec<(String, String)> {
        let mut commands = Vec::<(String, String)>::new();
        for line in self.read(name).split_inclusive('\n') {
            match line.strip_prefix("$ ") {
                Some(command) => commands.push((command.trim_end().into(), String::new())),
                None => commands.last_mut().unwrap().1.push_str(line),
            }
        }
        commands
    }

    /// Makes the scheduled campaign due now, and everything else as recent as it was then. It comes before
    /// the migrations, so that no later schema can break it.
    async fn bring_up_to_date(&self) {
        let mut raw = self.site.raw().await;
        let then = raw.number(&format!("SELECT send_at FROM campaigns WHERE id = {SCHEDULED}")).await;
        let age = jiff::Timestamp::now().as_millisecond() - then;
        for (table, columns) in TIMES {
            for column in columns {
                raw.run(&format!("UPDATE {table} SET {column} = {column} + {age} WHERE {column} > 0")).await;
            }
        }
    }

    fn serve(&self) -> Daemon {
        let log = File::create(self.site.path("log")).unwrap();
        Daemon(self.site.command("serve").stderr(log).spawn().unwrap())
    }

    /// How often each token must be accepted from here on: once for each campaign that had its number
    /// waiting, and that the release went on to send it.
    fn due(&self) -> HashMap<String, usize> {
        let printed = HashMap::<_, _>::from_iter(self.transcript("printed.txt"));
        let devices = rows(&printed["device export"]);
        let mut due = HashMap::new();
        for (id, (export, finished)) in (1..).zip(self.transcript("finished.txt")) {
            for (before, after) in rows(&printed[&export]).iter().zip(rows(&finished)) {
                let is_due = before[1] == "waiting" && after[1] == "accepted";
                for device in devices.iter().filter(|device| device[0] == before[0] && device[4] == "active")
                {
                    // Huawei's acceptance hides that a number's second device is held.
                    if is_due || id == HELD && device[1] == "fcm" {
                        *due.entry(device[2].to_owned()).or_default() += 1;
                    }
                }
            }
        }
        due
    }
}

/// Good for the first five columns of an export, which hold no comma.
fn rows(export: &str) -> Vec<Vec<&str>> {
    export.lines().skip(1).map(|row| row.split(',').collect()).collect()
}

fn states(export: &str) -> Vec<(&str, &str)> {
    rows(export).iter().map(|row| (row[0], row[1])).collect()
}

/// Every stored field must be there with its value. New ones may have joined them.
fn assert_keeps(stored: &Value, present: &Value, path: &str) {
    match (stored, present) {
        (Value::Object(stored), Value::Object(present)) => {
            for (name, value) in stored {
                let path = format!("{path}.{name}");
                assert_keeps(value, present.get(name).unwrap_or_else(|| panic!("{path} is gone")), &path);
            }
        }
        (Value::Array(stored), Value::Array(present)) if stored.len() == present.len() => {
            for (index, (stored, present)) in stored.iter().zip(present).enumerate() {
                assert_keeps(stored, present, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(present, stored, "{path}"),
    }
}

fn sent_to(tally: &Tally, token: &str) -> String {
    let sent = tally.log.iter().find(|entry| !entry.probe && entry.tokens.iter().any(|it| it == token));
    sent.unwrap().body.to_string()
}

async fn everything_reads_as_the_release_printed_it(db: Db) {
    let stored = Stored::load(db).await;
    let commands = stored.transcript("printed.txt");
    assert_eq!(commands.len(), 37);
    for (command, then) in commands {
        let now = stored.site.run(&command).await;
        if command.ends_with("--json") {
            assert_keeps(&then.parse().unwrap(), &now.parse().unwrap(), &command);
        } else {
            assert_eq!(now, then, "{command}");
        }
    }
}

async fn its_campaigns_finish_and_nobody_gets_one_twice(db: Db) {
    let stored = Stored::load(db).await;
    stored.bring_up_to_date().await;
    let site = &stored.site;
    site.run(&format!("campaign retry {CANCELLED} --unsent")).await;
    for id in [HELD, PAUSED, RETRYING, CANCELLED_RETRYING] {
        site.run(&format!("campaign resume {id}")).await;
    }
    let _daemon = stored.serve();

    for (id, (export, by_the_release)) in (1..).zip(stored.transcript("finished.txt")) {
        let ended = eventually(&format!("the end of campaign {id}"), async || {
            Some(site.json(&format!("campaign show {id}")).await).filter(|it| !it["ended_at"].is_null())
        })
        .await;
        assert_eq!(ended["state"], if id == CANCELLED_RETRYING { "cancelled" } else { "done" }, "{ended}");
        assert_eq!(ended["counts"]["unconfirmed"] != 0, id == KILLED, "{ended}");
        assert_eq!(states(&site.run(&export).await), states(&by_the_release), "{export}");
    }
    eventually("the waiting message", async || {
        (site.json("message waiting").await["state"] == "accepted").then_some(())
    })
    .await;

    let tally = stored.sandbox.tally();
    let mut requests = HashMap::new();
    let mut due = stored.due();
    for token in tally.log.iter().filter(|entry| !entry.probe).flat_map(|entry| &entry.tokens) {
        *requests.entry(token.clone()).or_default() += 1;
    }
    due.insert("ok-message".into(), 1);
    assert_eq!(requests, due);
    for (token, words) in [
        ("ok-message", ["Your code", "It is 4711"]),
        ("ok-3-26", ["Hello Person 3.26", "Your better offer"]),
        ("ok-3-29", ["سلام Person 3.29", "آپ کی پیشکش"]),
        ("ok-7-2", ["Hello Person 7.2", "Your offer"]),
    ] {
        let body = sent_to(&tally, token);
        assert!(words.iter().all(|words| body.contains(words)), "{body}");
    }
}

async fn its_reasons_keep_their_meaning(db: Db) {
    let stored = Stored::load(db).await;
    let site = &stored.site;
    // The release's own sentences, for states that the stored installation was not in.
    let all_paused = "everything is paused; `fanfare campaign resume --all` lifts that";
    let restored = "restored from a backup in which it was running, with 9 waiting. Whether any of those";
    for (id, reason) in [(PAUSED, all_paused), (RETRYING, restored)] {
        site.raw().await.run(&format!("UPDATE campaigns SET reason = '{reason}' WHERE id = {id}")).await;
    }
    let fanfare = site.open().await;
    let lanes = campaign::health::providers(&fanfare, Remedy::plainly).await.unwrap();
    assert_eq!(Vec::from_iter(lanes.iter().map(|lane| lane.trouble.is_some())), [true, false, false]);
    assert_eq!(fanfare.store.paused_by_restore().await.unwrap(), [CampaignId(RETRYING as i64)]);
    let resumed = site.json("campaign resume --all").await;
    assert!(resumed[0]["id"] == PAUSED && resumed[1].is_null(), "{resumed}");
}

async fn its_user_and_its_key_still_work(db: Db) {
    let stored = Stored::load(db).await;
    let _daemon = stored.serve();
    let url = stored.site.url().await;
    let http = http().build().unwrap();
    let sign_in = http.post(format!("{url}/sign-in")).form(&[("name", "amna"), ("password", PASSWORD)]);
    let signed_in = sign_in.send().await.unwrap();
    let cookie = signed_in.headers()[SET_COOKIE].to_str().unwrap().split(';').next().unwrap();
    let users = success(http.get(format!("{url}/api/v1/users")).header(COOKIE, cookie)).await;
    assert!(users.to_string().contains("amna"), "{users}");

    // The id was used before the upgrade, so this is a repeat.
    let message = json!({"id": "sent", "to": "+923001009001", "title": "Again", "body": "Again"});
    let repeat = http.post(format!("{url}/api/v1/messages")).bearer_auth(stored.read("key").trim());
    let first = success(repeat.json(&message)).await;
    assert_eq!((&first["to"], &first["state"]), (&json!("+923001009003"), &json!("accepted")));
}

async fn its_key_means_its_app_when_a_second_comes_with_the_upgrade(db: Db) {
    let stored = Stored::load(db).await;
    add_app(&stored.site, &stored.sandbox);
    let _daemon = stored.serve();
    let url = format!("{}/api/v1/messages", stored.site.url().await);
    let message = json!({"id": "new", "to": "+923001009001", "title": "Code", "body": "4711"});
    let request = http().build().unwrap().post(url).bearer_auth(stored.read("key").trim());
    assert_eq!(success(request.json(&message)).await["app"], "demo");
}

async fn its_missing_devices_return_and_its_other_retired_ones_do_not(db: Db) {
    let Stored { site, .. } = &Stored::load(db).await;
    let retired = site.run("device export --retired").await;
    let undated: Vec<_> = rows(&retired).iter().map(|row| row[..3].join(",")).collect();
    site.write("devices.csv", format!("msisdn,provider,token\n{}", undated.join("\n")));
    assert_eq!(site.json("device import devices.csv").await["revived"], 2);

    let retired = site.run("device export --retired").await;
    let mut tokens: Vec<_> = rows(&retired).iter().map(|row| row[2]).collect();
    tokens.sort_unstable();
    assert_eq!(tokens, ["dead-1", "recycled-1", "removed-1", "replaced-1"]);
}
