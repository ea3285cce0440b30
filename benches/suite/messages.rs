//! How many single messages go in and out a second, and how long one takes while a campaign fills its lane.

use std::time::{Duration, Instant};

use fanfare::model::{CampaignId, Scope};
use fanfare_sandbox::Population;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{
    harness::{Db, redis::Redis, web::Client},
    measure::{DATABASES, rig, without_limits},
    sending::FCM_ONLY,
};

const COUNT: usize = 50_000;
const CALLERS: usize = 256;

fn message(id: &str, index: usize) -> Value {
    json!({"id": format!("{id}-{index}"), "to": Population::number(index * 7919 % COUNT), "title": "Code", "body": "4711"})
}

async fn post(client: &Client<'_>, body: Value) {
    client.send("POST /messages", body).await;
}

pub async fn run() {
    for db in DATABASES {
        throughput(db).await;
        latency(db).await;
    }
}

/// From the first request until the sandbox has accepted the last.
async fn throughput(db: Db) {
    let rig = without_limits(rig(db, Population { size: COUNT, ..FCM_ONLY }, 50).await);
    let redis = Redis::start(&rig);
    let server = rig.serve().await;
    let client = &server.key(Scope::Messages).await;
    for way in ["HTTP, one a request", "HTTP, 100 a request", "Redis"] {
        rig.sandbox.reset();
        let messages = Vec::from_iter((0..COUNT).map(|index| message(way, index)));
        let began = Instant::now();
        match way {
            "Redis" => redis.push(&Vec::from_iter(messages.iter().map(Value::to_string))).await,
            "HTTP, one a request" => {
                stream::iter(messages).for_each_concurrent(CALLERS, |one| post(client, one)).await
            }
            _ => {
                stream::iter(messages.chunks(100))
                    .for_each_concurrent(8, |batch| post(client, batch.into()))
                    .await
            }
        }
        rig.accepted(COUNT as u64).await;
        println!("{db:?}, {way}: {:.0} messages a second", COUNT as f64 / began.elapsed().as_secs_f64());
    }
}

/// The messages go to a number outside the campaign, so that the sandbox's tally tells them apart.
async fn latency(db: Db) {
    let rig =
        rig(db, Population { size: 160_000, ..FCM_ONLY }, 50).await.set("APPS__DEMO__FCM__RAMP_UP", "0s");
    rig.write("phone.csv", "msisdn,provider,token\n+923331234567,fcm,single\n");
    rig.run("device import phone.csv").await;
    rig.create("--now").await;
    let server = rig.serve().await;
    let client = server.key(Scope::Messages).await;
    let mut waits = Vec::new();
    rig.accepted(8000).await;
    for sent in 1..=400 {
        tokio::time::sleep(Duration::from_micros(rand::random_range(0..10_000))).await;
        let began = Instant::now();
        post(
            &client,
            json!({"id": sent.to_string(), "to": "+923331234567", "title": "Code", "body": "4711"}),
        )
        .await;
        rig.sandbox.wait_until(|tally| tally.token(fanfare::Provider::Fcm, "single").accepted == sent).await;
        waits.push(began.elapsed());
    }
    assert!(rig.campaign(CampaignId(1)).await.counts.waiting > 0, "the campaign ended too early");
    waits.sort();
    println!(
        "{db:?}, beside a campaign at 8,000 a second: median {:.1?}, 99th percentile {:.1?}",
        waits[199], waits[395]
    );
}
