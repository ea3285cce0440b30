//! What only APNs has: the token in the path, no dry run, and connections that are bound to a key.

use super::*;
use fanfare_providers::{Doubt, Provider::Apns, Verdict::*};

#[tokio::test]
async fn token_that_could_alter_the_path_is_refused_without_a_request() {
    let rig = Rig::warm(Apns).await;
    for token in ["", "..", "ab/cd", "ab?cd", "ab#cd", "ab%2Fcd", "<ab cd>", "ab\r\n", "é", &"a".repeat(2000)]
    {
        assert_eq!(rig.verdict(token).await, Refused, "{token}");
    }
    assert_eq!(rig.verdict(&"0aF9".repeat(16)).await, Accepted);
    assert_eq!((rig.totals().requests, rig.totals().connections), (2, 1));
}

#[tokio::test]
async fn probe_reaches_no_device_whatever_its_token_and_still_judges_the_key() {
    let mut rig = Rig::start(Apns).await;
    rig.payload = rig.settings.payload(&Message { validate_only: true, ..message() }).unwrap();
    for token in ["plain", "dead-1", "ab/cd"] {
        assert_eq!(rig.verdict(token).await, Accepted);
    }
    assert!(rig.sandbox.tally().log.iter().all(|entry| entry.tokens == ["0".repeat(64)]));
    assert_eq!((rig.totals().probes, rig.totals().requests), (3, 0));

    rig.sandbox.write_wrong_key("demo", Apns).unwrap();
    rig.reconnect();
    assert_eq!(rig.verdict("plain").await, Misconfigured);
}

#[tokio::test]
async fn wrong_id_or_topic_is_named_and_changes_the_fingerprint() {
    let mut rig = Rig::start(Apns).await;
    let right = rig.client.fingerprint().to_owned();
    for key in ["key_id", "team_id", "topic"] {
        let toml = rig.sandbox.app_config("demo").apns;
        let others: Vec<_> = toml.lines().filter(|line| !line.starts_with(key)).collect();
        rig.switch_to(settings(Apns, &format!("{key} = 'WRONG12345'\n{}", others.join("\n"))).unwrap());
        let answer = rig.send(&["plain"]).await;
        let verdict = if key == "topic" { Doubtful(Doubt::Denied) } else { Misconfigured };
        assert!(answer.verdict == verdict && answer.reason.contains(key), "{answer:?}");
        assert_ne!(rig.client.fingerprint(), right);
    }
}

#[tokio::test]
async fn replacement_for_a_refused_access_token_goes_on_a_new_connection() {
    let rig = Rig::warm(Apns).await;
    rig.sandbox.revoke_tokens();
    assert_eq!([rig.verdict("plain").await, rig.verdict("plain").await], [Unprocessed, Accepted]);
    assert_eq!((rig.totals().token_fetches, rig.totals().connections), (2, 2));
}

#[tokio::test]
async fn key_of_the_other_environment_is_named() {
    let rig = Rig::start(Apns).await;
    rig.set(Faults { wrong_key_environment: true, ..Faults::default() });
    let answer = rig.send(&["plain"]).await;
    assert!(answer.verdict == Misconfigured && answer.reason.contains("other environment"), "{answer:?}");
}

#[tokio::test]
async fn answer_has_apples_id_and_since_when_the_token_is_dead() {
    let rig = Rig::start(Apns).await;
    let alive = rig.send(&["plain"]).await;
    let dead = rig.send(&["dead-1"]).await;
    assert!(alive.request_id.is_some() && dead.request_id.is_some() && alive.request_id != dead.request_id);
    let minutes_dead =
        |answer: Answer| Some((jiff::Timestamp::now().as_millisecond() - answer.dead_since_ms?) / 60_000);
    assert_eq!([alive, dead].map(minutes_dead), [None, Some(60)]);
}

#[tokio::test]
async fn denied_devices_do_not_cost_a_connection_each() {
    let rig = Rig::start(Apns).await;
    for _ in 0..20 {
        rig.send(&["denied-1"]).await;
    }
    assert_eq!((rig.verdict("plain").await, rig.totals().connections), (Accepted, 1));
}
