//! Opt-outs, caps, quiet hours and approval, judged by what reaches the sandbox.

use std::time::Duration;

use fanfare::{
    Fanfare, Time, access,
    campaign::{self, Schedule},
    model::{CampaignId, Counts, Role, State, User},
};
use fanfare_sandbox::Population;
use jiff::{Timestamp, ToSpan, tz::TimeZone};

use crate::harness::{
    Db, eventually, on_both,
    rig::{Rig, all_accepted},
};

const BOTH: &[(usize, &str)] = &[(2, "fcm"), (1, "huawei"), (1, "fcm+huawei")];

on_both!(
    an_opt_out_counts_even_in_a_running_campaign,
    a_cap_is_exact_across_campaigns_and_workers,
    a_failure_uses_no_place_under_a_cap,
    quiet_hours_stop_a_run_and_do_not_count_towards_expiry,
    quiet_hours_end_by_the_wall_clock_after_a_clock_change,
    nothing_gets_around_approval,
    a_worker_with_no_rules_lifts_none,
    an_approval_does_not_outlast_a_long_pause,
    quiet_hours_without_a_zone_hold_only_their_types,
    a_single_message_carries_its_rules_to_a_worker_without_them,
    a_one_time_code_reaches_an_opted_out_capped_number_in_quiet_hours,
);

impl Rig {
    fn rules(&self, rules: &str) {
        self.configure(&format!("{}\n[rules]\n{rules}", self.sandbox.config()));
    }

    fn opt_out_file(&self, indexes: std::ops::Range<usize>) {
        self.write(
            "out.txt",
            String::from_iter(indexes.map(|index| format!("{}\n", Population::number(index)))),
        );
    }
}

/// Quiet hours, in the tests' zone, that start and end so many hours from now.
fn quiet_hours(from: i64, to: i64) -> String {
    let clock = |hours: i64| {
        (Timestamp::now() + hours.hours()).in_tz("Asia/Karachi").unwrap().strftime("%H:%M").to_string()
    };
    format!("quiet_hours = '{}-{}'", clock(from), clock(to))
}

async fn an_opt_out_counts_even_in_a_running_campaign(db: Db) {
    let rig = Rig::new(db, 2000, BOTH).await;
    rig.opt_out_file(0..100);
    assert_eq!(rig.json("opt-out import out.txt").await["added"], 100);
    let id = rig.create("--now --rate 50").await;
    let _daemon = rig.start();
    assert_eq!(rig.json(&format!("campaign show {id}")).await["import"]["opted_out"], 100);
    rig.accepted(5).await;
    rig.opt_out_file(1700..2000);
    rig.run("opt-out import out.txt").await;
    rig.run(&format!("opt-out remove {}", Population::number(1999))).await;
    rig.run(&format!("campaign rate {id} 0")).await;
    assert_eq!(rig.finished(id).await, Counts { suppressed: 399, ..all_accepted(1601) });
    assert_eq!(rig.run(&format!("campaign export {id}")).await.matches("has opted out").count(), 399);
    assert_eq!(rig.run("opt-out export").await.lines().count(), 400);

    rig.sandbox.reset();
    assert_eq!(rig.finished(rig.create("--now --type service").await).await, all_accepted(2000));
}

async fn a_cap_is_exact_across_campaigns_and_workers(db: Db) {
    let rig = Rig::new(db, 2000, BOTH).await.set("DISPATCH__CHUNK_SIZE", 200);
    rig.rules("caps = [{ limit = 2, per = '24h' }, { limit = 9, per = '168h' }]");
    let mut ids = Vec::new();
    for _ in 0..4 {
        ids.push(rig.create("--now").await);
    }
    let daemons = [rig.start(), rig.start()];
    let mut accepted = 0;
    let mut suppressed = 0;
    for id in ids {
        let counts = rig.reaches(id, State::Done).await.counts;
        accepted += counts.accepted;
        suppressed += counts.suppressed;
    }
    assert_eq!((accepted, suppressed), (4000, 4000));
    let tally = rig.sandbox.tally();
    let mut devices = (0..2000).flat_map(|index| rig.population.devices(index));
    assert!(devices.all(|(provider, token)| tally.token(provider, &token).accepted == 2));
    assert_eq!(
        rig.json("campaign create --file numbers.csv --title T --body B --dry-run").await["capped"],
        2000
    );

    drop(daemons);
    rig.pass(Duration::from_hours(24));
    rig.sandbox.reset();
    let id = rig.create("").await;
    let now = Schedule { timing: campaign::Timing { now: true, ..Default::default() }, speed: None };
    campaign::schedule(&rig.fanfare, id, &now).await.unwrap();
    rig.work_once().await;
    assert_eq!(rig.finished(id).await, all_accepted(2000));
}

