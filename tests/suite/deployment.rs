//! Fanfare in the surroundings that real sites give it.

use axum::{Router, http::HeaderMap, routing::post};
use fanfare::Config;
use serde_json::Value;
use tokio::{net::TcpListener, sync::mpsc};

use crate::harness::{Db, Site, in_time, postgres::Postgres, rig::Rig};

/// Whether a command succeeded with these variables, and what it wrote to standard error.
async fn run_with(site: &Site, arguments: &str, variables: &[(&str, &str)]) -> (bool, String) {
    let output = site.command(arguments).envs(variables.iter().copied()).output().await.unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn the_variables_that_kubernetes_injects_are_passed_over() {
    let site = Site::new(Db::Sqlite);
    let mut command = site.command("campaign list");
    for service in ["FANFARE", "FANFARE_DB", "FANFARE_REDIS", "FANFARE_DATABASE_READ_ONLY"] {
        for (suffix, value) in [
            ("SERVICE_HOST", "127.0.0.1"),
            ("SERVICE_PORT", "8080"),
            ("SERVICE_PORT_HTTP_METRICS", "8080"),
            ("PORT", "tcp://127.0.0.1:8080"),
            ("PORT_8080_TCP", "tcp://127.0.0.1:8080"),
            ("PORT_8080_TCP_PROTO", "tcp"),
            ("PORT_8080_TCP_PORT", "8080"),
            ("PORT_53_UDP_ADDR", "127.0.0.1"),
        ] {
            command.env(format!("{service}_{suffix}"), value);
        }
    }
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[tokio::test]
async fn a_mistyped_variable_is_named_as_a_variable() {
    let site = Site::new(Db::Sqlite);
    let sound = ("FANFARE_DISPATCH__CHUNKS_IN_FLIGHT", "3");
    for (name, value) in [
        ("FANFARE_DATABSE", "sqlite://hush.db"),
        ("FANFARE_DATABASE", "mysql://u:hush@127.0.0.1:1/db"),
        ("FANFARE_PORT", "8080"),
        ("FANFARE_DISPATCH_CHUNK_SIZE", "10"),
        ("FANFARE_DISPACH__CHUNK_SIZE", "10"),
        ("FANFARE_DISPATCH__CHUNK", "10"),
        ("FANFARE_DISPATCH__CHUNK_SIZE", "many"),
        ("FANFARE_DISPATCH__SERVICE_PORT", "1"),
        ("FANFARE_APPS__DEMO__FCM__RAET", "10"),
        ("FANFARE_APPS__DEMMO__FCM__RATE", "10"),
    ] {
        let (passed, said) = run_with(&site, "campaign list", &[(name, value), sound]).await;
        assert!(!passed && said.contains(&format!("the environment variable {name}:")), "{name}: {said}");
        assert!(!said.contains("fanfare.toml") && !said.contains("hush"), "{said}");
    }

    site.configure("[dispatch]\ncolour = 'red'");
    let (_, said) = run_with(&site, "campaign list", &[sound]).await;
    assert!(said.contains("fanfare.toml") && !said.contains("environment variable"), "{said}");
}

#[tokio::test]
async fn a_command_uses_the_variables_beside_its_settings() {
    let site = Site::new(Db::Sqlite);
    site.write(
        "environment",
        "# The real one\nFANFARE_DATABASE=\"sqlite://service.db\"\nWORKER_OPTIONS=--once\n",
    );
    let elsewhere = Site::new(Db::Sqlite);
    elsewhere.run(&format!("campaign list --config {}", site.path("fanfare.toml").display())).await;
    assert!(site.path("service.db").exists() && !site.path("fanfare.db").exists());

    let staging = site.write("staging.toml", "database = 'sqlite://staging.db'");
    elsewhere.run(&format!("campaign list --config {}", staging.display())).await;
    assert!(site.path("staging.db").exists(), "other settings are not the service's");

    assert!(run_with(&site, "campaign list", &[("FANFARE_DATABASE", "sqlite://typed.db")]).await.0);
    assert!(site.path("typed.db").exists(), "the command's own variable wins");

    site.write("environment", "HTTPS_PROXY=socks5://127.0.0.1:1");
    let mut doctor = site.command("doctor");
    let output = doctor.env_remove("HTTPS_PROXY").env_remove("https_proxy").output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("HTTPS_PROXY is not usable"), "{output:?}");
}

#[tokio::test]
async fn variables_that_cannot_be_read_stop_a_command_but_not_the_service() {
    let site = Site::new(Db::Sqlite);
    // Not even root can read a link to itself.
    std::os::unix::fs::symlink("environment", site.path("environment")).unwrap();
    assert!(site.refuse("campaign list").await.contains("cannot read the service's variables"));
    assert!(!site.path("fanfare.db").exists());
    site.run("completions bash").await;

    assert!(include_str!("../../packaging/fanfare.service").contains("\nEnvironment=FANFARE_ENVIRONMENT=\n"));
    assert!(run_with(&site, "campaign list", &[("FANFARE_ENVIRONMENT", "")]).await.0);
}

#[tokio::test]
async fn a_remote_postgres_must_prove_who_it_is() {
    let server = Postgres::start("-c fsync=off");
    let local = server.new_database();
    // With `hostaddr` the name is never looked up, and the connection stays on loopback.
    let remote = |host, more| format!("{}?hostaddr=127.0.0.1{more}", local.replace("127.0.0.1", host));
    let site = Site::new(Db::Sqlite);
    let open = async |url: &str| run_with(&site, "campaign list", &[("FANFARE_DATABASE", url)]).await;
    let refusal = async |url: &str| Some(open(url).await).filter(|(passed, _)| !passed).expect(url).1;
    let opened = (true, String::new());

    assert!(refusal(&remote("db.test", "")).await.contains("`sslmode=disable`"));
    assert_eq!(open(&remote("db.test", "&sslmode=disable")).await, opened);
    assert_eq!(open(&local).await, opened);

    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["db.test".into()]).unwrap());
    server.offer_tls(&(own.cert.pem() + &own.signing_key.serialize_pem()));
    site.write("own.pem", own.cert.pem());
    site.write("other.pem", other.cert.pem());
    assert!(refusal(&remote("db.test", "")).await.contains("`ca_file`"));
    assert_eq!(open(&remote("db.test", "&sslmode=require")).await, opened);
    assert_eq!(open(&local).await, opened);

    site.configure("ca_file = 'own.pem'");
    assert_eq!(open(&remote("db.test", "")).await, opened);
    assert!(refusal(&remote("impostor.test", "")).await.contains("not valid for name"));

    site.configure("ca_file = 'other.pem'");
    assert!(refusal(&remote("db.test", "")).await.contains("certificate"));
    assert_eq!(open(&remote("db.test", "&sslrootcert=own.pem")).await, opened);
    site.write("environment", "PGSSLMODE=require");
    assert_eq!(open(&remote("db.test", "")).await, opened);
}

