//! Opening a database.

use fanfare::campaign::State;

use crate::harness::{
    Db, Site, on_both,
    rig::{Rig, all_accepted},
};

on_both!(
    processes_that_start_together_migrate_once,
    a_database_from_a_newer_release_is_refused,
    a_campaign_that_was_paused_under_the_last_schema_goes_on,
);

async fn processes_that_start_together_migrate_once(db: Db) {
    let site = Site::new(db);
    let listings = futures::future::join_all((0..6).map(|_| site.run("campaign list"))).await;
    assert_eq!(listings, ["No campaigns.\n"; 6]);
}

async fn a_database_from_a_newer_release_is_refused(db: Db) {
    let site = Site::new(db);
    site.open().await;
    site.raw().await.run("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    assert!(site.refuse("campaign list").await.contains("a newer Fanfare"));
}

async fn a_campaign_that_was_paused_under_the_last_schema_goes_on(db: Db) {
    let rig = Rig::new(db, 2000, &[(1, "fcm")]).await;
    let mut raw = rig.raw().await;
    if db == Db::Postgres {
        raw.run("ALTER TABLE share_entries ALTER entries SET STORAGE EXTENDED").await;
    }
    let (id, old) = (rig.create("--now --rate 100").await, rig.start());
    rig.accepted(10).await;
    rig.run(&format!("campaign pause {id}")).await;
    assert!(rig.reaches(id, State::Paused).await.counts.waiting > 0);
    old.kill().await;
    raw.run("DELETE FROM _sqlx_migrations WHERE version = 11").await;

    rig.run(&format!("campaign rate {id} 0")).await;
    rig.run(&format!("campaign resume {id}")).await;
    let _new = rig.start();
    assert_eq!(rig.finished(id).await, all_accepted(2000));
}
