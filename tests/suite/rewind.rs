//! PostgreSQL that has gone back in time is noticed, and sends nothing twice. One that has not goes on.

use fanfare::model::{CampaignId, State};
use fanfare_sandbox::Population;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{
    Site, eventually,
    postgres::Postgres,
    rig::{Daemon, Rig},
};

const SIZE: u64 = 200;
const DUMP: &str = "pg_dump -U app -Fc -f dump push";

/// A server of the test's own, which Fanfare uses as a role that is no superuser.
async fn start() -> (Postgres, Rig) {
    let server = Postgres::start("-c fsync=off -c wal_keep_size=1GB");
    let site = Site::on(server.database_of_app("push"));
    (server, Rig::quick(site, Population { size: SIZE as usize, mix: &[(1, "fcm")] }).await)
}

impl Rig {
    /// A campaign that has begun, and that is too slow to end before [`Self::hurry`].
    async fn crawl(&self) -> (CampaignId, Daemon) {
        let started = (self.create("--now --rate 1").await, self.start());
        self.accepted(1).await;
        started
    }

    async fn hurry(&self, id: CampaignId) {
        self.run(&format!("campaign rate {id} 0")).await;
        self.reaches(id, State::Done).await;
    }

    /// A worker that sends nothing.
    async fn start_idle(&self) -> Daemon {
        let ready = || self.log().matches("ready").count();
        let before = ready();
        let idle = self.start_as(self.command("worker --queue imports"));
        eventually("the idle worker", async || (ready() > before).then_some(())).await;
        idle
    }

    async fn restores(&self) -> i64 {
        self.raw().await.number("SELECT COUNT(*) FROM audit WHERE action = 'restore'").await
    }

    async fn assert_made_safe(&self, id: CampaignId) {
        let paused = self.until(id, "the pause", |it| it.status.state == State::Paused).await;
        assert!(paused.status.reason.unwrap().to_string().contains("not known"));
        self.run("worker --once").await;
        assert_eq!((self.fcm().accepted_twice, self.restores().await), (0, 1));
    }

    async fn assert_went_on(&self, id: CampaignId) {
        self.hurry(id).await;
        assert_eq!((self.audit(id).await.counts.waiting, self.restores().await), (0, 0));
    }

