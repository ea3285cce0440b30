//! `fanfare move`, from SQLite to PostgreSQL.

use fanfare::{audience::upload, model::State};
use rustix::process::Signal;

use crate::harness::{
    Db, Site, eventually,
    postgres::Postgres,
    rig::{Rig, all_accepted},
};

fn move_to(target: &Site) -> String {
    format!("move --to {}", target.database.replace('@', ":hush@"))
}

/// Turns the rig to the target, as an operator does by changing the settings.
async fn follow(mut rig: Rig, target: &Site) -> Rig {
    let settings = std::fs::read_to_string(rig.path("fanfare.toml")).unwrap();
    rig.write("fanfare.toml", settings.replace(&rig.database, &target.database));
    rig.fanfare = rig.open().await;
    rig
}

#[tokio::test(flavor = "multi_thread")]
async fn a_half_sent_campaign_carries_on_and_the_old_file_sends_nothing() {
    for signal in [Signal::TERM, Signal::KILL] {
        let rig = Rig::new(Db::Sqlite, 3000, &[(4, "fcm"), (1, "huawei")]).await.rate(500);
        let target = Site::new(Db::Postgres);
        rig.run("backup before.db").await;
        let (id, daemon) = rig.launch().await;
        rig.accepted(300).await;
        assert!(rig.refuse(&move_to(&target)).await.contains("stop it first"));
        daemon.end(signal).await;
        assert!(rig.campaign(id).await.counts.waiting > 0);

        assert!(!rig.run(&move_to(&target)).await.contains("hush"));
        let elsewhere = move_to(&Site::new(Db::Postgres));
        for command in ["worker --once", "restore --in-place", "restore before.db", &elsewhere] {
            let said = rig.refuse(command).await;
            assert!(said.contains(&format!("moved to {}", target.database)), "{command}: {said}");
        }
        let opened_before = rig.fanfare.audit_alone("test", "everything", (), ()).await;
        assert!(opened_before.unwrap_err().to_string().contains("moved to"));

        let rig = follow(rig, &target).await.rate(5000);
        let _daemon = rig.start();
        let counts = rig.finished(id).await;
        assert_eq!(counts.accepted + counts.unconfirmed, 3000);
        assert!(signal == Signal::KILL || counts == all_accepted(3000));
        assert_eq!(rig.fanfare.store.last_rewind().await.unwrap(), Ok(None));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_arrives_as_it_was() {
    let rig = Rig::new(Db::Sqlite, 50, &[(1, "fcm"), (1, "huawei")]).await;
    let id = rig.create("--now --data 'odd=tab\t back\\slash \\N سلام'").await;
    rig.run("send --id otp --to 03001234567 --title Code --body 1234").await;
    rig.run("worker --once").await;
    rig.run("opt-out add 03001234567").await;
    rig.run("erase 03007654321").await;
    let bytes = bytes::Bytes::from_iter((0..=255).cycle().take(3000));
    let body = futures::stream::iter([Ok(bytes.clone())]);
    let file = upload::store(&rig.fanfare, "a\\N\r\n\t.csv", body).await.unwrap().id;
    let name = rig.fanfare.store.upload(file).await.unwrap().unwrap().name;
    let mut raw = rig.raw().await;
    raw.run(
        "INSERT INTO users (name, role, password_hash, created_at) VALUES ('a' || char(0), 'admin', '', 1)",
    )
    .await;
    // As if the latest campaigns had been deleted.
    raw.run("UPDATE sqlite_sequence SET seq = 70 WHERE name = 'campaigns'").await;
    let views = [
        format!("campaign show {id} --json"),
        format!("campaign export {id}"),
        "device export".into(),
        "opt-out export".into(),
        "message otp --json".into(),
    ];
    let mut before = Vec::new();
    for view in &views {
        before.push(rig.run(view).await);
    }

    let target = Site::new(Db::Postgres);
    assert_eq!(rig.json(&move_to(&target)).await["rows"]["deliveries"], 50);
    let rig = follow(rig, &target).await;
    for (view, before) in views.iter().zip(before) {
        assert_eq!(rig.run(view).await, before, "{view}");
    }
    assert_eq!(rig.fanfare.store.upload(file).await.unwrap().unwrap().name, name);
    assert_eq!(rig.fanfare.store.upload_part(file, 0).await.unwrap(), bytes);
    assert_eq!(rig.json("user list").await[0]["name"], "a\u{fffd}");
    assert_eq!(rig.create("").await.0, 71);
}

#[tokio::test(flavor = "multi_thread")]
async fn tables_that_a_later_migration_adds_are_copied_or_named() {
    let site = Site::new(Db::Sqlite);
    let target = Site::new(Db::Postgres);
    tokio::join!(site.open(), target.open());
    let rows = "CREATE TABLE hens (id INTEGER PRIMARY KEY, egg INTEGER, \"order\" REAL);
                CREATE TABLE eggs (id INTEGER PRIMARY KEY, hen INTEGER);
                INSERT INTO hens VALUES (4, 9, 0.25); INSERT INTO eggs VALUES (9, 4)";
    site.raw().await.run(rows).await;
    assert!(site.refuse(&move_to(&target)).await.contains("eggs"));

    let mut raw = target.raw().await;
    raw.run(
        "CREATE TABLE hens (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, egg BIGINT, \"order\" FLOAT);
         CREATE TABLE eggs (id BIGINT PRIMARY KEY, hen BIGINT REFERENCES hens);
         ALTER TABLE hens ADD FOREIGN KEY (egg) REFERENCES eggs",
    )
    .await;
    let keys = "SELECT COUNT(*) FROM pg_constraint WHERE convalidated";
    let before = raw.number(keys).await;
    site.run(&move_to(&target)).await;
    assert_eq!(raw.number("SELECT egg FROM hens WHERE \"order\" = 0.25").await, 9);
    assert_eq!(raw.number("INSERT INTO hens DEFAULT VALUES RETURNING id").await, 5);
    assert_eq!(raw.number(keys).await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_move_changes_nothing() {
    let site = Site::new(Db::Sqlite);
    let target = Site::new(Db::Postgres);
    assert!(site.refuse(&move_to(&target)).await.contains("does not exist"));
    site.run("opt-out add 03001234567").await;
    target.run("opt-out add 03007654321").await;
    assert!(site.refuse(&move_to(&target)).await.contains("not empty"));
    assert!(site.refuse("move --to sqlite://other.db").await.contains("postgres://"));
    assert!(target.refuse(&move_to(&target)).await.contains("already"));
    site.run("opt-out add 03001111111").await;
    assert_eq!(target.raw().await.number("SELECT MAX(msisdn) FROM opt_outs").await, 923007654321);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_move_can_be_run_again() {
    let rig = Rig::new(Db::Sqlite, 200, &[(1, "fcm")]).await;
    let id = rig.create("--now").await;
    let target = Site::new(Db::Postgres);
    target.open().await;
    let mut raw = target.raw().await;
    raw.run(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'",
    )
    .await;
    let kill_when_stalled = async || {
        let mut raw = target.raw().await;
        raw.run("SELECT pg_advisory_lock(1)").await;
        let mut mover = rig.command(&move_to(&target)).spawn().unwrap();
        let stalled = "SELECT COUNT(*) FROM pg_stat_activity
                       WHERE wait_event = 'advisory' AND datname = current_database()";
        eventually("the stall", async || (raw.number(stalled).await > 0).then_some(())).await;
        mover.kill().await.unwrap();
    };
    let at_commit = |function| {
        format!(
            "DROP TRIGGER fault ON audit; CREATE CONSTRAINT TRIGGER fault AFTER INSERT ON audit
             INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {function}()"
        )
    };

    // While it copies, the old file stays in use.
    raw.run("CREATE TRIGGER fault AFTER INSERT ON audit EXECUTE FUNCTION stall()").await;
    kill_when_stalled().await;
    rig.run("opt-out add 03009999999").await;

    // PostgreSQL does not commit, and the old file cannot know that.
    raw.run(&at_commit("refuse")).await;
    rig.refuse(&move_to(&target)).await;
    assert_eq!(raw.number("SELECT COUNT(*) FROM campaigns").await, 0);
    for command in ["worker --once", &move_to(&Site::new(Db::Postgres))] {
        assert!(rig.refuse(command).await.contains("was interrupted"), "{command}");
    }

    // It commits after the command has died.
    raw.run(&at_commit("stall")).await;
    kill_when_stalled().await;
    assert!(rig.refuse("worker --once").await.contains("was interrupted"));

    assert_eq!(rig.json(&move_to(&target)).await["rows"]["opt_outs"], 1);
    assert_eq!(raw.number("SELECT COUNT(*) FROM audit WHERE action = 'move'").await, 1);
    let rig = follow(rig, &target).await;
    rig.run("worker --once").await;
    rig.reaches(id, State::Done).await;
    assert_eq!(rig.audit(id).await.counts, all_accepted(200));
}

#[tokio::test]
async fn a_remote_target_must_prove_who_it_is() {
    let server = Postgres::start("-c fsync=off");
    let own = rcgen::generate_simple_self_signed(["db.test".into()]).unwrap();
    server.offer_tls(&(own.cert.pem() + &own.signing_key.serialize_pem()));
    // With `hostaddr` the name is never looked up, and the connection stays on loopback.
    let command =
        format!("move --to {}?hostaddr=127.0.0.1", server.new_database().replace("127.0.0.1", "db.test"));
    let site = Site::new(Db::Sqlite);
    site.open().await;
    assert!(site.refuse(&command).await.contains("`ca_file`"));
    site.write("own.pem", own.cert.pem());
    site.configure("ca_file = 'own.pem'");
    site.run(&command).await;
}
