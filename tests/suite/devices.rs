//! Importing, registering, retiring and exporting devices.

use fanfare::{
    Msisdn, Provider,
    audience::device::{self, Conflict, Merged, Registration},
    model::{CampaignId, Retirement},
};
use serde_json::{Value, json};

use crate::harness::{Db, Site, eventually, on_both};

on_both!(
    the_same_file_changes_nothing_the_second_time,
    a_token_moves_with_its_phone_and_no_stale_row_moves_it_back,
    only_a_later_date_undoes_a_removal,
    a_dead_token_is_revived_by_another_provider_or_a_restore,
    a_recycled_number_loses_its_earlier_customers_devices,
    a_phone_keeps_only_its_newer_token,
    a_number_keeps_only_its_newest_devices,
    a_snapshot_retires_what_it_lacks_unless_that_is_suspiciously_much,
    a_device_that_was_only_missing_returns_with_the_next_file,
    a_missing_device_returns_only_to_a_place_that_is_still_its_own,
    a_missing_device_that_is_removed_or_dead_too_stays_retired,
    only_a_date_or_a_live_registration_moves_registered_at,
    an_export_imports_again_to_the_same_devices,
    apps_keep_their_tokens_apart,
    registering_follows_the_same_rules_and_is_all_or_nothing,
    imports_at_the_same_time_leave_each_token_one_device,
    a_token_that_is_registered_in_mid_import_is_not_added_again,
);

const HEADER: &str = "msisdn,provider,token,updated_at,customer_id,device_id";
const ANA: &str = "+33612345601";
const BEN: &str = "+33612345602";

impl Site {
    /// Imports rows under [`HEADER`], and gives the counts that are not zero.
    async fn import(&self, rows: &str, flags: &str) -> Value {
        self.write("devices.csv", format!("{HEADER}\n{rows}"));
        let mut report = self.json(&format!("device import devices.csv {flags}")).await;
        report.as_object_mut().unwrap().retain(|name, count| name != "rows" && count.as_u64() > Some(0));
        report
    }

    /// The number's tokens, sorted, with the cause after each retired one.
    async fn tokens(&self, number: &str) -> Vec<String> {
        let devices = self.json(&format!("device show {number}")).await;
        let describe = |device: &Value| {
            let words = [&device["token"], &device["retired"]["cause"]];
            words.iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(" ")
        };
        let mut tokens: Vec<_> = devices.as_array().unwrap().iter().map(describe).collect();
        tokens.sort();
        tokens
    }

    /// Retires a number's devices as a campaign does when the provider says that they are gone.
    async fn find_dead(&self, number: &str, campaign: i64) {
        let fanfare = self.open().await;
        let mut devices = device::show(&fanfare, "demo", Msisdn::parse(number, None).unwrap()).await.unwrap();
        let retirement = Retirement {
            at: fanfare.store.now(),
            cause: "UNREGISTERED".into(),
            campaign: Some(CampaignId(campaign)),
        };
        devices.iter_mut().for_each(|device| device.retired = Some(retirement.clone()));
        let mut tx = fanfare.store.begin().await.unwrap();
        tx.update_devices(&devices.iter().collect::<Vec<_>>(), 0).await.unwrap();
        tx.commit().await.unwrap();
    }
}

/// Later than anything that a test has done so far.
fn soon() -> jiff::Timestamp {
    jiff::Timestamp::now() + std::time::Duration::from_secs(3600)
}

fn fcm_rows(tokens: std::ops::Range<u32>) -> String {
    tokens.map(|n| format!("+336123{n:05},fcm,t{n}\n")).collect()
}