async fn a_failure_uses_no_place_under_a_cap(db: Db) {
    let rig = Rig::new(
        db,
        40,
        &[(1, "fcm+fcm:apnskey"), (1, "fcm:once"), (1, "fcm:apnskey"), (1, "fcm:apnskey+fcm:always")],
    )
    .await;
    rig.rules("caps = [{ limit = 1, per = '1h' }]");
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, Counts { failed: 20, ..all_accepted(20) });
    let second = rig.reaches(rig.create("--now").await, State::Done).await;
    assert_eq!(second.counts, Counts { failed: 20, suppressed: 20, ..Counts::default() });
}

async fn quiet_hours_stop_a_run_and_do_not_count_towards_expiry(db: Db) {
    let rig = Rig::new(db, 500, BOTH).await;
    let id = rig.create("--now --rate 20").await;
    let daemon = rig.start();
    rig.accepted(5).await;
    assert!(daemon.end(rustix::process::Signal::TERM).await.success());
    let sent = rig.audit(id).await.counts;

    rig.run(&format!("campaign rate {id} 0")).await;
    rig.rules(&quiet_hours(0, 7));
    rig.pass(Duration::from_hours(6));
    rig.work_once().await;
    let shown = rig.json(&format!("campaign show {id}")).await;
    assert!(
        shown["state"] == "running"
            && shown["reason"].as_str().unwrap().starts_with("quiet hours: it will go on at")
    );
    assert_eq!(rig.audit(id).await.counts, sent);

    // No worker runs during these.
    rig.rules(&quiet_hours(8, 14));
    rig.pass(Duration::from_hours(9));
    rig.work_once().await;
    assert_eq!(rig.finished(id).await, all_accepted(500));
}

async fn quiet_hours_end_by_the_wall_clock_after_a_clock_change(db: Db) {
    let rig = Rig::new(db, 4, BOTH).await;
    rig.rules("quiet_hours = '21:00-08:00'");
    let mut config = (*rig.open().await.config).clone();
    config.time_zone = TimeZone::get("Europe/Berlin").unwrap();
    let fanfare = Fanfare { config: config.into(), ..rig.fanfare.clone() };
    let timing = campaign::Timing { at: Some("2099-03-28 23:00".into()), ..Default::default() };
    let report =
        campaign::schedule(&fanfare, rig.create("").await, &Schedule { timing, speed: None }).await.unwrap();
    let eight_hours_later = report.campaign.status.send_at.unwrap() + Duration::from_hours(8);
    assert_eq!(report.quiet_until, Some::<Time>(eight_hours_later));
    assert_eq!(
        report.campaign.status.reason.unwrap().to_string(),
        "quiet hours: it will start at 2099-03-29 08:00:00 CEST"
    );
}

async fn nothing_gets_around_approval(db: Db) {
    let rig = Rig::new(db, 40, &[(3, "fcm"), (1, "fcm:apnskey")]).await;
    rig.rules("approval_above = 10");
    let fanfare = rig.open().await;
    let user =
        async |name| access::add_user(&fanfare, name, Some(Role::Admin), "a long pass phrase").await.unwrap();
    let author = user("ayesha").await;
    let checker = user("bilal").await;
    let as_author = async |arguments: &str| {
        assert!(rig.command(arguments).env("SUDO_USER", "ayesha").output().await.unwrap().status.success())
    };
    let approve = async |user: &User, behind| {
        campaign::approve(
            &fanfare,
            CampaignId(1),
            user,
            rig.campaign(CampaignId(1)).await.status.revision - behind,
        )
        .await
    };
    let assert_sends = async |requests| {
        rig.run("worker --once").await;
        assert_eq!(rig.fcm().requests, requests);
    };

    as_author("campaign create --file numbers.csv --title T --body B --now").await;
    assert_sends(0).await;
    assert!(rig.json("campaign show 1").await["reason"].as_str().unwrap().contains("approval"));
    for detour in [["pause 1", "resume 1"], ["cancel 1", "retry 1 --unsent"]] {
        for step in detour {
            as_author(&format!("campaign {step}")).await;
        }
        assert_sends(0).await;
    }

    let test = format!("campaign test 1 --to {}", Population::number(0));
    assert!(rig.refuse(&test).await.contains("test phones"));
    assert!(rig.refuse("campaign test 1 --token t --provider fcm").await.contains("test phones"));
    rig.run(&format!("test-phone add {}", Population::number(0))).await;
    rig.run(&test).await;

    assert!(approve(&author, 0).await.unwrap_err().to_string().contains("somebody else"));
    assert!(approve(&checker, 1).await.unwrap_err().to_string().contains("has changed"));
    approve(&checker, 0).await.unwrap();
    as_author("campaign edit 1 --title Other").await;
    assert_sends(1).await;
    approve(&checker, 0).await.unwrap();
    assert_sends(41).await;

    as_author("campaign retry 1").await;
    assert_sends(41).await;
    approve(&checker, 0).await.unwrap();
    assert_sends(51).await;

    rig.rules("[types.service]\napproval = true");
    assert!(
        rig.refuse("send --to 03001234567 --title T --body B --type service")
            .await
            .contains("needs approval")
    );
}

