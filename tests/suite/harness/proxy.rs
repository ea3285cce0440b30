//! A TCP proxy on loopback whose connections can go silent, as they do when a machine vanishes.

use std::future::pending;

use reqwest::Url;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

pub struct Proxy {
    /// The database's address through the proxy.
    pub url: String,
    /// Whether new connections work. Any change silences those that are open.
    is_reachable: watch::Sender<bool>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(database: &str) -> Self {
        let mut url = Url::parse(database).unwrap();
        let server = url.port().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let (is_reachable, changes) = watch::channel(true);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, server, changes.clone()));
            }
        });
        Self { url: url.into(), is_reachable, _task: AbortOnDropHandle::new(task) }
    }

    /// The open connections carry nothing more, and neither end is told. New ones work.
    pub fn silence(&self) {
        self.is_reachable.send_replace(true);
    }

    /// The same, and new connections are silent too.
    pub fn vanish(&self) {
        self.is_reachable.send_replace(false);
    }
}

async fn relay(mut client: TcpStream, port: u16, mut is_reachable: watch::Receiver<bool>) {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    for socket in [&client, &server] {
        socket.set_nodelay(true).unwrap();
    }
    if *is_reachable.borrow_and_update() {
        tokio::select! {
            biased;
            _ = is_reachable.changed() => {}
            _ = copy_bidirectional(&mut client, &mut server) => return,
        }
    }
    pending().await
}
