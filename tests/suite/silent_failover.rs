//! A PostgreSQL server that vanishes without resetting its connections.

use std::time::Duration;

use fanfare::store::Topic;
use fanfare_sandbox::Population;
use tokio::time::sleep;

use crate::harness::{
    Db, Site, eventually, in_time,
    postgres::Postgres,
    proxy::Proxy,
    rig::{Rig, all_accepted},
};

const PEOPLE: Population = Population { size: 3000, mix: &[(1, "fcm")] };
const PRESENCE: &str =
    "SELECT CAST(COALESCE(MAX(pid), 0) AS BIGINT) FROM pg_locks JOIN pg_database ON oid = database
                        WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted
                        AND datname = current_database()";

/// The server lives on, so the lost sessions keep their locks.
#[tokio::test(flavor = "multi_thread")]
async fn sending_and_the_heartbeat_outlive_silent_connections() {
    let rig = Rig::quick(Site::new(Db::Postgres), PEOPLE).await.rate(1000);
    let proxy = Proxy::start(&rig.database).await;
    let rig = rig.set("DATABASE", &proxy.url);
    let (id, _daemon) = rig.launch().await;
    rig.accepted(500).await;
    let mut raw = rig.raw().await;
    let lost = raw.number(PRESENCE).await;
    proxy.silence();

    assert_eq!(rig.finished(id).await, all_accepted(3000));
    eventually("a new presence", async || (![0, lost].contains(&raw.number(PRESENCE).await)).then_some(()))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_vouches_for_the_server_that_follows_a_silent_one() {
    let server = Postgres::start("-c fsync=off");
    let rig = Rig::quick(Site::on(server.new_database()), PEOPLE).await.rate(1000);
    server.start_standby();
    let proxy = Proxy::start(&rig.database).await;
    let rig = rig.set("DATABASE", &proxy.url);
    let (id, _daemon) = rig.launch().await;
    rig.accepted(500).await;
    proxy.vanish();
    server.fail_over();
    proxy.silence();

    rig.accepted(3000).await;
    assert_eq!(rig.finished(id).await, all_accepted(3000));
}

#[tokio::test(flavor = "multi_thread")]
async fn wake_ups_outlive_a_silent_connection() {
    let direct = Site::new(Db::Postgres);
    let waker = direct.open().await.store;
    let proxy = Proxy::start(&direct.database).await;
    let store = Site::on(proxy.url.clone()).open().await.store;
    let hear = async |topic| {
        let mut wakeups = store.wakeups(topic);
        let waking = async {
            loop {
                waker.wake(topic).await;
                sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            () = in_time("a wake-up", wakeups.wait(Duration::from_secs(3600))) => {}
            () = waking => {}
        }
    };
    let steps = async {
        hear(Topic::Jobs).await;
        proxy.silence();
        hear(Topic::Campaigns).await;
    };
    tokio::select! {
        () = steps => {}
        never = store.listen() => match never {},
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_query_is_waited_for_until_its_server_vanishes() {
    let direct = Site::new(Db::Postgres);
    let proxy = Proxy::start(&direct.database).await;
    let site = Site::on(proxy.url.clone());
    let store = site.open().await.store;
    let mut raw = direct.raw().await;
    raw.run("BEGIN; LOCK TABLE controls").await;

    let mut query = Box::pin(store.is_backup());
    assert!(tokio::time::timeout(Duration::from_secs(12), &mut query).await.is_err(), "it gave up");
    proxy.vanish();
    let (query, command) =
        in_time("the errors", async { tokio::join!(query, site.refuse("campaign list")) }).await;
    assert!(query.unwrap_err().to_string().contains("does not answer"));
    assert!(command.contains("does not answer"), "{command}");
}
