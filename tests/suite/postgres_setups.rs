//! The PostgreSQL set-ups that work, and those that are refused at once.

use std::time::Duration;

use fanfare::store::Side;
use futures::future::join_all;

use crate::harness::{
    Db, Site,
    pgbouncer::PgBouncer,
    postgres::Postgres,
    rig::{Rig, all_accepted},
};

#[tokio::test(flavor = "multi_thread")]
async fn pgbouncer_works_as_it_comes_and_claims_stay_durable() {
    let rig = Rig::new(Db::Postgres, 2000, &[(1, "fcm")]).await;
    let name = rig.database.rsplit_once('/').unwrap().1;
    let trap = format!(
        "ALTER DATABASE {name} SET synchronous_commit = off;
         CREATE FUNCTION insist() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             ASSERT current_setting('synchronous_commit') = 'on';
             ASSERT current_setting('idle_in_transaction_session_timeout') = '10s';
             RETURN NULL;
         END $$;
         CREATE TRIGGER is_durable BEFORE UPDATE ON batches EXECUTE FUNCTION insist()"
    );
    rig.raw().await.run(&trap).await;
    let pooler = PgBouncer::start(&rig.database, "").await;
    Site::on(pooler.url.clone()).run("campaign list").await;

    let rig = rig.set("DATABASE", &pooler.url);
    let (id, _daemon) = rig.launch().await;
    assert_eq!(rig.finished(id).await, all_accepted(2000));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_process_leaves_room_in_pgbouncers_default_pool() {
    let direct = Site::new(Db::Postgres);
    direct.open().await;
    let pooler = PgBouncer::start(&direct.database, "").await;
    let site = Site::on(pooler.url.clone());
    let store = site.open().await.store;
    for side in [Side::Web, Side::Jobs, Side::Sending] {
        let store = store.on_side(side);
        let writes = (0..20).map(|_| async {
            let tx = store.begin().await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
            tx.commit().await
        });
        assert!(join_all(writes).await.iter().all(Result::is_ok));
    }
    site.run("campaign list").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pooler_that_shares_sessions_is_always_refused() {
    let direct = Site::new(Db::Postgres);
    direct.open().await;
    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\nserver_round_robin = 1",
        "pool_mode = transaction\ndefault_pool_size = 1",
        "pool_mode = transaction\nserver_reset_query_always = 1",
        "pool_mode = statement",
    ] {
        // The tests' own connections send this parameter.
        let settings = format!("{settings}\nignore_startup_parameters = extra_float_digits");
        let pooler = PgBouncer::start(&direct.database, &settings).await;
        let site = Site::on(pooler.url.clone());
        let assert_refused = async || {
            for _ in 0..3 {
                let said = site.refuse("campaign list").await;
                assert!(said.contains("pool_mode = session") && !said.contains("hush"), "{settings}: {said}");
            }
        };
        assert_refused().await;

        let neighbours = join_all((0..3).map(async |_| {
            let mut raw = site.raw().await;
            loop {
                raw.run("SELECT pg_sleep(random() / 500)").await;
            }
        }));
        tokio::select! {
            () = assert_refused() => {}
            _ = neighbours => {}
        }
    }
}

#[tokio::test]
async fn a_role_that_lacks_a_right_is_told_which() {
    let server = Postgres::start("-c fsync=off");
    let site = Site::on(server.database_of_app("push"));
    server.run("psql postgres -c 'ALTER ROLE app NOCREATEDB'");
    assert!(site.refuse("campaign list").await.contains(r#"CREATE DATABASE "push" OWNER "app""#));

    server.run("createdb push && psql push -c 'REVOKE CREATE ON SCHEMA public FROM PUBLIC'");
    assert!(site.refuse("campaign list").await.contains(r#"GRANT USAGE, CREATE ON SCHEMA public TO "app""#));
    server.run("psql push -c 'REVOKE USAGE ON SCHEMA public FROM PUBLIC'");
    assert!(site.refuse("campaign list").await.contains("GRANT USAGE, CREATE ON SCHEMA public"));

    server.run("psql push -c 'GRANT USAGE, CREATE ON SCHEMA public TO app'");
    site.run("campaign list").await;

    server.run("psql push -c 'ALTER TABLE _sqlx_migrations OWNER TO fanfare'");
    assert!(site.refuse("campaign list").await.contains("the role that owns Fanfare's tables"));

    server.run("psql push -c 'ALTER ROLE app SET default_transaction_read_only = on'");
    assert!(site.refuse("campaign list").await.contains("name the primary"));
}
