//! Single messages, from the command line, the intake and Redis.

use std::time::Duration;

use fanfare::{
    Provider,
    message::{self, Busy, Intake, NewMessage},
    model::{DeliveryState, Message, State},
    upkeep::number,
};
use fanfare_sandbox::{Faults, Population};
use futures::FutureExt;

use crate::harness::{Db, eventually, on_both, redis::Redis, rig::Rig};

on_both!(
    a_message_is_sent_once_and_its_text_is_dropped,
    a_message_goes_ahead_of_a_campaign,
    a_promotion_waits_for_an_urgent_campaign_and_holds_up_no_code,
    pausing_everything_holds_promotions_and_not_codes,
    a_cap_counts_each_message_that_may_have_arrived,
    a_kill_leaves_a_message_unconfirmed_and_not_resent,
    a_message_is_not_sent_after_its_lifetime,
    a_message_that_went_stale_in_redis_is_not_sent,
    metrics_show_dead_letters_and_what_became_of_messages,
    redis_loses_and_repeats_nothing_through_kills_and_a_restart,
);

pub fn code(index: usize) -> NewMessage {
    let id = format!("otp-{index}");
    let to = Population::number(index).to_string();
    NewMessage { id, to, title: "Your code".into(), body: "It is {{ 4711 }}".into(), ..NewMessage::default() }
}

impl Rig {
    async fn submit(&self, indexes: impl IntoIterator<Item = usize>) -> Vec<Message> {
        Intake::start(&self.fanfare)
            .submit(&self.fanfare, indexes.into_iter().map(code).collect())
            .await
            .unwrap()
    }

    async fn ended(&self, index: usize) -> Message {
        eventually("a message's end", async || {
            let message = message::find(&self.fanfare, None, &code(index).id).await.ok()?;
            message
                .deliveries
                .iter()
                .all(|delivery| delivery.state != DeliveryState::Waiting)
                .then_some(message)
        })
        .await
    }
}

async fn a_message_is_sent_once_and_its_text_is_dropped(db: Db) {
    let rig =
        Rig::new(db, 5, &[(1, "fcm+huawei"), (1, "fcm:once"), (1, "fcm:dead"), (1, "fcm:always"), (1, "")])
            .await;
    let stored = rig.submit([0, 1, 2, 3, 4, 0]).await;
    assert_eq!(stored[5], stored[0]);
    let _daemon = rig.start();
    for (index, state) in [
        DeliveryState::Accepted,
        DeliveryState::Accepted,
        DeliveryState::Failed,
        DeliveryState::Failed,
        DeliveryState::NoDevice,
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(rig.ended(index).await.state, state);
    }
    let repeat = rig.json("send --id otp-0 --to 03001234567 --title Other --body Text").await;
    assert!(repeat["state"] == "accepted" && repeat["to"] == code(0).to, "{repeat}");
    assert_eq!((rig.fcm().requests, rig.huawei().requests, rig.retired().await), (6, 1, 1));

    let sent: Vec<_> = rig
        .sandbox
        .tally()
        .log
        .into_iter()
        .filter(|it| it.provider == Provider::Fcm && !it.probe)
        .map(|mut it| it.body["message"].take())
        .collect();
    assert!(sent[0]["notification"]["body"] == "It is {{ 4711 }}");
    let ttl: u32 = sent[0]["android"]["ttl"].as_str().unwrap().trim_end_matches('s').parse().unwrap();
    assert!((200..300).contains(&ttl), "it has what is left of its five minutes");
    assert!(sent.iter().all(|sent| sent["fcm_options"]["analytics_label"] == "single"));
    assert_ne!(sent[0]["android"]["notification"]["tag"], sent[1]["android"]["notification"]["tag"]);
    assert_eq!(rig.raw().await.number("SELECT COUNT(content) FROM message_deliveries").await, 0);
    assert_eq!(
        number::look_up(&rig.fanfare, Population::number(0)).await.unwrap().messages,
        [rig.ended(0).await]
    );
}

async fn a_message_goes_ahead_of_a_campaign(db: Db) {
    let rig = Rig::new(db, 3000, &[(1, "fcm")]).await.rate(200);
    let (_, _daemon) = rig.launch().await;
    rig.accepted(1).await;
    rig.submit(0..200).await;
    rig.ended(199).await;
    let is_single: Vec<_> =
        rig.sandbox.tally().log.iter().map(|entry| entry.body.to_string().contains("4711")).collect();
    let between =
        is_single.iter().rposition(|&is| is).unwrap() - is_single.iter().position(|&is| is).unwrap();
    assert!(between < 220, "200 messages took {between} places");
}