#[test]
fn a_credential_stands_in_for_a_path_but_never_for_two() {
    let site = Site::new(Db::Sqlite);
    let credential = site.write("key.json", "");
    let key_files = |files: [&str; 2]| {
        let apps = ["a", "b"].iter().zip(files).map(|(app, file)| {
            format!("[apps.{app}.fcm]\nservice_account = '{file}'\nendpoint = 'https://127.0.0.1:1'\n")
        });
        let variables = [("CREDENTIALS_DIRECTORY".into(), site.path("").display().to_string())];
        let config =
            Config::parse(&apps.collect::<String>(), "/settings".as_ref(), variables.into()).unwrap();
        ["a", "b"].map(|app| config.apps[app].settings().next().unwrap().key_file().display().to_string())
    };
    let credential = credential.to_str().unwrap();
    assert_eq!(key_files(["/keys/key.json", "/keys/other.json"]), [credential, "/keys/other.json"]);
    assert_eq!(key_files(["keys/key.json", "/settings/keys/key.json"]), [credential; 2]);
    assert_eq!(key_files(["/a/key.json", "/b/key.json"]), ["/a/key.json", "/b/key.json"]);
    assert_eq!(key_files(["key.json", "/b/key.json"]), [credential, "/b/key.json"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_webhook_says_who_sends_it() {
    let rig = Rig::new(Db::Sqlite, 10, &[(1, "fcm")]).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    rig.write("secret", "sixteen characters or more");
    let webhook = format!("[webhook]\nurl = 'http://{address}/'\nsecret_file = 'secret'");
    rig.configure(&format!("{}\n{webhook}", rig.sandbox.config()));
    let (sender, mut requests) = mpsc::unbounded_channel();
    let receiver =
        Router::new().route("/", post(async move |headers: HeaderMap| sender.send(headers).unwrap()));

    let _sending = rig.launch().await;
    let headers = tokio::select! {
        ended = axum::serve(listener, receiver).into_future() => panic!("{ended:?}"),
        headers = in_time("the webhook", requests.recv()) => headers.unwrap(),
    };
    assert_eq!(headers["user-agent"], concat!("fanfare/", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_roots_are_read_once_for_each_load_of_the_settings() {
    let site = Site::new(Db::Sqlite);
    site.configure("ca_file = 'ca.pem'");
    site.write("ca.pem", rcgen::generate_simple_self_signed(["ca.test".into()]).unwrap().cert.pem());
    let load = || Config::load(&site.path("fanfare.toml")).unwrap();
    let config = load();
    config.network().unwrap();

    site.write("ca.pem", "");
    config.network().unwrap();
    assert!(load().network().unwrap_err().to_string().contains("no certificate"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_line_of_a_json_log_is_an_object() {
    let rig = Rig::new(Db::Sqlite, 10, &[(1, "fcm")]).await;
    rig.create("--now").await;
    let log = async |arguments| -> Vec<Value> {
        let (_, said) = run_with(&rig, arguments, &[("FANFARE_LOG_FORMAT", "json")]).await;
        said.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    };

    let lines = log("worker --once").await;
    let ready = lines.iter().find(|line| line["message"] == "ready").unwrap();
    assert!(
        ready["level"] == "info" && ready["database"].as_str().unwrap().starts_with("sqlite://"),
        "{ready}"
    );
    ready["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(lines.iter().any(|line| !line["campaign"].is_null()), "{lines:?}");

    rig.configure("a fault whose message has \"several\" lines");
    let lines = log("worker --once").await;
    assert!(lines.len() == 1 && lines[0]["level"] == "error", "{lines:?}");

    let (passed, said) = run_with(&rig, "worker --once", &[("FANFARE_LOG_FORMAT", "xml")]).await;
    assert!(!passed && said.contains("FANFARE_LOG_FORMAT"), "{said}");
}
