//! Opening a database, and leases.

use fanfare::jobs::{NewJob, Worker};

use crate::harness::{Db, Site, eventually, on_both};

on_both!(
    processes_that_start_together_migrate_once,
    a_database_from_a_newer_release_is_refused,
    a_dead_workers_job_is_orphaned_at_once,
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

async fn a_dead_workers_job_is_orphaned_at_once(db: Db) {
    let site = Site::new(db);
    let store = &site.open().await.store;
    let (doomed, witness) = (Worker::join(store).await.unwrap(), Worker::join(store).await.unwrap());
    let mut tx = store.begin().await.unwrap();
    let job = NewJob { queue: "reports", kind: "report", input: "null", asked_by: "test" };
    tx.add_job(&job, store.now()).await.unwrap();
    let lease = doomed.lease_next(&mut tx, "reports").await.unwrap().unwrap();
    assert!(witness.lease_next(&mut tx, "reports").await.unwrap().is_none());
    tx.renew_leases(doomed.id(), &[lease.id.id], fanfare::Time(i64::MAX)).await.unwrap();
    tx.commit().await.unwrap();

    let leased = store.leased_jobs().await.unwrap();
    assert!(witness.orphans(&leased).await.unwrap().is_empty());
    drop(doomed);
    let orphan = eventually("an orphan", async || witness.orphans(&leased).await.unwrap().pop()).await;
    assert_eq!(orphan.lease, lease.id);
}