impl Rig {
    /// Promotions, each with an index of its own and a number's.
    async fn promote(&self, messages: impl IntoIterator<Item = (usize, usize)>) {
        let fanfare = self.open().await;
        let promotion = |(index, to): (usize, usize)| NewMessage {
            to: Population::number(to).to_string(),
            r#type: Some("promotion".into()),
            body: "An offer".into(),
            ..code(index)
        };
        Intake::start(&fanfare)
            .submit(&fanfare, messages.into_iter().map(promotion).collect())
            .await
            .unwrap();
    }
}

async fn a_promotion_waits_for_an_urgent_campaign_and_holds_up_no_code(db: Db) {
    let rig = Rig::new(db, 1000, &[(1, "fcm")]).await.rate(200);
    let id = rig.create("--now --type urgent").await;
    let _daemon = rig.start();
    rig.accepted(1).await;
    rig.promote((0..200).map(|index| (index, index))).await;
    rig.accepted(rig.fcm().accepted + 100).await;
    rig.submit([500]).await;
    rig.reaches(id, State::Done).await;
    rig.accepted(1201).await;

    let bodies: Vec<_> = rig.sandbox.tally().log.iter().map(|entry| entry.body.to_string()).collect();
    let last = |text| bodies.iter().rposition(|body| body.contains(text)).unwrap();
    let early = bodies[..last("World")].iter().filter(|body| body.contains("An offer")).count();
    assert!(early < 10 && last("4711") < last("World"), "{early} promotions went ahead");
}

async fn pausing_everything_holds_promotions_and_not_codes(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm")]).await;
    rig.run("campaign pause --all").await;
    rig.promote([(0, 0)]).await;
    rig.submit([1]).await;
    rig.run("worker --once").await;
    assert_eq!((rig.ended(1).await.state, rig.fcm().requests), (DeliveryState::Accepted, 1));
    rig.run("campaign resume --all").await;
    rig.run("worker --once").await;
    assert_eq!(rig.fcm().accepted, 2);
}

async fn a_cap_counts_each_message_that_may_have_arrived(db: Db) {
    use DeliveryState::*;
    let rig =
        Rig::new(db, 3, &[(1, "fcm"), (1, "fcm:apnskey+huawei:always"), (1, "fcm:apnskey+huawei")]).await;
    rig.configure(&format!("{}\n[rules]\ncaps = [{{ limit = 1, per = '1h' }}]", rig.sandbox.config()));
    let _daemon = rig.start();
    let mut states = Vec::new();
    for round in [&[(0, 0), (1, 0), (2, 1), (3, 2)][..], &[(4, 1), (5, 2)]] {
        rig.promote(round.iter().copied()).await;
        for &(index, _) in round {
            states.push(rig.ended(index).await.state);
        }
    }
    assert_eq!(states, [Accepted, Suppressed, Failed, Accepted, Failed, Suppressed]);
}

async fn a_kill_leaves_a_message_unconfirmed_and_not_resent(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    rig.sandbox.hold();
    rig.submit([0]).await;
    let daemon = rig.start();
    rig.accepted(1).await;
    daemon.kill().await;
    let _daemon = rig.start();
    assert_eq!((rig.ended(0).await.state, rig.fcm().requests), (DeliveryState::Unconfirmed, 1));
}

