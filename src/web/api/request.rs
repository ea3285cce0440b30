//! The parts of a request that many endpoints share.

use std::fmt;

use axum::{Json, extract::FromRequestParts, http::request::Parts};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned, value},
};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::{
    Fanfare, Msisdn, Refusal,
    web::{Problem, Result, Web},
};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;
const LARGEST_BATCH: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    cursor: Option<String>,
    #[param(default = 50, minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// Items, newest first. Those that are added meanwhile do not shift the later pages.
#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    next: Option<String>,
}

impl Paging {
    /// `fetch` gets an id to start below and a limit. One item more than a page shows whether another follows.
    pub async fn page<T, F: Future<Output = anyhow::Result<Vec<T>>>>(
        self,
        id: fn(&T) -> i64,
        fetch: impl FnOnce(Option<i64>, usize) -> F,
    ) -> Result<Json<Page<T>>> {
        let limit = self.limit.unwrap_or(USUAL_PAGE);
        if !(1..=LARGEST_PAGE).contains(&limit) {
            return Err(Refusal::invalid("limit", format!("a page has 1 to {LARGEST_PAGE} items")).into());
        }
        let before = self.cursor.map(|cursor| cursor.parse()).transpose();
        let before = before.map_err(|_| Refusal::invalid("cursor", "that is not the `next` of a page"))?;
        let mut items = fetch(before, limit + 1).await?;
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next = items.last().filter(|_| has_more).map(|last| id(last).to_string());
        Ok(Json(Page { items, next }))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WhichApp {
    /// Needed where several apps are configured, unless the key has a `default_app`.
    pub app: Option<String>,
}

impl WhichApp {
    pub fn name<'a>(&self, fanfare: &'a Fanfare) -> Result<&'a str> {
        Ok(fanfare.app(self.app.as_deref())?.0)
    }
}

/// A number goes in the body, because proxies log addresses.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichNumber {
    /// In any spelling that a list may have.
    msisdn: String,
}

impl WhichNumber {
    pub fn read(&self, fanfare: &Fanfare) -> Result<Msisdn> {
        Ok(fanfare.config.number("msisdn", &self.msisdn)?)
    }
}

#[derive(IntoParams)]
#[into_params(names("Idempotency-Key"), parameter_in = Header)]
pub struct IdempotencyKey(
    /// Repeating a request under the same key returns what the first one made.
    pub Option<String>,
);

impl FromRequestParts<Web> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Web) -> Result<Self> {
        let key = parts.headers.get("idempotency-key").map(|key| key.to_str().map(String::from));
        Ok(Self(key.transpose().map_err(|_| Refusal::invalid("key", "an idempotency key is ASCII"))?))
    }
}

/// Refuses a field that `T` lacks, which serde cannot do for a type with flattened parts. A misspelt
/// `expires` must not pass for none.
pub struct Exact<T>(pub T);

impl<'de, T: Serialize + DeserializeOwned> Deserialize<'de> for Exact<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let given = Map::<String, Value>::deserialize(deserializer)?;
        let read = T::deserialize(&given).map_err(de::Error::custom)?;
        let known = serde_json::to_value(&read).map_err(de::Error::custom)?;
        match given.keys().find(|field| known.get(field).is_none()) {
            Some(field) => Err(de::Error::custom(format!("unknown field `{field}`"))),
            None => Ok(Self(read)),
        }
    }
}

/// One item, or an array of up to 1,000.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    /// Has `work` turn the items into as many results, and answers in the form that was asked in.
    pub async fn answer<U, F: Future<Output = anyhow::Result<Vec<U>>>>(
        self,
        work: impl FnOnce(Vec<T>) -> F,
    ) -> Result<Json<OneOrMany<U>>> {
        Ok(Json(match self {
            Self::One(item) => {
                work(vec![item]).await?.pop().map_or(OneOrMany::Many(Vec::new()), OneOrMany::One)
            }
            Self::Many(items) => OneOrMany::Many(work(items).await?),
        }))
    }
}

/// `#[serde(untagged)]` would say only that nothing matched, and not which field of which item is wrong.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(BatchVisitor(std::marker::PhantomData))
    }
}

struct BatchVisitor<T>(std::marker::PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for BatchVisitor<T> {
    type Value = OneOrMany<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object, or an array of up to {LARGEST_BATCH}")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> std::result::Result<OneOrMany<T>, A::Error> {
        T::deserialize(value::MapAccessDeserializer::new(map)).map(OneOrMany::One)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, seq: A) -> std::result::Result<OneOrMany<T>, A::Error> {
        match Vec::deserialize(value::SeqAccessDeserializer::new(seq))? {
            items if items.len() > LARGEST_BATCH => Err(de::Error::invalid_length(items.len(), &self)),
            items => Ok(OneOrMany::Many(items)),
        }
    }
}
