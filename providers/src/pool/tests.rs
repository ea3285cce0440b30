use std::time::Duration;

use futures::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    time::timeout,
};

use super::{Policy, Pool};
use crate::{Network, Verdict::*};

/// Long enough that only a hung test reaches it.
const DEADLINE: Duration = Duration::from_secs(60);
const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];

async fn bare_peer() -> (TcpListener, http::Uri) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    (listener, uri)
}

#[tokio::test]
async fn long_idle_connection_is_closed_and_replaced_before_use() {
    let (listener, uri) = bare_peer().await;
    let mut network = Network::new(None, DEADLINE).unwrap();
    network.idle = Duration::from_millis(500);
    let pool = Pool::new(uri, Policy::PLAIN, network);
    for _ in 0..2 {
        let silent_until_closed = async {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.write_all(&SETTINGS).await.unwrap();
            socket.read_to_end(&mut Vec::new()).await.unwrap();
        };
        let reserve = async { assert_eq!(pool.reserve(1).await.unwrap().remaining(), 1) };
        timeout(DEADLINE, async { tokio::join!(silent_until_closed, reserve) }).await.unwrap();
    }
}

/// The sandbox shuts down too politely to strand a request, so this peer is spelt out in frames.
#[tokio::test]
async fn only_streams_above_the_go_away_are_unprocessed() {
    const GO_AWAY_AFTER_STREAM_3: [u8; 17] = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0];
    const BODILESS_200_ON_STREAM_1: [u8; 10] = [0, 0, 1, 1, 4, 0, 0, 0, 1, 0x88];

    let (listener, uri) = bare_peer().await;
    let peer = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.write_all(&SETTINGS).await.unwrap();
        let mut seen = Vec::new();
        while !seen.windows(5).any(|bytes| bytes == b"third") {
            socket.read_buf(&mut seen).await.unwrap();
        }
        socket.write_all(&[&BODILESS_200_ON_STREAM_1[..], &GO_AWAY_AFTER_STREAM_3].concat()).await.unwrap();
        socket.shutdown().await.unwrap();
        socket
    };
    let client = async {
        let pool = Pool::new(uri.clone(), Policy::PLAIN, Network::new(None, DEADLINE).unwrap());
        let mut streams = pool.reserve(3).await.unwrap();
        let send =
            |body: &'static str| streams.send(http::Request::post(&uri).body(()).unwrap(), body.into());
        let ends = join_all(["first", "second", "third"].map(send)).await.into_iter();
        ends.map(|end| end.map(|reply| reply.status).map_err(|answer| answer.verdict)).collect::<Vec<_>>()
    };
    let (_socket, ends) = timeout(DEADLINE, async { tokio::join!(peer, client) }).await.unwrap();
    assert_eq!(ends, [Ok(200), Err(Unknown), Err(Unprocessed)]);
}
