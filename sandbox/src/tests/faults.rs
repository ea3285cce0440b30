//! What the clients make of a provider that misbehaves, or of wrong credentials.

use futures::future::join_all;

use super::*;
use crate::WindowQuota;
use fanfare_providers::{Doubt, Verdict::*};

#[tokio::test]
async fn each_fault_gets_its_verdict_and_accepts_nobody() {
    let second = Throttled { retry_after: Some(Duration::from_secs(1)) };
    let spent = WindowQuota { window: DEADLINE, limit: 5, used_by_others: 5 };
    let healthy = Faults::default;
    let dead = Doubtful(Doubt::Dead);
    let refused = Doubtful(Doubt::Refused);
    let unsaid = Throttled { retry_after: None };
    let denied = Doubtful(Doubt::Denied);
    let malformed = Doubtful(Doubt::Malformed);
    let table = [
        (Faults { bad_gateway: true, ..healthy() }, [OUTAGE; 3]),
        (Faults { unavailable: true, ..healthy() }, [ERROR; 3]),
        (Faults { wrong_project: true, ..healthy() }, [Misconfigured, denied.clone(), denied]),
        (Faults { tokens_refused: true, ..healthy() }, [malformed, dead.clone(), dead.clone()]),
        (Faults { wrong_path: true, ..healthy() }, [const { Misconfigured }; 3]),
        (Faults { wrong_sender: true, ..healthy() }, [refused.clone(), dead.clone(), dead]),
        (Faults { payload_refused: true, ..healthy() }, [refused, Misconfigured, Misconfigured]),
        (Faults { quota_per_second: Some(0), ..healthy() }, ALL.map(|_| second.clone())),
        (Faults { window_quota: Some(spent), ..healthy() }, [unsaid.clone(), second, unsaid]),
    ];
    let rigs = join_all(ALL.map(Rig::start)).await;
    for (faults, verdicts) in table {
        for (rig, verdict) in rigs.iter().zip(verdicts) {
            rig.set(faults.clone());
            assert_eq!(rig.verdict("plain").await, verdict, "{}: {faults:?}", rig.provider);
        }
    }
    assert!(rigs.iter().all(|rig| (rig.totals().accepted, rig.totals().throttled) == (0, 2)));
}

#[tokio::test]
async fn each_revocation_costs_one_fetch() {
    for provider in ALL {
        let rig = Rig::warm(provider).await;
        for revocations in 1..=6 {
            rig.sandbox.revoke_tokens();
            let mut slots = rig.client.reserve(10).await.unwrap();
            let refused = join_all((0..10).map(|_| slots.send(&rig.payload, &["plain".into()]))).await;
            assert!(refused.iter().all(|answer| answer.verdict == Unprocessed));
            assert_eq!(join_all((0..10).map(|_| rig.verdict("plain"))).await, [const { Accepted }; 10]);
            assert_eq!(rig.totals().token_fetches, 1 + revocations);
        }
    }
}

#[tokio::test]
async fn refusal_of_every_fresh_token_ends_as_misconfigured() {
    for provider in ALL {
        let rig = Rig::start(provider).await;
        rig.set(Faults { unauthorized: true, ..Faults::default() });
        in_time(async { while rig.verdict("plain").await == Unprocessed {} }).await;
        assert!(rig.totals().token_fetches >= 4);
        assert_eq!(rig.verdict("plain").await, Misconfigured);
    }
}

#[tokio::test]
async fn failing_token_endpoint_is_an_outage() {
    for provider in ANDROID {
        let rig = Rig::start(provider).await;
        rig.set(Faults { token_endpoint_down: true, ..Faults::default() });
        assert_eq!(rig.verdict("plain").await, OUTAGE);
        rig.set(Faults::default());
        assert_eq!(rig.verdict("plain").await, Accepted);
    }
}

#[tokio::test]
async fn bare_404_from_googles_token_endpoint_names_the_setting() {
    let mut rig = Rig::start(Provider::Fcm).await;
    let key_file = rig.dir.path().join("demo-fcm-key.json");
    fs::write(&key_file, fs::read_to_string(&key_file).unwrap().replace("/token\"", "/nowhere\"")).unwrap();
    rig.reconnect();
    let answer = rig.send(&["plain"]).await;
    assert!(answer.verdict == Misconfigured && answer.reason.contains("`token_uri`"), "{answer:?}");
}

#[tokio::test]
async fn wrong_key_reaches_nobody_until_it_is_replaced() {
    for provider in ALL {
        let mut rig = Rig::start(provider).await;
        let right = rig.client.fingerprint().to_owned();
        rig.sandbox.write_wrong_key("demo", provider).unwrap();
        rig.reconnect();
        assert_ne!(rig.client.fingerprint(), right);
        // Only APNs has to see a request before it can judge the key.
        let requests = u64::from(provider == Provider::Apns);
        assert_eq!((rig.verdict("plain").await, rig.totals().requests), (Misconfigured, requests));

        rig.sandbox.write_keys("demo").unwrap();
        rig.reconnect();
        assert_eq!((rig.client.fingerprint(), rig.verdict("plain").await), (&*right, Accepted));
    }
}