    async fn doctor_on_the_database(&self) -> Value {
        let output = self.command("doctor --json").output().await.unwrap();
        let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        findings.into_iter().find(|finding| finding["check"] == "database").unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dump_is_made_safe_once_by_the_workers_that_start_on_it() {
    let (server, rig) = start().await;
    let (id, daemon) = rig.crawl().await;
    server.run(DUMP);
    rig.hurry(id).await;
    daemon.end(Signal::TERM).await;
    server.run("dropdb --force push && createdb -O app push && pg_restore -U app -d push dump");

    assert_eq!(rig.doctor_on_the_database().await["level"], "failed");
    futures::future::join_all([(); 3].map(|()| rig.run("worker --once"))).await;
    rig.assert_made_safe(id).await;
    let finding = rig.doctor_on_the_database().await;
    assert!(finding["level"] == "warning" && finding["detail"].as_str().unwrap().contains("opt-outs"));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_an_operator_starts_on_a_restored_cluster_is_not_paused_afterwards() {
    let (server, rig) = start().await;
    let other = Postgres::start("-c fsync=off");
    let resumed = rig.create("--now").await;
    let left = rig.create("--now").await;
    let site = Site::on(other.database_of_app("push"));
    site.configure(&rig.sandbox.config());
    other.run("createdb -O app push");
    server.run(&format!("pg_dump -U app push | psql -v ON_ERROR_STOP=1 {}", site.database));

    site.run(&format!("campaign resume {resumed}")).await;
    let list = rig.path("numbers.csv");
    let new = site.json(&format!("campaign create --file {} --title T --body B --now", list.display())).await;
    site.run("worker --once").await;
    for (id, state) in
        [(resumed, "done"), (left, "paused"), (CampaignId(new["id"].as_i64().unwrap()), "done")]
    {
        assert_eq!(site.json(&format!("campaign show {id}")).await["state"], state);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dump_that_is_restored_under_a_running_daemon_is_made_safe() {
    let (server, rig) = start().await;
    let (id, daemon) = rig.crawl().await;
    server.run(DUMP);
    rig.hurry(id).await;
    // The dump does not have this one, so its outcomes can never be recorded.
    let later = rig.create("--now --rate 20").await;
    rig.accepted(SIZE + 1).await;
    // Dropping a table can deadlock with a worker's query.
    let restore = "pg_restore -U app -d push --clean --if-exists dump";
    server.run(&format!("{restore} || {restore} || {restore}"));
    rig.until(id, "the pause", |it| it.status.state == State::Paused).await;

    let sent = rig.fcm().requests;
    let new = rig.create("--now").await;
    assert!(new > later);
    assert_eq!(rig.reaches(new, State::Done).await.counts.accepted, SIZE as i64);
    assert_eq!(rig.fcm().requests, sent + SIZE);
    assert!(daemon.end(Signal::TERM).await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_written_to_a_dump_that_is_half_restored() {
    let (server, rig) = start().await;
    let id = rig.create("--now").await;
    server.run(&format!(
        "{DUMP} && dropdb --force push && createdb -O app push && \
         pg_restore -U app -d push --section pre-data --section data dump"
    ));
    assert!(rig.refuse("worker --once").await.contains("has not finished"));
    server.run("pg_restore -U app -d push --section post-data dump");
    rig.run("worker --once").await;
    rig.assert_made_safe(id).await;
    assert_eq!(rig.fcm().requests, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn point_in_time_recovery_is_made_safe() {
    let (server, rig) = start().await;
    server.take_base_backup();
    let id = rig.create("--now").await;
    server.run(r#"psql push -c "SELECT pg_create_restore_point('before')""#);
    rig.run("worker --once").await;
    server.recover_to("before");

    rig.run("worker --once").await;
    rig.assert_made_safe(id).await;
    assert_eq!(rig.fcm().requests, SIZE);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_that_was_behind_is_made_safe_by_the_workers_that_run() {
    let (server, rig) = start().await;
    server.start_standby();
    let (id, _first) = rig.crawl().await;
    let _second = rig.start();
    server.cut_standby_off();
    rig.hurry(id).await;
    server.fail_over();
    rig.assert_made_safe(id).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_that_had_caught_up_goes_on_and_a_command_waits_for_that() {
    let (server, rig) = start().await;
    server.start_standby();
    let (id, daemon) = rig.crawl().await;
    let _idle = rig.start_idle().await;
    daemon.signal(Signal::STOP);
    server.fail_over();

    let log = std::fs::File::create(rig.path("command")).unwrap();
    let mut command = rig.command("opt-out add 03009999999").stderr(log).spawn().unwrap();
    let waits = || std::fs::read_to_string(rig.path("command")).unwrap().contains("waiting for");
    eventually("the command's wait", async || waits().then_some(())).await;
    daemon.signal(Signal::CONT);
    assert!(command.wait().await.unwrap().success());
    rig.assert_went_on(id).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_an_idle_worker_nor_a_new_one_vouches_for_one_that_died() {
    let (server, rig) = start().await;
    server.start_standby();
    let (id, busy) = rig.crawl().await;
    let idle = rig.start_idle().await;
    idle.signal(Signal::STOP);
    server.cut_standby_off();
    rig.hurry(id).await;
    busy.kill().await;
    server.fail_over();

    idle.signal(Signal::CONT);
    let _new = rig.start();
    rig.assert_made_safe(id).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_misses_its_commits_overrules_one_that_vouched() {
    let (server, rig) = start().await;
    server.start_standby();
    let id = rig.create("--now").await;
    let idle = rig.start_idle().await;
    idle.signal(Signal::STOP);
    server.cut_standby_off();
    let busy = rig.start();
    rig.reaches(id, State::Done).await;
    busy.signal(Signal::STOP);
    server.fail_over();

    idle.signal(Signal::CONT);
    assert_eq!(rig.json(&format!("campaign show {id}")).await["state"], "scheduled");
    busy.signal(Signal::CONT);
    rig.assert_made_safe(id).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_worker_notices_a_snapshot_of_the_disk() {
    let (server, rig) = start().await;
    let (id, _daemon) = rig.crawl().await;
    server.take_base_backup();
    rig.hurry(id).await;
    server.revert_to_base_backup();
    rig.assert_made_safe(id).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_a_vacuum_and_a_dropped_table_are_no_restore() {
    let (server, rig) = start().await;
    let (id, daemon) = rig.crawl().await;
    daemon.kill().await;
    server.run("psql push -c 'VACUUM (FULL, FREEZE)'");
    server.restart();
    for change in ["CREATE TABLE theirs (id BIGINT PRIMARY KEY)", "DROP TABLE theirs"] {
        rig.raw().await.run(change).await;
        rig.run("campaign list").await;
    }
    let _daemon = rig.start();
    rig.assert_went_on(id).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_role_that_may_not_read_the_timeline_has_its_workers_vouch_for_each_restart() {
    let server = Postgres::start("-c fsync=off");
    server.run("psql template1 -c 'REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC'");
    let site = Site::on(server.database_of_app("push"));
    let rig = Rig::quick(site, Population { size: SIZE as usize, mix: &[(1, "fcm")] }).await;
    let (id, daemon) = rig.crawl().await;
    server.restart();
    rig.assert_went_on(id).await;

    daemon.end(Signal::TERM).await;
    let next = rig.create("--now").await;
    server.restart();
    rig.run("worker --once").await;
    rig.assert_made_safe(next).await;
}
