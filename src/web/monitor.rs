//! What load balancers and Prometheus ask. It needs no key, because it says nothing about anybody.

use std::time::Duration;

use axum::{
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};

use super::{Routes, Rule, Web};
use crate::{
    observe::{liveness, metrics},
    store::is_disk_refusing,
};

/// Longer than the database takes to give up on a lock or a connection.
const STUCK: Duration = Duration::from_secs(30);
const DATABASE_PATIENCE: Duration = Duration::from_secs(3);

type Probed = Result<&'static str, (StatusCode, String)>;

pub fn routes() -> Routes {
    Routes::new()
        .get("/healthz", Rule::Public, async || health())
        .get("/readyz", Rule::Public, readiness)
        .get("/metrics", Rule::Public, scrape)
}

/// Fails only for what a restart could mend.
fn health() -> Probed {
    liveness::check(STUCK).map(|()| "ok\n").map_err(unavailable)
}

async fn readiness(State(web): State<Web>) -> Probed {
    match tokio::time::timeout(DATABASE_PATIENCE, web.fanfare.store.is_all_paused()).await {
        Ok(Ok(_)) if is_disk_refusing() => Err(unavailable("the database's disk is full or failing".into())),
        Ok(Ok(_)) => health(),
        _ => Err(unavailable("the database does not answer".into())),
    }
}

async fn scrape(State(web): State<Web>) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::scrape(&web.fanfare.store, DATABASE_PATIENCE).await)
}

fn unavailable(fault: String) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, fault + "\n")
}
