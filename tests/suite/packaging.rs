//! What is shipped beside the binary, as judged by the programs that read it.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use crate::harness::{Db, Site};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging");
const SERVICES: [&str; 3] = ["fanfare.service", "fanfare-worker.service", "fanfare-once.service"];

fn read(name: &str) -> String {
    fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

/// Everything that a command printed. It must succeed.
fn check(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}: {printed}");
    printed
}

#[test]
fn the_units_verify_and_are_confined() {
    let site = Site::new(Db::Sqlite);
    // `verify` wants the program to exist.
    let units = SERVICES.into_iter().chain(["fanfare-once.timer"]).map(|name| {
        site.write(name, read(name).replace("=/usr/bin/fanfare", concat!("=", env!("CARGO_BIN_EXE_fanfare"))))
    });
    let complaints = check(Command::new("systemd-analyze").arg("verify").args(units));
    assert!(!complaints.contains("fanfare"), "{complaints}");

    let shared = |name| read(name).split_once("the same in every unit").unwrap().1.to_owned();
    for name in SERVICES {
        let security = ["security", "--offline=true", "--threshold=20"];
        check(Command::new("systemd-analyze").args(security).arg(site.path(name)));
        assert_eq!(shared(name), shared(SERVICES[0]), "{name}");
    }
}

fn stand_in(site: &Site, program: &str, script: &str) {
    let file = site.write(program, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
}

/// What one of the package's scripts prints. It finds only stand-ins, so it cannot change this machine.
fn run_script(name: &str, action: &str, policy: Option<&str>) -> String {
    let site = Site::new(Db::Sqlite);
    for program in ["getent", "install", "chgrp"] {
        stand_in(&site, program, "");
    }
    stand_in(&site, "systemctl", r#"echo "systemctl $*""#);
    if let Some(policy) = policy {
        stand_in(&site, "policy-rc.d", policy);
    }
    let script = read(&format!("debian/{name}"))
        .replace("/usr/sbin/policy", "./policy")
        .replace("/run/systemd/system", ".");
    let mut shell = Command::new("/bin/sh");
    check(shell.args(["-c", &script, name, action]).env("PATH", site.path("")).current_dir(site.path("")))
}

#[test]
fn an_upgrade_restarts_only_what_the_policy_allows() {
    let upgrade = |policy| run_script("postinst", "configure", policy);
    for policy in [None, Some("exit 104")] {
        assert!(upgrade(policy).contains("try-restart fanfare.service fanfare-worker.service\n"));
    }
    let printed = upgrade(Some(r#"[ "$*" != "fanfare.service restart" ] || exit 101"#));
    assert!(printed.contains("try-restart fanfare-worker.service\n"));
    let printed = upgrade(Some("exit 101"));
    assert!(!printed.contains("try-restart") && printed.contains("restart it yourself"), "{printed}");
}

#[test]
fn a_removal_stops_only_what_the_policy_allows() {
    let remove = |policy| run_script("prerm", "remove", policy);
    let printed = remove(Some("exit 101"));
    assert!(!printed.contains("systemctl stop") && !printed.contains("--now"), "{printed}");
    assert!(printed.contains("systemctl disable") && printed.contains("stop it yourself"), "{printed}");
    let printed = remove(Some(r#"[ "$*" != "fanfare.service stop" ] || exit 101"#));
    assert!(printed.contains("stop fanfare-worker.service") && !printed.contains("stop fanfare.service"));
    for policy in [None, Some("exit 104")] {
        assert_eq!(remove(policy).matches("systemctl stop").count(), 4);
    }
    assert_eq!(run_script("prerm", "upgrade", None), "");
}

#[test]
fn prometheus_takes_the_alert_rules() {
    let printed = check(Command::new("promtool").args(["check", "rules", "alerts.yml"]).current_dir(FOLDER));
    assert!(printed.contains("SUCCESS"), "{printed}");
}

#[tokio::test]
async fn the_manual_and_the_completions_know_the_commands() {
    let site = Site::new(Db::Sqlite);
    site.run("manual man").await;
    assert!(fs::read_to_string(site.path("man/fanfare-worker.1")).unwrap().contains(r"metrics\-listen"));
    assert!(site.path("man/fanfare.1").exists() && site.path("man/fanfare-campaign-create.1").exists());
    assert!(site.run("completions bash").await.contains("--metrics-listen"));
}
