//! The OpenAPI document, as judged by a client that is generated from it.

use std::path::Path;

use tokio::process::Command;

use crate::harness::{Db, in_time, rig::Rig};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a program of the environment that `scripts/test` makes.
async fn run(rig: &Rig, program: &str, arguments: &[&str]) {
    let programs = Path::new(ROOT).join("target/venv/bin");
    let mut command = Command::new(programs.join(program));
    command.args(arguments).current_dir(rig.path("")).kill_on_drop(true);
    // The generator runs its formatter by name, and the script imports what was generated.
    command.env_clear().env("PATH", programs).env("PYTHONPATH", rig.path(""));
    let output = in_time(program, command.output()).await.expect("scripts/test installs it");
    let printed = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&printed));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_generated_client_uploads_and_sends() {
    let rig = Rig::new(Db::Sqlite, 10, &[(1, "fcm")]).await;
    let server = rig.serve().await;
    rig.write("openapi.json", rig.get("/api/v1/openapi.json").await.1);
    let generate = "generate --path openapi.json --meta none --output-path fanfare --fail-on-warning";
    run(&rig, "openapi-python-client", &Vec::from_iter(generate.split(' '))).await;

    let key = rig.run("key add python --scope admin").await;
    run(&rig, "python", &[&format!("{ROOT}/tests/suite/generated_client.py"), &server.url, key.trim()]).await;
    // A campaign to ten, and three messages.
    assert_eq!(rig.fcm().accepted, 13);
}