async fn the_same_file_changes_nothing_the_second_time(db: Db) {
    let site = Site::new(db);
    let rows = format!(
        "{ANA},Android,a\n{ANA},HMS,b,2025-03-14\n{ANA},fcm,c\n{BEN},fcm,c\n{BEN},ios,d\n{BEN},fcm,NULL\n12,fcm,e"
    );
    let first = json!({"added": 3, "duplicates": 1, "unknown_provider": 1, "rejected": 2});
    assert_eq!(site.import(&rows, "").await, first);
    let before = site.run("device export").await;

    let second = json!({"unchanged": 3, "duplicates": 1, "unknown_provider": 1, "rejected": 2});
    assert_eq!(site.import(&rows, "").await, second);
    assert_eq!(site.run("device export").await, before);
    assert_eq!(site.tokens(BEN).await, ["c"]);

    let told = site.run("device import devices.csv").await;
    assert!(told.contains("--map ios=fcm") && told.contains("line 7: no token"), "{told}");
    assert_eq!(site.import(&rows, "--map IOS=fcm").await["added"], 1);
    let counts = json!([
        {"provider": "fcm", "active": 3, "retired": 0},
        {"provider": "huawei", "active": 1, "retired": 0},
    ]);
    assert_eq!(site.json("device count").await, counts);
}

async fn a_token_moves_with_its_phone_and_no_stale_row_moves_it_back(db: Db) {
    let site = Site::new(db);
    site.import(&format!("{ANA},fcm,a"), "").await;
    assert_eq!(site.import(&format!("{BEN},fcm,a,2025-03-14"), "").await, json!({"moved": 1}));
    for stale in ["", "2025-03-13"] {
        assert_eq!(site.import(&format!("{ANA},fcm,a,{stale}"), "").await, json!({"conflicts": 1}));
    }
    assert!(site.tokens(ANA).await.is_empty());
    assert_eq!(site.tokens(BEN).await, ["a"]);

    let out_of_order = format!("{ANA},fcm,a,2025-03-16\n{BEN},fcm,a,2025-03-15");
    assert_eq!(site.import(&out_of_order, "").await, json!({"moved": 1, "conflicts": 1}));
    assert_eq!(site.tokens(ANA).await, ["a"]);
}

async fn only_a_later_date_undoes_a_removal(db: Db) {
    let site = Site::new(db);
    site.import(&format!("{ANA},fcm,a\n{BEN},fcm,b\n{BEN},hms,c"), "").await;
    site.run("device remove --token a").await;
    assert_eq!(site.tokens(BEN).await, ["b", "c"]);
    site.run(&format!("device remove {BEN}")).await;
    assert!(site.refuse("device remove --token z").await.contains("no such device"));

    let stale = format!("{ANA},fcm,a\n{BEN},fcm,b,2025-03-14\n{BEN},fcm,c");
    assert_eq!(site.import(&stale, "").await, json!({"conflicts": 3}));
    let later = format!("{ANA},fcm,a,{}", soon());
    assert_eq!(site.import(&later, "").await, json!({"revived": 1}));

    // That row is still dated after the next removal, but it is not news any more.
    site.run("device remove --token a").await;
    assert_eq!(site.import(&later, "").await, json!({"conflicts": 1}));
    assert_eq!(site.tokens(ANA).await, ["a removed"]);
}

async fn a_dead_token_is_revived_by_another_provider_or_a_restore(db: Db) {
    let site = Site::new(db);
    let rows = format!("{ANA},fcm,a\n{ANA},fcm,b\n{ANA},fcm,c\n{BEN},fcm,d");
    site.import(&rows, "").await;
    site.find_dead(ANA, 7).await;
    site.find_dead(BEN, 8).await;
    assert_eq!(site.import(&rows, "").await, json!({"still_retired": 4}));
    assert_eq!(site.import(&format!("{ANA},huawei,a"), "").await, json!({"revived": 1}));

    let retired = site.run("device export --retired --since 2025-01-01").await;
    assert_eq!(retired.matches(",UNREGISTERED,7\n").count(), 2, "{retired}");
    assert_eq!(site.run(&format!("device export --retired --since {}", soon())).await.lines().count(), 1);

    site.run("device remove --token c").await;
    assert_eq!(site.json("device restore --campaign 7").await["restored"], 1);
    assert_eq!(site.tokens(ANA).await, ["a", "b", "c removed"]);
    assert_eq!(site.tokens(BEN).await, ["d UNREGISTERED"]);
}

