//! API keys, for other programs. A key's secret is shown once, when it is made.

use std::{collections::HashMap, sync::Arc, time::Instant};

use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use super::{checked_name, secret};
use crate::{
    Fanfare, Refusal,
    model::{Key, Scope},
};

/// Lets a secret scanner recognise a key that has leaked.
const PREFIX: &str = "fanfare_";

#[derive(Serialize, ToSchema)]
pub struct NewKey {
    #[serde(flatten)]
    pub key: Key,
    /// Send it as `Authorization: Bearer …`. It cannot be shown again.
    pub secret: String,
}

/// Every key, by name.
pub async fn keys(fanfare: &Fanfare) -> anyhow::Result<Vec<Key>> {
    Ok(fanfare.store.keys().await?)
}

/// Finds keys by their secrets. Requests that wait together share a look-up, but only one that began after
/// they arrived, so a revocation still counts at once.
#[derive(Clone, Default)]
pub struct Keyring(Arc<Mutex<HashMap<String, (Instant, Key)>>>);

impl Keyring {
    /// The key that has this secret, unless it was revoked.
    pub async fn find(&self, fanfare: &Fanfare, secret: &str) -> anyhow::Result<Option<Key>> {
        let arrived = Instant::now();
        let digest = secret::digest(secret);
        let mut known = self.0.lock().await;
        if let Some((_, key)) = known.get(&digest).filter(|(looked_up, _)| *looked_up > arrived) {
            return Ok(Some(key.clone()));
        }
        let began = Instant::now();
        let key = fanfare.store.key(&digest).await?;
        known.extend(key.clone().map(|key| (digest, (began, key))));
        Ok(key)
    }
}

pub async fn add_key(fanfare: &Fanfare, name: &str, scope: Scope) -> anyhow::Result<NewKey> {
    let name = checked_name(name)?;
    let secret = format!("{PREFIX}{}", secret::generate());
    let mut tx = fanfare.store.begin().await?;
    let digest = secret::digest(&secret);
    let added = tx
        .add_key(&name, scope, fanfare.config.only_app(), &digest, &fanfare.actor, fanfare.store.now())
        .await?;
    let key = added.ok_or(Refusal::Conflict(format!("there is a key {name} already")))?;
    fanfare.audit(&mut tx, "key.add", &format!("key {name}"), (), scope).await?;
    tx.commit().await?;
    Ok(NewKey { key, secret })
}

pub async fn revoke_key(fanfare: &Fanfare, name: &str) -> anyhow::Result<Key> {
    let name = checked_name(name)?;
    let subject = format!("key {name}");
    let mut tx = fanfare.store.begin().await?;
    let key = tx.remove_key(&name).await?.ok_or(Refusal::NotFound(subject.clone()))?;
    fanfare.audit(&mut tx, "key.revoke", &subject, key.scope, ()).await?;
    tx.commit().await?;
    Ok(key)
}
