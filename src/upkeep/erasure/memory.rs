//! Keyed hashes of erased numbers, by which a restore finds them in a backup and erases them again.

use std::collections::{BTreeSet, HashSet};

use fanfare_reader::msisdn;
use ring::hmac;

use super::{PAGE, TELLING_DIGITS, ending, rejected_rows, remove};
use crate::{
    Fanfare, Msisdn,
    audience::upload,
    config::Database,
    store::{self, ErasureRecord},
};

fn digest(key: &hmac::Key, digits: &str) -> hmac::Tag {
    hmac::sign(key, digits.as_bytes())
}

/// Only SQLite has a restore that could use it.
pub(super) async fn remember(fanfare: &Fanfare, number: Msisdn) -> anyhow::Result<()> {
    if let Database::Postgres(_) = fanfare.config.database {
        return Ok(());
    }
    let mut tx = fanfare.store.begin().await?;
    let (key_id, secret) =
        tx.erasure_key().await?.unwrap_or_else(|| (rand::random(), rand::random::<[u8; 32]>().into()));
    let key = hmac::Key::new(hmac::HMAC_SHA256, &secret);
    let [digest, ending_digest] =
        [number.0.to_string(), ending(number)].map(|digits| digest(&key, &digits).as_ref().to_vec());
    tx.add_erasure(ErasureRecord { key_id, secret, digest, ending_digest, at: fanfare.store.now() }).await?;
    Ok(tx.commit().await?)
}

/// Repeats erasures in a copy from before them, and keeps their records for the next restore.
pub async fn repeat(fanfare: &Fanfare, erasures: Vec<ErasureRecord>) -> anyhow::Result<()> {
    if erasures.is_empty() {
        return Ok(());
    }
    // A file cannot be searched for a hash at any useful speed, and its import has been cancelled anyway.
    for id in fanfare.store.upload_ids().await? {
        upload::abandon(fanfare, id).await?;
    }
    let secrets = BTreeSet::from_iter(erasures.iter().map(|erasure| &erasure.secret));
    let keys = Vec::from_iter(secrets.into_iter().map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret)));
    let is_among = |digests: &HashSet<&[u8]>, digits: &str| {
        keys.iter().any(|key| digests.contains(digest(key, digits).as_ref()))
    };

    let digests = erasures.iter().map(|it| &it.digest[..]).collect();
    let mut found = BTreeSet::new();
    for table in store::NUMBER_TABLES {
        let mut after = (i64::MIN, Msisdn::BEFORE_ALL);
        while let page @ [.., last] = &fanfare.store.numbers_in(table, after, PAGE).await?[..] {
            let numbers = page.iter().map(|&(_, number)| number);
            found.extend(numbers.filter(|number| is_among(&digests, &number.0.to_string())));
            after = *last;
        }
    }
    for number in found {
        remove(fanfare, number).await?;
    }

    let endings = erasures.iter().map(|it| &it.ending_digest[..]).collect();
    let rejected = rejected_rows(&fanfare.store, |cell| {
        let digits = msisdn::digits_in(cell);
        (1..=digits.len()).any(|end| is_among(&endings, &digits[end.saturating_sub(TELLING_DIGITS)..end]))
    })
    .await?;
    let mut tx = fanfare.store.begin().await?;
    tx.blank_rejected_cells(&rejected).await?;
    for erasure in erasures {
        tx.add_erasure(erasure).await?;
    }
    Ok(tx.commit().await?)
}