async fn metrics_show_dead_letters_and_what_became_of_messages(db: Db) {
    let rig = Rig::new(db, 3, &[(1, "fcm"), (1, "fcm:dead"), (1, "huawei")]).await;
    rig.sandbox.write_wrong_key("demo", Provider::Huawei).unwrap();
    let redis = Redis::start(&rig);
    let stale = NewMessage { id: "stale".into(), expires_at: Some(fanfare::Time(1)), ..code(0) };
    let entries = [code(0), code(1), stale].map(|message| serde_json::to_string(&message).unwrap());
    redis.push(&entries).await;
    redis.push(&["junk".into(), "{}".into()]).await;
    // It came in a minute ago, and waits for a key that works.
    rig.fanfare.store.shift_clock(jiff::SignedDuration::from_mins(-1));
    rig.submit([2]).await;

    let _daemon = rig.start_as(rig.command("worker --metrics-listen 127.0.0.1:0"));
    let value = async |series: &str| {
        let (_, metrics) = rig.get("/metrics").await;
        let line = metrics.lines().find_map(|line| line.strip_prefix(&format!("fanfare_{series} ")));
        line.unwrap_or_else(|| panic!("{series} is not in {metrics}")).parse::<u64>().unwrap()
    };
    for (series, expected) in [
        ("redis_dead_letters_total", 2..3),
        ("expired_messages_total", 1..2),
        (r#"message_sends_total{app="demo",provider="fcm",outcome="accepted"}"#, 1..2),
        (r#"message_sends_total{app="demo",provider="fcm",outcome="failed"}"#, 1..2),
        ("waiting_messages", 1..2),
        ("longest_message_wait_seconds", 60..u64::MAX),
    ] {
        eventually(series, async || expected.contains(&value(series).await).then_some(())).await;
    }
}

async fn a_message_that_went_stale_in_redis_is_not_sent(db: Db) {
    let rig = Rig::new(db, 2, &[(1, "fcm")]).await;
    let stale = NewMessage { expires_at: Some(rig.fanfare.store.now()), ..code(0) };
    let redis = Redis::start(&rig);
    redis.push(&[stale, code(1)].map(|message| serde_json::to_string(&message).unwrap())).await;
    let _daemon = rig.start();
    assert!(rig.ended(0).await.deliveries[0].reason.as_ref().unwrap().contains("lifetime passed"));
    assert_eq!((rig.ended(1).await.state, rig.fcm().requests), (DeliveryState::Accepted, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_redis_is_drained() {
    let rig = Rig::new(Db::Sqlite, 2, &[(1, "fcm")]).await;
    let redis = Redis::start(&rig);
    redis.push(&["not JSON".into(), serde_json::to_string(&code(1)).unwrap()]).await;
    let mut fill = redis::cmd("CONFIG");
    fill.arg(&["SET", "maxmemory", "1"]).exec_async(&mut redis.connect().await).await.unwrap();
    let _daemon = rig.start();
    assert_eq!(rig.ended(1).await.state, DeliveryState::Accepted);
    eventually("the dead letter", async || redis.entries(":dead").await.pop()).await;
    assert!(redis.entries(":processing").await.is_empty() && rig.log().contains("not valid messages"));
    let doctor = rig.command("doctor").output().await.unwrap().stdout;
    assert!(String::from_utf8_lossy(&doctor).contains("fanfare:messages:dead has 1 entries"));
}

async fn a_message_is_not_sent_after_its_lifetime(db: Db) {
    let rig = Rig::new(db, 1, &[(1, "fcm")]).await;
    rig.faults(Faults { bad_gateway: true, ..Faults::default() });
    rig.submit([0]).await;
    rig.beside_a_daemon(async {
        eventually("the outage", async || (rig.fcm().probes > 0).then_some(())).await;
        rig.pass(Duration::from_mins(5));
        rig.faults(Faults::default());
        assert!(rig.ended(0).await.deliveries[0].reason.as_ref().unwrap().contains("lifetime passed"));
    })
    .await;
    assert_eq!(rig.fcm().accepted, 0);
}

#[tokio::test]
async fn a_full_intake_refuses_at_once() {
    let rig = Rig::new(Db::Sqlite, 1, &[(1, "fcm")]).await;
    let intake = Intake::start(&rig.fanfare);
    // Nothing else runs on this thread in between, so the writer takes none of them.
    let submit = || intake.submit(&rig.fanfare, vec![code(0); 1000]).now_or_never();
    assert!((0..10).all(|_| submit().is_none()));
    assert!(submit().unwrap().unwrap_err().is::<Busy>());
}

async fn redis_loses_and_repeats_nothing_through_kills_and_a_restart(db: Db) {
    let rig = Rig::new(db, 3000, &[(1, "fcm")]).await;
    let mut redis = Redis::start(&rig);
    let entries = |indexes: std::ops::Range<usize>| {
        Vec::from_iter(indexes.map(|index| serde_json::to_string(&code(index)).unwrap()))
    };
    redis.push(&["not JSON".into(), r#"{"id":"x","to":"12","title":"T","body":"B"}"#.into()]).await;
    redis.push(&entries(0..1000)).await;
    let first = rig.start();
    rig.ended(999).await;

    // It dies holding the lock, with entries that the database does not have yet.
    let mut raw = rig.raw().await;
    raw.run(if db == Db::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN; LOCK TABLE messages" }).await;
    redis.push(&entries(1000..2000)).await;
    eventually("processing", async || redis.entries(":processing").await.pop()).await;
    first.kill().await;
    raw.run("ROLLBACK").await;
    let _others = [rig.start(), rig.start()];
    rig.ended(1999).await;

    // Other ways in go on while Redis is down, and a producer that was unsure pushes again.
    redis.kill().await;
    rig.submit([2000]).await;
    rig.ended(2000).await;
    redis.start_again();
    redis.push(&entries(1500..3000)).await;
    let unended = "SELECT 3000 - COUNT(*) FROM message_deliveries WHERE state <> 'waiting'";
    eventually("every message", async || (raw.number(unended).await == 0).then_some(())).await;
    assert_eq!((rig.fcm().accepted, rig.fcm().accepted_twice), (3000, 0));

    eventually("empty lists", async || {
        (redis.entries(":processing").await.is_empty() && redis.entries("").await.is_empty()).then_some(())
    })
    .await;
    let dead = redis.entries(":dead").await;
    assert!(
        dead.len() == 2 && dead[0].contains("not a usable number") && dead[1].contains("not JSON"),
        "{dead:?}"
    );
    assert!(!rig.log().contains("hush"));
}