async fn a_recycled_number_loses_its_earlier_customers_devices(db: Db) {
    let site = Site::new(db);
    site.import(&format!("{ANA},fcm,dead,2024-01-01,ana"), "").await;
    site.find_dead(ANA, 7).await;
    let rows =
        format!("{ANA},fcm,new,2025-03-14,cem\n{ANA},fcm,a,2024-01-01,ana\n{ANA},hms,b,2024-02-01,ana");
    assert_eq!(site.import(&rows, "").await, json!({"added": 3, "displaced": 2}));
    assert_eq!(site.import(&rows, "").await, json!({"unchanged": 1, "still_retired": 2}));
    assert_eq!(site.import(&format!("{ANA},fcm,late,2024-03-01,ana"), "").await, json!({"conflicts": 1}));
    assert_eq!(site.json("device restore --campaign 7").await, json!({"restored": 0, "displaced": 1}));
    assert_eq!(site.tokens(ANA).await, ["a recycled", "b recycled", "dead UNREGISTERED", "new"]);

    // The earlier customer turns up with the same phone and a new number.
    assert_eq!(site.import(&format!("{BEN},fcm,a,2025-04-01,ana"), "").await, json!({"revived": 1}));
}

async fn a_phone_keeps_only_its_newer_token(db: Db) {
    let site = Site::new(db);
    let rows =
        format!("{ANA},hms,new,2025-03-14,,p30\n{ANA},fcm,old,2025-01-01,,p30\n{ANA},fcm,tablet,,,tab");
    site.import(&rows, "").await;
    assert_eq!(site.tokens(ANA).await, ["new", "old replaced", "tablet"]);

    site.import(&format!("{ANA},fcm,old,{},,p30", soon()), "").await;
    assert_eq!(site.tokens(ANA).await, ["new replaced", "old", "tablet"]);
}

async fn a_snapshot_retires_what_it_lacks_unless_that_is_suspiciously_much(db: Db) {
    let site = Site::new(db);
    site.import(&fcm_rows(0..20), "").await;
    assert_eq!(site.import(&fcm_rows(0..5), "").await, json!({"unchanged": 5}));

    let before = site.run("device export").await;
    site.write("short.csv", format!("{HEADER}\n{}{}", fcm_rows(0..17), fcm_rows(100..200)));
    let refusal = site.refuse("device import short.csv --full").await;
    assert!(refusal.contains("3 of the 20") && refusal.contains("--confirm"), "{refusal}");
    assert_eq!(site.run("device export").await, before);

    let with_a_bad_row = fcm_rows(0..17) + "3.36123E+10,fcm,t17";
    assert_eq!(
        site.import(&with_a_bad_row, "--full").await,
        json!({"unchanged": 17, "rejected": 1, "missing": 2})
    );
    assert_eq!(site.import(&fcm_rows(0..5), "--full --confirm").await["missing"], 13);
    assert_eq!(site.json("device restore --missing-since 2025-01-01").await["restored"], 15);
    assert_eq!(site.run("device export").await, before);
}

