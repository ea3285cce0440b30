//! The command line's own behaviour: the demo, and what it says of mistakes.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{Db, Site};

#[tokio::test]
async fn the_demo_needs_nothing_and_ignores_the_real_settings() {
    let site = Site::new(Db::Sqlite);
    let mut demo = site.command("demo --recipients 2000 --json");
    let output = demo
        .env("FANFARE_DATABASE", format!("sqlite://{}", site.path("real.db").display()))
        .output()
        .await
        .unwrap();
    let campaign: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let counts =
        r#"{"waiting":0,"accepted":1800,"failed":100,"unconfirmed":0,"no_device":100,"suppressed":0}"#;
    assert_eq!(campaign["counts"], counts.parse::<serde_json::Value>().unwrap());
    assert!(
        campaign["state"] == "done" && campaign["import"]["rejected"] == 0 && campaign["reason"].is_null()
    );
    assert!(!site.path("real.db").exists() && !site.path("fanfare.db").exists());
}

#[tokio::test]
async fn init_writes_private_settings_that_load_and_never_overwrites() {
    let site = Site::new(Db::Sqlite);
    assert!(site.refuse("init").await.contains("exists"));
    site.run("init --config new.toml").await;
    assert_eq!(site.run("campaign list --config new.toml").await, "No campaigns.\n");
    for file in ["new.toml", "fanfare.db"] {
        assert_eq!(site.path(file).metadata().unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
}

#[tokio::test]
async fn a_mistake_is_named_and_stores_nothing() {
    let site = Site::new(Db::Sqlite);
    site.write("list.csv", "03001234567\n");
    let long = format!("--data text={}", "x".repeat(5000));
    for (options, named) in [
        ("--at '2020-01-01 09:00'", "in the past"),
        ("--at tomorrow", "not a time"),
        ("--at '2999-01-02 09:00' --expires '2999-01-01 09:00'", "--expires"),
        ("--type party", "promotion, service, urgent"),
        ("--app bank", "demo"),
        ("--data from=us", "from"),
        ("--image http://example.com/a.png", "https://"),
        (&long, "shorten"),
    ] {
        let message =
            site.refuse(&format!("campaign create --file list.csv --title T --body B {options}")).await;
        assert!(message.contains(named), "{options}: {message}");
    }
    assert_eq!(site.json("campaign list").await, serde_json::json!([]));
    assert!(site.refuse("campaign show 7").await.contains("no campaign 7"));
    assert!(site.refuse("worker").await.contains("[apps.demo.fcm]"));

    for (settings, named) in [
        ("colour = 'red'", "colour"),
        ("[dispatch]\nchunk_size = 0", "chunk_size"),
        ("[dispatch]\nretry_delay = 5", "retry_delay"),
    ] {
        site.configure(settings);
        assert!(site.refuse("campaign list").await.contains(named), "{settings}");
    }
}
