//! Connections that grow in number, go away, fall silent or pass through a proxy.

use fanfare_providers::Verdict::*;
use futures::future::join_all;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::*;

/// Writes to every token as fast as room can be reserved.
async fn write_all(rig: &Rig, tokens: &[Bytes]) -> Vec<BoxFuture<'static, Answer>> {
    let mut answers = Vec::new();
    while answers.len() < tokens.len() {
        let mut slots = in_time(rig.client.reserve((tokens.len() - answers.len()).min(80))).await.unwrap();
        while slots.remaining() > 0 {
            answers.push(slots.send(&rig.payload, &tokens[answers.len()..][..1]));
        }
    }
    answers
}

fn tokens(count: usize) -> Vec<Bytes> {
    (0..count).map(|number| format!("device-{number}").into()).collect()
}

#[tokio::test]
async fn pool_grows_until_every_reserved_request_is_on_the_wire() {
    let rig = Rig::start(Provider::Fcm).await;
    rig.sandbox.hold();
    let answers = write_all(&rig, &tokens(2400)).await;
    rig.wait_until(|tally| tally.totals(Provider::Fcm).requests == 2400).await;
    rig.sandbox.release();

    assert!(in_time(join_all(answers)).await.iter().all(|answer| answer.verdict == Accepted));
    assert_eq!((rig.totals().connections, rig.totals().token_fetches), (24, 1));
}

#[tokio::test]
async fn pool_waits_for_apns_to_widen_a_connection_instead_of_dialling_more() {
    let rig = Rig::start(Provider::Apns).await;
    assert_eq!(in_time(rig.client.reserve(40)).await.unwrap().remaining(), 1);
    rig.sandbox.hold();
    let answers = write_all(&rig, &tokens(1000)).await;
    rig.wait_until(|tally| tally.totals(Provider::Apns).requests == 1000).await;
    rig.sandbox.release();

    assert!(in_time(join_all(answers)).await.iter().all(|answer| answer.verdict == Accepted));
    // Ten are needed, and the pool aims at twice the demand.
    let totals = rig.totals();
    assert!(totals.connections <= 20 && totals.token_fetches == 1, "{totals:?}");
}

#[tokio::test]
async fn light_burst_is_spread_over_connections_to_apns_but_not_to_fcm() {
    for (provider, connections) in [(Provider::Fcm, 1), (Provider::Apns, 4)] {
        let rig = Rig::warm(provider).await;
        let burst = async || join_all(write_all(&rig, &tokens(10)).await).await;
        in_time(async {
            while rig.totals().connections < connections || rig.totals().requests < 500 {
                assert!(burst().await.iter().all(|answer| answer.verdict == Accepted));
            }
        })
        .await;
        assert_eq!(rig.totals().connections, connections);
    }
}

#[tokio::test]
async fn unused_slots_are_given_back() {
    for provider in ALL {
        let rig = Rig::warm(provider).await;
        for _ in 0..500 {
            assert_eq!(in_time(rig.client.reserve(40)).await.unwrap().remaining(), 40);
        }
    }
}

#[tokio::test]
async fn go_away_and_refused_streams_lose_and_repeat_nobody() {
    for provider in ALL {
        let rig = Rig::start(provider).await;
        rig.set(Faults { go_away_every: Some(30), refuse_stream_every: Some(7), ..Faults::default() });
        let mut waiting = tokens(200);
        while !waiting.is_empty() {
            let mut answers = in_time(join_all(write_all(&rig, &waiting).await)).await.into_iter();
            waiting.retain(|_| answers.next().unwrap().verdict == Unprocessed);
        }
        let totals = rig.totals();
        assert_eq!((totals.requests, totals.accepted, totals.accepted_twice), (200, 200, 0));
        assert_eq!(totals.refused_streams > 0, provider != Provider::Huawei);
    }
}

