//! Trades a password for a secret that expires.
//!
//! An attempt is counted in the database before it is judged, so the limits hold for guesses made side by
//! side and across processes. A name that nobody has is counted and answered like any other.

use std::{net::IpAddr, time::Duration};

use super::{checked_name, folded, password, secret};
use crate::{Fanfare, model::User};

pub const SIGN_IN_LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);

const ATTEMPT_WINDOW: Duration = Duration::from_secs(15 * 60);
const FAILURES_PER_NAME: i64 = 10;
/// A whole office may share an address.
const FAILURES_PER_ADDRESS: i64 = 100;

pub struct SignIn {
    pub user: User,
    pub secret: String,
}

/// Why somebody was not signed in. It travels inside `anyhow::Error`.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denied {
    #[error("the name or the password is wrong")]
    Wrong,
    #[error("there were too many attempts; try again in {} min", .retry_after.as_secs().div_ceil(60))]
    TooManyAttempts { retry_after: Duration },
}

pub async fn sign_in(fanfare: &Fanfare, name: &str, password: &str, from: IpAddr) -> anyhow::Result<SignIn> {
    let address = secret::digest(&format!("address {from}"));
    count_attempt(fanfare, &address, FAILURES_PER_ADDRESS).await?;
    let proven = prove(fanfare, name, password).await;
    // Without the name, which may be a password in the wrong field.
    let (user, hash) = proven.inspect_err(|error| tracing::warn!(%from, "a sign-in failed: {error}"))?;

    let secret = secret::generate();
    let now = fanfare.store.now();
    let mut tx = fanfare.store.begin().await?;
    // The password may have been changed while it was being checked.
    if !tx.add_sign_in(&secret::digest(&secret), user.id, &hash, now + SIGN_IN_LIFETIME).await? {
        return Err(Denied::Wrong.into());
    }
    tx.refund_attempt(&address).await?;
    fanfare.acting_as(&user.name).audit(&mut tx, "user.sign_in", &user.subject(), (), from).await?;
    tx.commit().await?;
    Ok(SignIn { user, secret })
}

/// The user whom a sign-in's secret stands for, unless it has expired or was revoked.
pub async fn signed_in(fanfare: &Fanfare, secret: &str) -> anyhow::Result<Option<User>> {
    Ok(fanfare.store.signed_in(&secret::digest(secret), fanfare.store.now()).await?)
}

pub async fn sign_out(fanfare: &Fanfare, secret: &str) -> anyhow::Result<()> {
    let Some(user) = signed_in(fanfare, secret).await? else { return Ok(()) };
    let mut tx = fanfare.store.begin().await?;
    tx.remove_sign_in(&secret::digest(secret)).await?;
    fanfare.acting_as(&user.name).audit(&mut tx, "user.sign_out", &user.subject(), (), ()).await?;
    Ok(tx.commit().await?)
}

/// The user who has this name and password, and the hash that proved it.
pub(super) async fn prove(fanfare: &Fanfare, name: &str, password: &str) -> anyhow::Result<(User, String)> {
    let name = checked_name(name).map_err(|_| Denied::Wrong)?;
    count_attempt(fanfare, &name_digest(&name), FAILURES_PER_NAME).await?;
    let found = fanfare.store.user_with_hash(&name).await?;
    let matches = password::matches(password, found.as_ref().map(|(_, hash)| hash.clone())).await?;
    let proven = found.filter(|_| matches).ok_or(Denied::Wrong)?;

    let mut tx = fanfare.store.begin().await?;
    tx.forget_attempts(&name_digest(&name)).await?;
    tx.commit().await?;
    Ok(proven)
}

pub(super) fn name_digest(name: &str) -> String {
    secret::digest(&format!("name {}", folded(name)))
}

async fn count_attempt(fanfare: &Fanfare, digest: &str, limit: i64) -> anyhow::Result<()> {
    let now = fanfare.store.now();
    let mut tx = fanfare.store.begin().await?;
    tx.remove_expired_access(now).await?;
    let (attempts, expires_at) = tx.count_attempt(digest, now + ATTEMPT_WINDOW).await?;
    if attempts > limit {
        // Rolled back, so that a flood costs no writes to the disk.
        return Err(Denied::TooManyAttempts { retry_after: expires_at.since(now) }.into());
    }
    Ok(tx.commit().await?)
}
