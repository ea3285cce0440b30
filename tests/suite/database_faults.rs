//! Sending stops while outcomes cannot be recorded, and carries on by itself afterwards.

use std::time::Duration;

use fanfare_sandbox::Population;
use rustix::process::{Resource, Rlimit, prlimit};
use tokio::process::Command;

use crate::harness::{
    Db, Site, eventually, on_both,
    postgres::{Postgres, free_port},
    rig::{Rig, all_accepted},
    web::http,
};

/// One batch, so that its claim is the most that can have been sent.
const ONE_BATCH: Population = Population { size: 3000, mix: &[(1, "fcm")] };

on_both!(a_locked_database_stops_sending, a_full_disk_stops_sending);

async fn rig(site: Site) -> Rig {
    Rig::quick(site, ONE_BATCH).await.rate(1000)
}

/// Lets the fault last for as long as the rest of the list would take, and checks that it was not sent.
async fn assert_stopped(rig: &Rig) {
    tokio::time::sleep(Duration::from_secs(3)).await;
    let claimed = rig.raw().await.number("SELECT claimed FROM batches").await;
    assert!(claimed < 3000 && rig.fcm().requests as i64 <= claimed);
}

async fn a_locked_database_stops_sending(db: Db) {
    let rig = rig(Site::new(db)).await;
    let (id, _daemon) = rig.launch().await;
    let mut raw = rig.raw().await;
    rig.accepted(100).await;
    raw.run("BEGIN; UPDATE campaigns SET total = total").await;
    assert_stopped(&rig).await;
    raw.run("ROLLBACK").await;
    assert_eq!(rig.finished(id).await, all_accepted(3000));
}

async fn a_full_disk_stops_sending(db: Db) {
    let rig = rig(Site::new(db)).await;
    let id = rig.create("--now").await;
    // A write past the limit on file size then fails, as on a full disk, instead of killing the process.
    let mut command = Command::new("sh");
    let address = format!("127.0.0.1:{}", free_port());
    let script = format!("trap '' XFSZ; exec \"$0\" worker --metrics-listen {address}");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_fanfare")]);
    command.current_dir(rig.path("")).kill_on_drop(true);
    let daemon = rig.start_as(command);
    let mut raw = rig.raw().await;
    let mut set_full = async |is_full: bool| match db {
        Db::Sqlite => {
            let limit = Rlimit { current: is_full.then_some(4096), maximum: None };
            prlimit(Some(daemon.pid()), Resource::Fsize, limit).unwrap();
        }
        Db::Postgres if is_full => {
            raw.run(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
                 CREATE TRIGGER is_full BEFORE INSERT ON deliveries EXECUTE FUNCTION refuse()",
            )
            .await;
        }
        Db::Postgres => raw.run("DROP TRIGGER is_full ON deliveries").await,
    };

    rig.accepted(100).await;
    set_full(true).await;
    eventually("the fault", async || rig.log().contains("sending waits for the database").then_some(()))
        .await;
    assert_stopped(&rig).await;
    let ask =
        async |path| http().build().unwrap().get(format!("http://{address}/{path}")).send().await.unwrap();
    assert_eq!(ask("readyz").await.text().await.unwrap(), "the database's disk is full or failing\n");
    assert!(ask("metrics").await.text().await.unwrap().contains("fanfare_database_up 0"));
    set_full(false).await;
    assert_eq!(rig.finished(id).await, all_accepted(3000));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_of_postgresql_loses_nobody() {
    let server = Postgres::start("");
    let rig = rig(Site::on(server.new_database())).await;
    let (id, _daemon) = rig.launch().await;
    rig.accepted(500).await;
    server.restart();
    assert_eq!(rig.finished(id).await, all_accepted(3000));
}