#[tokio::test]
async fn connection_that_was_told_to_go_away_is_replaced() {
    for provider in ALL {
        let rig = Rig::start(provider).await;
        rig.set(Faults { go_away_every: Some(1), ..Faults::default() });
        in_time(async {
            while rig.totals().connections < 3 {
                assert!(matches!(rig.verdict("plain").await, Accepted | Unprocessed));
            }
        })
        .await;
    }
}

#[tokio::test]
async fn cut_request_is_unknown_and_closed_port_an_outage() {
    for provider in ALL {
        let rig = Rig::start(provider).await;
        let answer = rig.in_flight("slow-1").await;
        rig.sandbox.refuse_connections(true).await.unwrap();
        assert_eq!(in_time(answer).await.verdict, Unknown);
        assert_eq!(rig.verdict("plain").await, OUTAGE);
        rig.sandbox.refuse_connections(false).await.unwrap();
        assert_eq!(rig.verdict("plain").await, Accepted);
    }
}

#[tokio::test]
async fn giving_up_on_a_silent_connection_replaces_it() {
    for provider in ALL {
        let rig = Rig::warm(provider).await;
        rig.set(Faults { black_hole: true, ..Faults::default() });
        drop(rig.in_flight("lost").await);
        rig.set(Faults::default());
        assert_eq!((rig.verdict("plain").await, rig.totals().connections), (Accepted, 2));
    }
}

#[tokio::test]
async fn giving_up_on_one_slow_device_keeps_the_connection() {
    let rig = Rig::start(Provider::Fcm).await;
    let slow = rig.in_flight("slow-1").await;
    assert_eq!(rig.verdict("meanwhile").await, Accepted);
    drop(slow);
    assert_eq!((rig.verdict("afterwards").await, rig.totals().connections), (Accepted, 1));
}

#[tokio::test]
async fn redial_escapes_silently_dropped_connections() {
    for provider in ALL {
        let rig = Rig::warm(provider).await;
        rig.sandbox.drop_connections_silently();
        rig.client.redial();
        assert_eq!((rig.verdict("plain").await, rig.totals().connections), (Accepted, 2));
    }
}

#[tokio::test]
async fn requests_in_flight_outlive_a_redial_and_their_client() {
    for provider in ALL {
        let mut rig = Rig::start(provider).await;
        rig.sandbox.hold();
        let answer = rig.in_flight("plain").await;
        rig.client.redial();
        rig.reconnect();
        rig.sandbox.release();
        assert_eq!(in_time(answer).await.verdict, Accepted);
    }
}

#[tokio::test]
async fn token_fetch_and_send_both_go_through_the_proxy() {
    for provider in ANDROID {
        let mut rig = Rig::start(provider).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = format!("http://user:word@{}", listener.local_addr().unwrap());
        rig.network = Network::through_proxy(Some(&rig.sandbox.ca_file()), DEADLINE, &proxy).unwrap();
        rig.reconnect();

        let sandbox = rig.sandbox.url().trim_start_matches("https://");
        let mut tunnels = JoinSet::new();
        let two_tunnels = async {
            for _ in 0..2 {
                let mut caller = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while caller.read_line(&mut head).await.unwrap() > "\r\n".len() {}
                assert!(head.starts_with(&format!("CONNECT {sandbox} ")), "{head}");
                assert!(head.contains("Basic dXNlcjp3b3Jk"), "{head}");
                caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                let mut callee = TcpStream::connect(sandbox).await.unwrap();
                tunnels.spawn(async move { copy_bidirectional(&mut caller, &mut callee).await });
            }
        };
        assert_eq!(tokio::join!(rig.verdict("plain"), in_time(two_tunnels)).0, Accepted);
    }
}

#[tokio::test]
async fn untrusted_certificate_is_an_outage_that_names_the_setting() {
    for provider in ALL {
        let mut rig = Rig::start(provider).await;
        rig.network = Network::new(None, DEADLINE).unwrap();
        rig.reconnect();
        let answer = rig.send(&["plain"]).await;
        assert!(answer.verdict == OUTAGE && answer.reason.contains("`ca_file`"), "{answer:?}");
    }
}