async fn a_device_that_was_only_missing_returns_with_the_next_file(db: Db) {
    let site = Site::new(db);
    let undated = format!("{ANA},fcm,a");
    let dated = format!("{BEN},fcm,b,2025-03-14,ben,p30");
    let short = fcm_rows(0..20);
    let whole = format!("{}{undated}\n{dated}", fcm_rows(0..20));
    site.import(&whole, "").await;
    let without_dates = whole.replace(",2025-03-14,ben,p30", "");
    let with_an_older_date = whole.replace("2025-03-14,ben,p30", "2025-01-01,ben,p20");
    for (file, flags) in [(&whole, "--full"), (&whole, ""), (&without_dates, ""), (&with_an_older_date, "")] {
        assert_eq!(site.import(&short, "--full").await, json!({"unchanged": 20, "missing": 2}));
        assert_eq!(site.import(file, flags).await, json!({"unchanged": 20, "revived": 2}));
        assert_eq!(site.import(file, flags).await, json!({"unchanged": 22}));
        let device = &site.json(&format!("device show {BEN}")).await[0];
        let kept = json!([device["registered_at"], device["customer_id"], device["device_id"]]);
        assert_eq!(kept, json!(["2025-03-13T19:00:00Z", "ben", "p30"]));
    }

    site.import(&short, "--full").await;
    let late = Registration {
        updated_at: Some(fanfare::Time(1_000_000)),
        ..Registration::new(Msisdn::parse(BEN, None).unwrap(), Provider::Fcm, "b")
    };
    assert_eq!(
        device::Registrar::start().register(&site.open().await, "demo", vec![late]).await.unwrap(),
        [Merged::Revived]
    );
    assert_eq!(site.import(&format!("{BEN},fcm,a"), "").await, json!({"revived": 1}));
    assert_eq!(site.tokens(BEN).await, ["a", "b"]);
}

async fn a_missing_device_returns_only_to_a_place_that_is_still_its_own(db: Db) {
    let site = Site::new(db);
    let rows = format!("{ANA},fcm,a,,ana\n{BEN},fcm,b,,,p30");
    site.import(&format!("{rows}\n{BEN},fcm,c,2025-03-14\n{BEN},fcm,d,2025-03-14"), "").await;
    site.import(&fcm_rows(0..1), "--full --confirm").await;

    // Neither side has a date, but these came later.
    site.import(&format!("{ANA},fcm,customer,,cem\n{BEN},hms,token,,,p30"), "").await;
    assert_eq!(site.import(&rows, "").await, json!({"conflicts": 2}));
    assert_eq!(site.import(&format!("{ANA},fcm,c,2025-01-01"), "").await, json!({"conflicts": 1}));

    // A token that has left its number does not return to it, though the new one has no place for it.
    site.import(&format!("{ANA},fcm,customer,2025-06-01,cem"), "").await;
    assert_eq!(site.import(&format!("{ANA},fcm,d,2025-04-01,ben"), "").await, json!({"conflicts": 1}));
    assert_eq!(site.import(&format!("{BEN},fcm,d,2025-03-14"), "").await, json!({"conflicts": 1}));
    assert_eq!(site.tokens(ANA).await, ["a missing", "customer", "d recycled"]);
    assert_eq!(site.tokens(BEN).await, ["b missing", "c missing", "token"]);
}

async fn a_missing_device_that_is_removed_or_dead_too_stays_retired(db: Db) {
    let site = Site::new(db);
    let rows = format!("{ANA},fcm,a\n{BEN},fcm,b\n{BEN},fcm,c\n{BEN},fcm,d");
    site.import(&rows, "").await;
    site.find_dead(ANA, 7).await;
    assert_eq!(site.import(&fcm_rows(0..1), "--full --confirm").await["missing"], 3);
    site.run("device remove --token b").await;
    let export = format!("{BEN},fcm,c,retired,removed\n{BEN},fcm,d,retired,missing");
    site.write("export.csv", format!("msisdn,provider,token,state,cause\n{export}"));
    site.run("device import export.csv").await;
    assert_eq!(site.tokens(BEN).await, ["b removed", "c removed", "d missing"]);

    assert_eq!(site.import(&rows, "").await, json!({"still_retired": 1, "conflicts": 2, "revived": 1}));
    assert_eq!(site.tokens(ANA).await, ["a UNREGISTERED"]);
}

