//! The daemon as an on-call engineer meets it: systemd, reloads, metrics, the webhook and `doctor`.

use std::{collections::BTreeMap, os::unix::fs::PermissionsExt, sync::Arc};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use fanfare::{Provider, model::State};
use fanfare_sandbox::{Faults, Population};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use ring::hmac;
use rustix::process::Signal;
use serde_json::Value;
use tokio::{
    net::{TcpListener, UnixDatagram},
    sync::{Semaphore, mpsc},
};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{
    Db, Site, eventually, in_time, on_both,
    postgres::Postgres,
    rig::{Daemon, Rig, all_accepted},
};

const BOTH: &[(usize, &str)] = &[(3, "fcm"), (1, "huawei")];
const SECRET: &str = "a secret of sufficient length";

on_both!(
    the_watchdog_goes_unfed_while_the_writer_is_stuck,
    a_reload_applies_a_rate_and_drops_no_send,
    metrics_count_every_send_and_name_nobody,
    the_webhook_is_signed_and_retried,
    doctor_sends_nothing_and_names_each_fix,
);

/// Stands where systemd does in the notify protocol.
struct Supervisor(UnixDatagram);

impl Supervisor {
    fn start(rig: &Rig, arguments: &str, variables: &[(&str, &str)]) -> (Self, Daemon) {
        let socket = UnixDatagram::bind(rig.path("notify")).unwrap();
        let mut command = rig.command(arguments);
        command.env("NOTIFY_SOCKET", rig.path("notify")).envs(variables.iter().copied());
        (Self(socket), rig.start_as(command))
    }

    async fn next(&self) -> String {
        let mut message = [0; 4096];
        let length = in_time("a notification", self.0.recv(&mut message)).await.unwrap();
        String::from_utf8_lossy(&message[..length]).into()
    }

    async fn until(&self, part: &str) {
        in_time(part, async { while !self.next().await.contains(part) {} }).await;
    }

