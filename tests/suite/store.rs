//! Opening a database.

use crate::harness::{Db, Site, on_both};

on_both!(processes_that_start_together_migrate_once, a_database_from_a_newer_release_is_refused);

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