/// It is what APNs' word that a token is dead is weighed against.
async fn only_a_date_or_a_live_registration_moves_registered_at(db: Db) {
    let site = Site::new(db);
    let fanfare = site.open().await;
    let number = Msisdn::parse(ANA, None).unwrap();
    let registered_at = async || device::show(&fanfare, "demo", number).await.unwrap()[0].registered_at;
    site.import(&format!("{ANA},apns,a"), "").await;
    assert_eq!(registered_at().await, None);
    site.import(&format!("{ANA},apns,a,2025-03-14T00:00:00Z"), "").await;
    assert_eq!(registered_at().await, Some(fanfare::Time(1_741_910_400_000)));

    for _ in 0..2 {
        let began = fanfare.store.now();
        device::Registrar::start()
            .register(&fanfare, "demo", vec![Registration::new(number, Provider::Apns, "a")])
            .await
            .unwrap();
        let live = registered_at().await;
        assert!(live >= Some(began));
        site.import(&format!("{ANA},apns,a"), "").await;
        assert_eq!(registered_at().await, live);
    }
}

async fn an_export_imports_again_to_the_same_devices(db: Db) {
    let site = Site::new(db);
    let copy = Site::new(db);
    site.import(&format!("{ANA},fcm,-a,,=1+1,@p\n{BEN},hms,b,2025-03-14\n{}", fcm_rows(0..2500)), "").await;
    site.run("device remove --token b").await;
    let export = site.run("device export").await;
    assert!(export.starts_with("msisdn,provider,token,updated_at,state,"));
    assert!(export.contains(&format!("\n{ANA},fcm,'-a,")) && export.contains(",active,'=1+1,'@p,"));

    site.write("export.csv", &export);
    assert_eq!(site.json("device import export.csv").await["unchanged"], 2502);
    copy.write("export.csv", &export);
    assert_eq!(copy.json("device import export.csv").await["added"], 2502);
    assert_eq!(copy.json(&format!("device show {ANA}")).await[0]["customer_id"], "=1+1");
    assert_eq!(
        (copy.tokens(ANA).await, copy.tokens(BEN).await),
        (vec!["-a".into()], vec!["b removed".into()])
    );
}

async fn apps_keep_their_tokens_apart(db: Db) {
    let site = Site::new(db);
    let app =
        |name| format!("[apps.{name}.fcm]\nservice_account = 'none'\nendpoint = 'https://127.0.0.1:1'\n");
    site.configure(&(app("bank") + &app("shop")));
    site.import(&format!("{ANA},fcm,a\n{ANA},fcm,b"), "--app bank").await;
    assert_eq!(site.import(&format!("{BEN},fcm,a"), "--app shop --full").await, json!({"added": 1}));
    site.run("device remove --token a --app shop").await;
    assert_eq!(site.tokens(&format!("{ANA} --app bank")).await, ["a", "b"]);
}

async fn registering_follows_the_same_rules_and_is_all_or_nothing(db: Db) {
    let site = Site::new(db);
    let fanfare = site.open().await;
    let of = |number, token| Registration::new(Msisdn::parse(number, None).unwrap(), Provider::Fcm, token);
    let registrar = device::Registrar::start();
    let register = |batch| registrar.register(&fanfare, "demo", batch);

    let stale = Registration { updated_at: Some(fanfare::Time(1_000_000)), ..of(ANA, "a") };
    let outcomes = register(vec![of(ANA, "a"), of(BEN, "a"), stale]).await.unwrap();
    assert_eq!(outcomes, [Merged::Added, Merged::Moved, Merged::Conflict(Conflict::LaterRegistration)]);
    assert_eq!(site.import(&format!("{ANA},fcm,a"), "").await, json!({"conflicts": 1}));

    let refusal = register(vec![of(BEN, "b"), of(BEN, "two words")]).await.unwrap_err();
    assert!(refusal.to_string().starts_with("device 2:"), "{refusal}");
    assert_eq!(site.tokens(BEN).await, ["a"]);
}

async fn imports_at_the_same_time_leave_each_token_one_device(db: Db) {
    let site = Site::new(db);
    site.write("one.csv", format!("{HEADER}\n{}", fcm_rows(0..3000)));
    site.write("other.csv", format!("{HEADER}\n{}", fcm_rows(0..3000).replace("+336", "+337")));
    tokio::join!(site.run("device import one.csv"), site.run("device import other.csv"));
    assert_eq!(site.json("device count").await[0]["active"], 3000);
}