async fn a_worker_with_no_rules_lifts_none(db: Db) {
    let rig = Rig::new(db, 20, &[(1, "fcm")]).await;
    let mut ids = Vec::new();
    let cap = "caps = [{ limit = 1, per = '168h' }]";
    for rules in ["approval_above = 10", &quiet_hours(-1, 1), cap, cap] {
        rig.rules(rules);
        ids.push(rig.create("--now").await);
    }
    rig.rules("");
    rig.run("worker --once").await;
    assert_eq!(rig.fcm().requests, 20);
    for (id, reason) in ids.iter().zip(["approval", "quiet hours"]) {
        assert!(rig.json(&format!("campaign show {id}")).await["reason"].as_str().unwrap().contains(reason));
    }

    // Nor does its clean-up forget what the cap looks back to.
    let mut raw = rig.raw().await;
    rig.pass(Duration::from_hours(48));
    let later = rig.fanfare.store.now();
    rig.work_once().await;
    assert!(raw.number("SELECT swept_at FROM cap_lock").await >= later.0);
    assert_eq!(raw.number("SELECT COUNT(*) FROM cap_uses").await, 20);
}

async fn an_approval_does_not_outlast_a_long_pause(db: Db) {
    let rig = Rig::new(db, 20, &[(1, "fcm")]).await;
    rig.rules("approval_above = 10");
    let checker =
        access::add_user(&rig.fanfare, "bilal", Some(Role::Admin), "a long pass phrase").await.unwrap();
    let id = rig.create("--now").await;
    let approve = async || {
        campaign::approve(&rig.fanfare, id, &checker, rig.campaign(id).await.status.revision).await.unwrap();
        rig.run(&format!("campaign pause {id}")).await;
    };
    approve().await;
    rig.pass(Duration::from_hours(25));
    campaign::resume(&rig.fanfare, id, false).await.unwrap();
    assert_eq!(rig.json(&format!("campaign show {id}")).await["needs_approval"], true);
    rig.work_once().await;
    assert_eq!(rig.fcm().requests, 0);

    approve().await;
    rig.run(&format!("campaign resume {id}")).await;
    rig.run("worker --once").await;
    assert_eq!(rig.finished(id).await, all_accepted(20));
}

async fn quiet_hours_without_a_zone_hold_only_their_types(db: Db) {
    let rig = Rig::new(db, 20, &[(1, "fcm")]).await;
    let rules = quiet_hours(2, 3);
    let database = &rig.database;
    let apps = rig.sandbox.config();
    rig.write("fanfare.toml", format!("database = '{database}'\n{apps}\n[rules]\n{rules}"));
    let promotion = rig.create("--now").await;
    let service = rig.create("--now --type service").await;
    rig.run(&format!("send --id offer --to {} --title T --body B --type promotion", Population::number(0)))
        .await;
    rig.run("worker --once").await;
    assert_eq!((rig.finished(service).await, rig.fcm().requests), (all_accepted(20), 20));
    for shown in [format!("campaign show {promotion}"), "message offer".into()] {
        assert!(rig.run(&shown).await.contains("need `time_zone`"));
    }
    let doctor = rig.command("doctor").output().await.unwrap();
    assert!(!doctor.status.success() && String::from_utf8_lossy(&doctor.stdout).contains("need `time_zone`"));

    rig.rules(&rules);
    let _daemon = rig.start();
    rig.accepted(41).await;
}

async fn a_single_message_carries_its_rules_to_a_worker_without_them(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    rig.rules(&quiet_hours(-1, 2));
    rig.run(&format!("send --id offer --to {} --title T --body B --type promotion", Population::number(0)))
        .await;
    rig.rules("");
    rig.run("worker --once").await;
    assert!(rig.run("message offer").await.contains("quiet hours"));
    assert_eq!(rig.fcm().requests, 0);
}

async fn a_one_time_code_reaches_an_opted_out_capped_number_in_quiet_hours(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    let cap = "caps = [{ limit = 1, per = '24h' }]";
    let number = Population::number(0);
    let outcome = async |id: &str, options: &str| {
        rig.run(&format!("send --id {id} --to {number} --title Code --body 4711 {options}")).await;
        rig.run("worker --once").await;
        eventually("a decision", async || {
            let delivery = rig.json(&format!("message {id}")).await["deliveries"][0].take();
            (delivery["state"] != "waiting" || !delivery["reason"].is_null())
                .then(|| format!("{} {}", delivery["state"], delivery["reason"]))
        })
        .await
    };
    rig.rules(cap);
    assert!(outcome("first", "--type promotion").await.contains("accepted"));
    assert!(outcome("second", "--type promotion").await.contains("frequency cap"));
    rig.run(&format!("opt-out add {number}")).await;
    assert!(outcome("third", "--type promotion").await.contains("opted out"));
    rig.rules(&format!("{cap}\n{}", quiet_hours(-1, 1)));
    assert!(outcome("fourth", "--type promotion").await.contains("quiet hours"));

    assert!(outcome("code", "").await.contains("accepted"));
    assert_eq!(rig.fcm().accepted, 2);
}
