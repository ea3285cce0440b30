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

#[test]
fn an_upgrade_restarts_only_what_the_policy_allows() {
    let site = Site::new(Db::Sqlite);
    let program = |name, script: &str| {
        let file = site.write(name, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    };
    // The script finds only these stand-ins, so it cannot change this machine.
    for name in ["getent", "install", "chgrp"] {
        program(name, "");
    }
    program("systemctl", r#"echo "systemctl $*""#);
    let script =
        read("debian/postinst").replace("/usr/sbin/policy", "./policy").replace("/run/systemd/system", ".");
    let upgrade = || {
        let mut shell = Command::new("/bin/sh");
        check(
            shell
                .args(["-c", &script, "postinst", "configure"])
                .env("PATH", site.path(""))
                .current_dir(site.path("")),
        )
    };

    let both = "try-restart fanfare.service fanfare-worker.service\n";
    assert!(upgrade().contains(both));
    program("policy-rc.d", "exit 104");
    assert!(upgrade().contains(both));
    program("policy-rc.d", r#"[ "$*" != "fanfare.service restart" ] || exit 101"#);
    assert!(upgrade().contains("try-restart fanfare-worker.service\n"));
    program("policy-rc.d", "exit 101");
    let printed = upgrade();
    assert!(!printed.contains("try-restart") && printed.contains("restart it yourself"), "{printed}");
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