async fn a_token_that_is_registered_in_mid_import_is_not_added_again(db: Db) {
    let site = Site::new(db);
    site.write("devices.csv", format!("{HEADER}\n{}", fcm_rows(0..20_000)));
    let fanfare = site.open().await;
    let register_the_last = async {
        eventually("the first devices", async || fanfare.store.count_devices("demo").await.unwrap().pop())
            .await;
        let last = Registration::new(Msisdn(33_612_319_999), Provider::Fcm, "t19999");
        device::Registrar::start().register(&fanfare, "demo", vec![last]).await.unwrap();
    };
    tokio::join!(site.run("device import devices.csv"), register_the_last);
    assert_eq!(site.tokens("+33612319999").await, ["t19999"]);
}

#[tokio::test]
async fn a_files_own_dates_or_a_flag_settle_day_and_month() {
    let site = Site::new(Db::Sqlite);
    let date = async |number| site.json(&format!("device show {number}")).await[0]["registered_at"].clone();
    site.write("doubtful.csv", format!("{HEADER}\n{ANA},fcm,a,03/04/2025 05:00"));
    let refusal = site.refuse("device import doubtful.csv").await;
    assert!(refusal.contains("line 2") && refusal.contains("--date-order"), "{refusal}");
    site.run("device import doubtful.csv --date-order dmy").await;
    assert_eq!(date(ANA).await, "2025-04-03T00:00:00Z");

    let rows = format!(
        "{BEN},fcm,b,03/04/2025 05:00\n{ANA},fcm,c,03/14/2025\n{ANA},fcm,d,soon\n{ANA},fcm,e,2999-01-01"
    );
    assert_eq!(site.import(&rows, "").await, json!({"added": 2, "rejected": 2}));
    assert_eq!(date(BEN).await, "2025-03-04T00:00:00Z");
}

#[tokio::test]
async fn columns_are_found_by_header_by_sight_or_by_flag() {
    let site = Site::new(Db::Sqlite);
    let token = "x".repeat(60);
    let files = [
        (format!("Push Token;Platform;Mobile No\n{token}1;GMS;{ANA}"), ""),
        (format!("{ANA}|firebase|{token}2"), ""),
        (format!("phone,fcm_token\n{ANA},{token}3"), "--provider fcm"),
        (format!("who,via,key\n{ANA},g,4"), "--provider-column via --token-column 3 --map g=fcm"),
    ];
    for (file, flags) in files {
        site.write("devices.txt", &file);
        if let Some(flag) = flags.split(' ').rfind(|word| ["--provider", "--token-column"].contains(word)) {
            assert!(site.refuse("device import devices.txt").await.contains(flag), "{file}");
        }
        assert_eq!(site.json(&format!("device import devices.txt {flags}")).await["added"], 1, "{file}");
    }
}

async fn a_number_keeps_only_its_newest_devices(db: Db) {
    let site = Site::new(db);
    let row = |minute| format!("{ANA},fcm,t{minute:02},2024-01-01 10:{minute:02},,\n");
    let rows = String::from_iter((10..45).rev().map(row));
    let active = async || {
        let mut tokens = site.tokens(ANA).await;
        tokens.retain(|token| !token.ends_with(" surplus"));
        (tokens.len(), tokens[0].clone())
    };
    assert_eq!(site.import(&rows, "").await, json!({"added": 35, "displaced": 5}));
    assert_eq!(active().await, (30, "t15".into()));
    assert_eq!(site.import(&rows, "").await, json!({"unchanged": 30, "revived": 5, "displaced": 5}));
    assert_eq!(active().await, (30, "t15".into()));

    // The oldest phone is opened again.
    let again = Registration::new(Msisdn::parse(ANA, None).unwrap(), Provider::Fcm, "t10");
    device::Registrar::start().register(&site.open().await, "demo", vec![again]).await.unwrap();
    assert_eq!(active().await, (30, "t10".into()));
    assert!(site.tokens(ANA).await.contains(&"t15 surplus".into()));
}
