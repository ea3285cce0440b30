//! Each kind of device, from its token's prefix to its verdict and the tally.

use super::*;
use fanfare_providers::{Doubt, Verdict::*};

async fn check_devices(provider: Provider, table: &[(&str, [Verdict; 2])]) {
    let rig = Rig::start(provider).await;
    for (token, verdicts) in table {
        assert_eq!(&[rig.verdict(token).await, rig.verdict(token).await], verdicts, "{token}");
        let counts = rig.sandbox.tally().token(provider, token);
        let accepted = verdicts.iter().filter(|&verdict| *verdict == Accepted).count();
        assert_eq!((counts.requests, usize::from(counts.accepted)), (2, accepted), "{token}");
    }
    assert_eq!(rig.totals().token_fetches, 1);
}

fn twice(verdict: Verdict) -> [Verdict; 2] {
    [verdict.clone(), verdict]
}

#[tokio::test]
async fn fcm_devices_get_their_verdicts() {
    let table = [
        ("plain", twice(Accepted)),
        ("dead-1", twice(Dead)),
        ("malformed-1", twice(Doubtful(Doubt::Malformed))),
        ("iosdead-1", twice(Dead)),
        ("iosbad-1", twice(Doubtful(Doubt::Refused))),
        ("iosbusy-1", [DeviceBusy { retry_after: None }, Accepted]),
        ("limited-1", [Limited { retry_after: None }, Accepted]),
        ("once-1", [ERROR, Accepted]),
        ("always-1", twice(ERROR)),
        ("apnskey-1", twice(Refused)),
        ("mismatch-1", twice(Doubtful(Doubt::Refused))),
        ("busy-1", [DeviceBusy { retry_after: None }, Accepted]),
        ("bounce-1", twice(OUTAGE)),
    ];
    check_devices(Provider::Fcm, &table).await;
}

#[tokio::test]
async fn huawei_devices_get_their_verdicts() {
    let table = [
        ("plain", twice(Accepted)),
        ("dead-1", twice(Doubtful(Doubt::Dead))),
        ("once-1", [ERROR, Accepted]),
        ("always-1", twice(ERROR)),
        ("busy-1", twice(Accepted)),
        ("denied-1", twice(Doubtful(Doubt::Denied))),
        ("sensitive-1", twice(Doubtful(Doubt::Denied))),
        ("bounce-1", twice(OUTAGE)),
    ];
    check_devices(Provider::Huawei, &table).await;
}

#[tokio::test]
async fn apns_devices_get_their_verdicts() {
    let table = [
        ("ok-12-0:xxx", twice(Accepted)),
        ("dead-1", twice(Dead)),
        ("malformed-1", twice(Doubtful(Doubt::Dead))),
        ("once-1", [ERROR, Accepted]),
        ("always-1", twice(ERROR)),
        ("mismatch-1", twice(Doubtful(Doubt::Dead))),
        ("denied-1", twice(Doubtful(Doubt::Denied))),
        ("busy-1", [DeviceBusy { retry_after: None }, Accepted]),
        ("bounce-1", twice(OUTAGE)),
    ];
    check_devices(Provider::Apns, &table).await;
}

#[tokio::test]
async fn huawei_batch_fails_whole_and_then_succeeds_in_part() {
    let rig = Rig::start(Provider::Huawei).await;
    let batch = ["plain", "dead-1", "once-1", "malformed-1", "once-2"];
    assert_eq!(rig.send(&batch).await.verdict, ERROR);
    assert_eq!(rig.totals().accepted, 0);

    let answer = rig.send(&batch).await;
    assert_eq!(answer.verdict, Partial { dead: vec![1, 3] });
    assert!(answer.request_id.is_some());
    assert!(!format!("{answer:?}").contains("dead-1"));
    assert_eq!(rig.totals().accepted, 3);
}

#[tokio::test]
async fn probes_are_counted_apart_and_spend_no_failure() {
    for provider in ANDROID {
        let mut rig = Rig::start(provider).await;
        let probe = rig.settings.payload(&Message { validate_only: true, ..message() }).unwrap();
        let real = std::mem::replace(&mut rig.payload, probe);
        assert_eq!(rig.verdict("once-1").await, Accepted);
        let totals = rig.totals();
        assert_eq!((totals.probes, totals.requests, totals.accepted), (1, 0, 0));

        rig.payload = real;
        assert_eq!(rig.verdict("once-1").await, ERROR);
    }
}

#[tokio::test]
async fn token_sent_with_another_apps_keys_shows_in_the_tally() {
    for provider in ALL {
        let mut rig = Rig::start(provider).await;
        assert!(matches!(rig.verdict("1@wallet").await, Doubtful(_)));
        rig.switch_to(app_settings(&rig.sandbox, "wallet", provider));
        assert_eq!(rig.verdict("1@wallet").await, Accepted);

        let tally = rig.sandbox.tally();
        let accepted = ["demo", "wallet"].map(|app| tally.app_token(app, provider, "1@wallet").accepted);
        assert_eq!((tally.totals(provider).foreign, accepted), (1, [0, 1]));
    }
}