    /// Returns how the reload ended.
    async fn reload(&self, daemon: &Daemon) -> String {
        daemon.signal(Signal::HUP);
        assert!(self.next().await.starts_with("RELOADING=1\nMONOTONIC_USEC="));
        self.next().await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn systemd_hears_of_the_start_each_reload_and_the_stop() {
    let rig = Rig::new(Db::Sqlite, 10, BOTH).await;
    let (systemd, daemon) = Supervisor::start(&rig, "serve", &[]);
    assert_eq!(systemd.next().await, "READY=1\nSTATUS=working\n");
    assert_eq!(rig.get("/readyz").await.0, 200);

    let good = rig.sandbox.config();
    for (bad, named) in [
        (format!("colour = 'red'\n{good}"), "colour"),
        (
            format!("{good}\n[apps.bank.fcm]\nservice_account = 'lost'\nendpoint = 'https://127.0.0.1:1'"),
            "lost",
        ),
    ] {
        rig.configure(&bad);
        let ending = systemd.reload(&daemon).await;
        assert!(
            ending.starts_with("READY=1\nSTATUS=working, on the old") && ending.contains(named),
            "{ending}"
        );
    }
    assert!(rig.get("/metrics").await.1.contains("fanfare_reload_failed 1"));
    rig.configure(&good);
    assert_eq!(rig.finished(rig.create("--now").await).await, all_accepted(10));

    assert_eq!(systemd.reload(&daemon).await, "READY=1\nSTATUS=working\n");
    assert!(daemon.end(Signal::TERM).await.success());
    assert!(systemd.next().await.starts_with("STOPPING=1\n"));
}

async fn the_watchdog_goes_unfed_while_the_writer_is_stuck(db: Db) {
    let rig = Rig::new(db, 100, &[(1, "fcm")]).await;
    let id = rig.create("--now").await;
    rig.sandbox.hold();
    let (systemd, _daemon) = Supervisor::start(&rig, "worker", &[("WATCHDOG_USEC", "4000000")]);
    systemd.until("WATCHDOG=1").await;
    rig.accepted(100).await;

    let mut raw = rig.raw().await;
    raw.run("BEGIN; UPDATE campaigns SET total = total").await;
    rig.sandbox.release();
    systemd.until("STATUS=the writer is stuck").await;
    raw.run("ROLLBACK").await;
    assert_eq!(systemd.next().await, "WATCHDOG=1\nSTATUS=working\n", "nothing came in between");
    assert_eq!(rig.finished(id).await, all_accepted(100));
}

async fn a_reload_applies_a_rate_and_drops_no_send(db: Db) {
    let rig = Rig::new(db, 3000, &[(1, "fcm")]).await;
    let good = rig.sandbox.config();
    // At this rate the list would outlast the test's patience.
    rig.configure(&good.replace("[apps.demo.fcm]", "[apps.demo.fcm]\nrate = 10"));
    let (id, daemon) = rig.launch().await;
    rig.accepted(3).await;
    rig.sandbox.hold();
    rig.accepted(rig.fcm().accepted + 1).await;

    rig.configure(&good);
    daemon.signal(Signal::HUP);
    eventually("the reload", async || rig.log().contains("reloaded").then_some(())).await;
    rig.sandbox.release();
    assert_eq!(rig.finished(id).await, all_accepted(3000));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_takes_a_new_key_from_the_systemd_credentials() {
    let rig = Rig::new(Db::Sqlite, 10, &[(1, "fcm")]).await;
    let key = rig.fanfare.config.apps["demo"].settings().next().unwrap().key_file().to_owned();
    std::fs::create_dir(rig.path("credentials")).unwrap();
    std::fs::copy(&key, rig.path("credentials/new.json")).unwrap();
    rig.sandbox.write_wrong_key("demo", Provider::Fcm).unwrap();
    let id = rig.create("--now").await;
    let credentials = rig.path("credentials");
    let (systemd, daemon) =
        Supervisor::start(&rig, "worker", &[("CREDENTIALS_DIRECTORY", credentials.to_str().unwrap())]);
    systemd.until("READY=1").await;
    rig.reaches(id, State::Paused).await;

    rig.configure(&rig.sandbox.config().replace(key.to_str().unwrap(), "new.json"));
    assert_eq!(systemd.reload(&daemon).await, "READY=1\nSTATUS=working\n");
    rig.run(&format!("campaign resume {id}")).await;
    assert_eq!(rig.finished(id).await, all_accepted(10));
}

async fn metrics_count_every_send_and_name_nobody(db: Db) {
    let rig = Rig::new(db, 100, &[(7, "fcm"), (1, "fcm:dead"), (2, "huawei")]).await;
    rig.sandbox.hold();
    let id = rig.create("--now").await;
    let _daemon = rig.start_as(rig.command("worker --metrics-listen 127.0.0.1:0"));
    rig.accepted(90).await;
    assert!(rig.get("/metrics").await.1.contains("fanfare_waiting_recipients 100\n"));
    rig.sandbox.release();
    rig.finished(id).await;

    let (_, metrics) = rig.get("/metrics").await;
    for line in [
        r#"fanfare_sends_total{app="demo",provider="fcm",outcome="accepted"} 70"#,
        r#"fanfare_sends_total{app="demo",provider="fcm",outcome="failed"} 10"#,
        r#"fanfare_sends_total{app="demo",provider="huawei",outcome="accepted"} 20"#,
        r#"fanfare_provider_latency_seconds_count{app="demo",provider="fcm"} 80"#,
        r#"fanfare_lane_open{app="demo",provider="fcm"} 1"#,
        r#"fanfare_stage_seconds_total{stage="provider"}"#,
        "fanfare_waiting_recipients 0",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    let is_name = |c: char| c.is_ascii_lowercase() || c == '_';
    let in_rules = include_str!("../../packaging/alerts.yml").split(|c| !is_name(c));
    for name in in_rules.filter(|name| name.starts_with("fanfare_")) {
        assert!(metrics.lines().any(|line| line.split(|c| !is_name(c)).next() == Some(name)), "{name}");
    }
    for private in ["92300000", "Hello", "World", "xxxxx"] {
        assert!(!metrics.contains(private) && !rig.log().contains(private), "{private}");
    }
    assert_eq!((rig.get("/healthz").await.0, rig.get("/api/v1/campaigns").await.0), (200, 404));
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_database_a_worker_is_healthy_and_not_ready() {
    let server = Postgres::start("");
    let rig = Rig::quick(Site::on(server.new_database()), Population { size: 1, mix: BOTH }).await;
    let _daemon = rig.start_as(rig.command("worker --metrics-listen 127.0.0.1:0"));
    assert_eq!(rig.get("/readyz").await.0, 200);
    drop(server);
    assert_eq!(rig.get("/readyz").await, (503, "the database does not answer\n".into()));
    assert_eq!(rig.get("/healthz").await.0, 200);
    assert!(rig.get("/metrics").await.1.contains("fanfare_database_up 0"));
}

/// The other end of the webhook.
struct Receiver {
    requests: mpsc::UnboundedReceiver<(HeaderMap, String)>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Receiver {
    /// Makes itself the rig's webhook, and fails its first requests.
    async fn start(rig: &Rig, failures: usize) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let failures = Arc::new(Semaphore::new(failures));
        let receive = async move |headers: HeaderMap, body: String| {
            sender.send((headers, body)).unwrap();
            if failures.forget_permits(1) == 1 { StatusCode::BAD_GATEWAY } else { StatusCode::NO_CONTENT }
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        rig.write("secret", format!("{SECRET}\n"));
        rig.configure(&format!(
            "{}\n[webhook]\nurl = 'http://{}/hook'\nsecret_file = 'secret'\nretry_delay = '10ms'",
            rig.sandbox.config(),
            listener.local_addr().unwrap()
        ));
        let server = axum::serve(listener, Router::new().route("/hook", post(receive)));
        Self { requests, _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) }
    }

    /// The next event, whose signature it checks.
    async fn next(&mut self) -> Value {
        let (headers, body) = in_time("an event", self.requests.recv()).await.unwrap();
        let signature = headers["fanfare-signature"].to_str().unwrap();
        let (time, hex) = signature.strip_prefix("t=").unwrap().split_once(",v1=").unwrap();
        let tag: Vec<_> = (0..32).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect();
        let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
        hmac::verify(&key, format!("{time}.{body}").as_bytes(), &tag).unwrap();
        assert!(!body.contains("Hello"));
        body.parse().unwrap()
    }
}

async fn the_webhook_is_signed_and_retried(db: Db) {
    let rig = Rig::new(db, 20, BOTH).await;
    let mut receiver = Receiver::start(&rig, 2).await;
    rig.faults(Faults { wrong_project: true, ..Faults::default() });
    let (id, daemon) = rig.launch().await;
    let paused = receiver.next().await;
    assert!(paused["event"] == "campaign.paused" && paused["campaign"]["reason"].is_string(), "{paused}");
    assert!(receiver.next().await == paused && receiver.next().await == paused);
    eventually("the job's end", async || {
        (rig.json("job list --state done").await[0]["kind"] == "webhook").then_some(())
    })
    .await;
    daemon.end(Signal::TERM).await;

    // What a person does is no event, and `--once` leaves none for the next time.
    rig.faults(Faults::default());
    rig.run(&format!("campaign pause {id}")).await;
    rig.run(&format!("campaign resume {id}")).await;
    rig.run("worker --once").await;
    let finished = receiver.next().await;
    assert!(finished["event"] == "campaign.finished" && finished["id"] != paused["id"], "{finished}");
    assert_eq!(finished["campaign"]["counts"]["accepted"], 20);

    rig.create("--now").await;
    rig.pass(std::time::Duration::from_hours(5));
    rig.work_once().await;
    assert_eq!(receiver.next().await["event"], "campaign.expired");
}

/// Whether `doctor` passed, and the level and detail of each check.
async fn doctor(site: &Site) -> (bool, BTreeMap<String, String>) {
    let output = site.command("doctor --json").output().await.unwrap();
    let findings: Vec<BTreeMap<String, String>> = serde_json::from_slice(&output.stdout).unwrap();
    let line = |it: &BTreeMap<_, String>| (it["check"].clone(), format!("{}: {}", it["level"], it["detail"]));
    (output.status.success(), findings.iter().map(line).collect())
}

async fn doctor_sends_nothing_and_names_each_fix(db: Db) {
    let rig = Rig::new(db, 10, BOTH).await;
    rig.create("--now").await;
    let (passed, found) = doctor(&rig).await;
    assert!(passed && found.contains_key("database") && found.contains_key("disk for imports"), "{found:#?}");
    for check in ["settings", "clock", "demo.fcm", "demo.fcm key", "demo.huawei"] {
        assert!(found[check].starts_with("ok"), "{found:#?}");
    }

    let key = rig.fanfare.config.apps["demo"].settings().next().unwrap().key_file().to_owned();
    std::fs::set_permissions(key, PermissionsExt::from_mode(0o644)).unwrap();
    rig.sandbox.write_wrong_key("demo", Provider::Huawei).unwrap();
    rig.sandbox.set_faults(Provider::Fcm, Faults { bad_gateway: true, ..Faults::default() });
    let (passed, found) = doctor(&rig).await;
    assert!(!passed);
    for (check, level, fix) in [
        ("demo.fcm key", "warning", "chmod"),
        ("demo.fcm", "failed", "HTTPS_PROXY"),
        ("demo.huawei", "failed", "client_secret_file"),
    ] {
        assert!(found[check].starts_with(level) && found[check].contains(fix), "{found:#?}");
    }
    assert_eq!(rig.fcm().requests + rig.huawei().requests, 0);

    rig.configure("colour = 'red'");
    assert!(doctor(&rig).await.1["settings"].contains("colour"));
}

#[tokio::test]
async fn doctor_judges_the_clock_by_the_key_that_apns_takes() {
    let rig = Rig::new(Db::Sqlite, 10, BOTH).await;
    let apns = rig.sandbox.app_config("demo").apns;
    rig.configure(&format!("ca_file = 'sandbox/ca.pem'\n[apps.demo.apns]\n{apns}"));
    let clock = &doctor(&rig).await.1["clock"];
    assert!(clock.starts_with("ok") && clock.contains("not an hour behind"), "{clock}");

    rig.sandbox.write_wrong_key("demo", Provider::Apns).unwrap();
    assert!(doctor(&rig).await.1["clock"].starts_with("warning"));
}

#[tokio::test]
async fn doctor_reads_a_date_from_an_apns_that_speaks_only_http2() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let _server = AbortOnDropHandle::new(tokio::spawn(async move {
        let long_ago = Router::new().fallback(async || [("date", "Sat, 01 Jan 2000 00:00:00 GMT")]);
        while let Ok((socket, _)) = listener.accept().await {
            let service = TowerToHyperService::new(long_ago.clone());
            let http2 = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(http2.serve_connection(TokioIo::new(socket), service));
        }
    }));
    let site = Site::new(Db::Sqlite);
    site.configure(&format!(
        "[apps.demo.apns]\nkey_file = 'none'\nkey_id = 'KEY1234567'\nteam_id = 'TEAM123456'\n\
         topic = 'a.b'\nendpoint = 'http://{address}'"
    ));
    let clock = &doctor(&site).await.1["clock"];
    assert!(clock.starts_with("failed") && clock.contains("the clock of apns"), "{clock}");
}

#[tokio::test(flavor = "multi_thread")]
async fn doctor_goes_on_past_a_database_that_is_down() {
    let (passed, found) = doctor(&Site::on("postgres://fanfare@127.0.0.1:1/none".into())).await;
    assert!(!passed && found["database"].starts_with("failed"), "{found:#?}");
    assert!(found["demo.fcm key"].contains("service_account"), "{found:#?}");
}
