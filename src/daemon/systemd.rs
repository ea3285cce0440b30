//! Tells systemd how the service is doing. Under anything else, this does nothing.

use std::convert::Infallible;

use sd_notify::NotifyState::{self, Ready, Reloading, Status, Stopping, Watchdog};
use tracing::{error, info, warn};

use crate::observe::liveness;

const WORKING: &str = "working";

pub fn ready() {
    notify(&[Ready, Status(WORKING)]);
}

pub fn reloading() {
    // systemd pairs a reload with its signal by the time.
    notify(&Vec::from_iter([Reloading].into_iter().chain(NotifyState::monotonic_usec_now().ok())));
}

/// Ends a reload that changed nothing. `systemctl status` shows why.
pub fn reload_refused(cause: &str) {
    // A line is a message in this protocol.
    let cause = cause.replace('\n', " ");
    notify(&[Ready, Status(&format!("working, on the old settings: {cause}"))]);
}

pub fn stopping() {
    notify(&[Stopping, Status("waiting for the requests in flight")]);
}

/// Feeds the watchdog for as long as no turn of the scheduler or a writer outlasts half of its period.
pub async fn feed_watchdog() -> Infallible {
    let Some(period) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    let mut was_stuck = false;
    loop {
        let health = liveness::check(period / 2);
        match (&health, was_stuck) {
            (Ok(()), false) => notify(&[Watchdog]),
            (Ok(()), true) => {
                info!("no longer stuck");
                notify(&[Watchdog, Status(WORKING)]);
            }
            (Err(fault), false) => {
                error!("{fault}; systemd will restart the service unless it recovers");
                notify(&[Status(fault)]);
            }
            (Err(_), true) => {}
        }
        was_stuck = health.is_err();
        tokio::time::sleep(period / 4).await;
    }
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        warn!(%error, "cannot notify systemd");
    }
}
