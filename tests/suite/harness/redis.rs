//! A Redis server of a test's own, on loopback, with TLS, a password and a log on disk.

use std::process::Stdio;

use redis::{Client, TlsCertificates, aio::MultiplexedConnection};
use tokio::process::{Child, Command};

use super::{eventually, postgres::free_port, rig::Rig};

pub const LIST: &str = "fanfare:messages";

pub struct Redis {
    command: Command,
    server: Child,
    client: Client,
}

impl Redis {
    /// Starts a server, and has the rig's daemons consume from it.
    pub fn start(rig: &Rig) -> Self {
        let port = free_port();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let certificate = identity.cert.pem();
        rig.write("redis.pem", format!("{certificate}{}", identity.signing_key.serialize_pem()));
        rig.write("both.pem", std::fs::read_to_string(rig.sandbox.ca_file()).unwrap() + &certificate);
        let url = format!("rediss://:hush@127.0.0.1:{port}");
        let apps = rig.sandbox.config().split_once('\n').unwrap().1.to_owned();
        rig.configure(&format!("ca_file = 'both.pem'\n{apps}\n[redis]\nurl = '{url}'"));

        let mut command = Command::new("redis-server");
        let options = format!(
            "--bind 127.0.0.1 --port 0 --tls-port {port} --tls-cert-file redis.pem --tls-key-file redis.pem \
             --tls-auth-clients no --requirepass hush --appendonly yes"
        );
        command.args(options.split(' ')).current_dir(rig.path("")).stdout(Stdio::null()).kill_on_drop(true);
        let trust = TlsCertificates { client_tls: None, root_cert: Some(certificate.into()) };
        Self {
            server: command.spawn().unwrap(),
            command,
            client: Client::build_with_tls(url, trust).unwrap(),
        }
    }

    pub async fn connect(&self) -> MultiplexedConnection {
        eventually("Redis", async || {
            let mut connection = self.client.get_multiplexed_async_connection().await.ok()?;
            redis::cmd("LLEN").arg(LIST).exec_async(&mut connection).await.ok().map(|()| connection)
        })
        .await
    }

    pub async fn push(&self, entries: &[String]) {
        redis::cmd("LPUSH").arg(LIST).arg(entries).exec_async(&mut self.connect().await).await.unwrap();
    }

    /// The entries of the list with this suffix.
    pub async fn entries(&self, suffix: &str) -> Vec<String> {
        redis::cmd("LRANGE")
            .arg(format!("{LIST}{suffix}"))
            .arg(0)
            .arg(-1)
            .query_async(&mut self.connect().await)
            .await
            .unwrap()
    }

    pub async fn kill(&mut self) {
        self.server.kill().await.unwrap();
    }

    pub fn start_again(&mut self) {
        self.server = self.command.spawn().unwrap();
    }
}
