//! What the clients make of a provider that misbehaves, or of wrong credentials.

use futures::future::join_all;

use super::*;
use crate::{Doubt, Verdict::*, sandbox::WindowQuota};

#[tokio::test]
async fn each_fault_gets_its_verdict_and_accepts_nobody() {
    let second = Throttled { retry_after: Some(Duration::from_secs(1)) };
    let spent = WindowQuota { window: DEADLINE, limit: 5, used_by_others: 5 };
    let healthy = Faults::default;
    let table = [
        (Faults { bad_gateway: true, ..healthy() }, OUTAGE, OUTAGE),
        (Faults { unavailable: true, ..healthy() }, ERROR, ERROR),
        (Faults { wrong_project: true, ..healthy() }, Misconfigured, Misconfigured),
        (Faults { wrong_path: true, ..healthy() }, Misconfigured, Misconfigured),
        (Faults { wrong_sender: true, ..healthy() }, Doubtful(Doubt::Refused), Doubtful(Doubt::Dead)),
        (Faults { payload_refused: true, ..healthy() }, Doubtful(Doubt::Refused), Misconfigured),
        (Faults { quota_per_second: Some(0), ..healthy() }, second.clone(), second.clone()),
        (Faults { window_quota: Some(spent), ..healthy() }, Throttled { retry_after: None }, second),
    ];
    let rigs = [Rig::start(Provider::Fcm).await, Rig::start(Provider::Huawei).await];
    for (faults, fcm, huawei) in table {
        for (rig, verdict) in rigs.iter().zip([fcm, huawei]) {
            rig.set(faults.clone());
            assert_eq!(rig.verdict("plain").await, verdict, "{}: {faults:?}", rig.provider);
        }
    }
    assert_eq!(rigs.map(|rig| (rig.totals().accepted, rig.totals().throttled)), [(0, 2); 2]);
}

#[tokio::test]
async fn each_revocation_costs_one_fetch() {
    for provider in BOTH {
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
    for provider in BOTH {
        let rig = Rig::start(provider).await;
        rig.set(Faults { unauthorized: true, ..Faults::default() });
        in_time(async { while rig.verdict("plain").await == Unprocessed {} }).await;
        assert!(rig.totals().token_fetches >= 4);
        assert_eq!(rig.verdict("plain").await, Misconfigured);
    }
}

#[tokio::test]
async fn failing_token_endpoint_is_an_outage() {
    for provider in BOTH {
        let rig = Rig::start(provider).await;
        rig.set(Faults { token_endpoint_down: true, ..Faults::default() });
        assert_eq!(rig.verdict("plain").await, OUTAGE);
        rig.set(Faults::default());
        assert_eq!(rig.verdict("plain").await, Accepted);
    }
}

#[tokio::test]
async fn wrong_key_sends_nothing_until_it_is_replaced() {
    for provider in BOTH {
        let mut rig = Rig::start(provider).await;
        let right = rig.client.fingerprint().to_owned();
        rig.sandbox.write_wrong_key("demo", provider).unwrap();
        rig.reconnect();
        assert_ne!(rig.client.fingerprint(), right);
        assert_eq!((rig.verdict("plain").await, rig.totals().requests), (Misconfigured, 0));

        rig.sandbox.write_keys("demo").unwrap();
        rig.reconnect();
        assert_eq!((rig.client.fingerprint(), rig.verdict("plain").await), (&*right, Accepted));
    }
}
