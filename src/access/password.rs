//! Password hashes, made and checked off the runtime's threads.

use std::ops::RangeInclusive;

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::sync::Semaphore;

use crate::Refusal;

const LENGTH: RangeInclusive<usize> = 12..=256;

/// A hash takes 19 MiB and a core. One at a time, a flood of sign-ins leaves the rest to sending.
static HASHING: Semaphore = Semaphore::const_new(1);

pub async fn hash(password: &str) -> anyhow::Result<String> {
    if !LENGTH.contains(&password.chars().count()) {
        let rule = format!("a password has {} to {} characters", LENGTH.start(), LENGTH.end());
        return Err(Refusal::invalid("password", rule).into());
    }
    in_turn(password, |password| Ok(Argon2::default().hash_password(password)?.to_string())).await
}

/// Takes as long without a hash as with one, so that the time does not tell whether a user exists.
pub async fn matches(password: &str, hash: Option<String>) -> anyhow::Result<bool> {
    in_turn(password, |password| match hash {
        Some(hash) => Ok(Argon2::default().verify_password(password, &PasswordHash::new(&hash)?).is_ok()),
        None => Ok(Argon2::default().hash_password(password).map(|_| false)?),
    })
    .await
}

async fn in_turn<T: Send + 'static>(
    password: &str,
    work: impl FnOnce(&[u8]) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let turn = HASHING.acquire().await?;
    let password = password.to_owned();
    tokio::task::spawn_blocking(move || {
        // The thread keeps the turn, because it goes on even if the caller hangs up.
        let _turn = turn;
        work(password.as_bytes())
    })
    .await?
}
