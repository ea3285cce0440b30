//! Fanfare beside other senders, each on one core with the sandbox on the other. It needs `npm` and `h2load`.

use std::{path::Path, process::Stdio};

use tokio::process::Command;

use crate::{
    harness::{Db, rig::Rig},
    measure::{Pinned, median, rate, rig, send, without_limits},
    sending::FCM_ONLY,
};

const ROUNDS: usize = 3;
const SDK: &str = "firebase-admin@13.10.0";

pub async fn run() {
    let sqlite = without_limits(rig(Db::Sqlite, FCM_ONLY, 50).await);
    let postgres = without_limits(rig(Db::Postgres, FCM_ONLY, 50).await);
    install_sdk(&sqlite).await;
    let payload = sqlite.json(&format!("campaign show {} --payload", sqlite.create("").await)).await;
    sqlite.write("body.json", payload["fcm"].to_string().replace("TOKEN", &"x".repeat(163)));

    let cores = Pinned::new();
    let mut rates = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        rates[0].push(rate_of(&sqlite, node(&sqlite, &cores)).await);
        for (rig, rates) in [&sqlite, &postgres].into_iter().zip(&mut rates[1..]) {
            let sent = send(rig, "", || cores.daemon(rig)).await;
            eprintln!("{}: {sent}", rig.database.split(':').next().unwrap());
            rates.push(sent.fcm_rate);
        }
        rates[3].push(rate_of(&sqlite, h2load(&sqlite, &cores)).await);
    }
    let rates = rates.map(|runs| median(runs, |rate| *rate));
    println!("| Sender | Sends a second | Ratio |\n| --- | --- | --- |");
    for (name, rate) in [SDK, "Fanfare on SQLite", "Fanfare on PostgreSQL", "h2load"].into_iter().zip(rates) {
        println!("| {name} | {rate:.0} | {:.1} |", rate / rates[0]);
    }
}

async fn rate_of(rig: &Rig, mut sender: Command) -> f64 {
    rig.sandbox.reset();
    assert!(sender.stdout(Stdio::null()).status().await.unwrap().success());
    assert_eq!(rig.fcm().accepted, rig.fcm().requests);
    rate(rig.fcm())
}

/// The SDK has no setting for its endpoint, and sends `:scheme` with a colon, so the installed copy is mended.
async fn install_sdk(rig: &Rig) {
    let mut npm = Command::new("npm");
    npm.args(["install", "--silent", "--omit=optional", "--ignore-scripts", "--prefix"])
        .arg(rig.path(""))
        .arg(SDK);
    assert!(npm.status().await.expect("npm is installed").success());
    let host = rig.sandbox.url().trim_start_matches("https://");
    for (file, wrong, right) in [
        (
            "messaging/messaging.js",
            "FCM_SEND_HOST = 'fcm.googleapis.com'",
            &*format!("FCM_SEND_HOST = '{host}'"),
        ),
        ("utils/api-request.js", "':scheme': this.options.protocol", "':scheme': 'https'"),
    ] {
        let file = rig.path("node_modules/firebase-admin/lib").join(file);
        let source = std::fs::read_to_string(&file).unwrap();
        // Without the first change it would send to Google.
        assert!(source.contains(wrong));
        std::fs::write(file, source.replace(wrong, right)).unwrap();
    }
}

fn node(rig: &Rig, cores: &Pinned) -> Command {
    let mut node = cores.command("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/field/send.cjs"));
    node.arg(rig.path("node_modules/firebase-admin")).args([&rig.sandbox.access_token("demo"), "96000"]);
    node.env("NODE_EXTRA_CA_CERTS", rig.sandbox.ca_file());
    node
}

fn h2load(rig: &Rig, cores: &Pinned) -> Command {
    let mut h2load = cores.command("h2load");
    h2load
        .args("-n 400000 -c 80 -m 100 -H content-type:application/json -d".split(' '))
        .arg(rig.path("body.json"));
    h2load.args(["-H", &format!("authorization: Bearer {}", rig.sandbox.access_token("demo"))]);
    h2load.arg(format!("{}/v1/projects/demo/messages:send", rig.sandbox.url()));
    h2load
}
