//! The real clients against the sandbox, over TLS, and what the other tests share.

mod apns;
mod connections;
mod devices;
mod faults;
mod payloads;
mod sandbox;
mod setup;

use std::{fs, sync::Arc, time::Duration};

use bytes::Bytes;
use fanfare_providers::{Answer, Client, Message, Network, Payload, Provider, Settings, Verdict};
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Faults, Options, Sandbox, Tally};

/// Long enough that only a hung test reaches it.
const DEADLINE: Duration = Duration::from_secs(60);
const ALL: [Provider; 3] = [Provider::Fcm, Provider::Huawei, Provider::Apns];
/// The providers that have a token endpoint and a dry run, and serve Android phones.
const ANDROID: [Provider; 2] = [Provider::Fcm, Provider::Huawei];
const APNS_IDS: &str = "key_id = 'KEY1234567'\nteam_id = 'TEAM123456'\ntopic = 'com.example.wallet'";

const OUTAGE: Verdict = Verdict::Outage { retry_after: None };
const ERROR: Verdict = Verdict::Error { retry_after: None };

async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, work).await.expect("the test hung")
}

fn from_toml<T: DeserializeOwned>(toml: &str) -> Result<T, config::ConfigError> {
    let file = config::File::from_str(toml, config::FileFormat::Toml);
    config::Config::builder().add_source(file).build()?.try_deserialize()
}

fn settings(provider: Provider, toml: &str) -> Result<Settings, config::ConfigError> {
    match provider {
        Provider::Fcm => from_toml(toml).map(Settings::Fcm),
        Provider::Huawei => from_toml(toml).map(Settings::Huawei),
        Provider::Apns => from_toml(toml).map(Settings::Apns),
    }
}

fn message() -> Message {
    Message {
        title: "Weekend bundle".into(),
        body: "5 GB until Sunday".into(),
        tag: "tag-42".into(),
        label: "c42".into(),
        analytics_label: "a42".into(),
        sound: Some("default".into()),
        lifetime: Duration::from_secs(3600),
        ..Message::default()
    }
}

/// A sandbox, and one provider's client for its `demo` app.
struct Rig {
    sandbox: Sandbox,
    provider: Provider,
    settings: Settings,
    network: Network,
    client: Arc<dyn Client>,
    payload: Payload,
    dir: TempDir,
}

impl Rig {
    async fn start(provider: Provider) -> Self {
        let dir = TempDir::new().unwrap();
        let sandbox = Sandbox::start(dir.path(), Options { log: true, ..Options::default() }).await.unwrap();
        let network = Network::new(Some(&sandbox.ca_file()), DEADLINE).unwrap();
        let settings = app_settings(&sandbox, "demo", provider);
        let client = settings.connect(&network).unwrap();
        let payload = settings.payload(&message()).unwrap();
        Self { sandbox, provider, settings, network, client, payload, dir }
    }

    /// Starts with an access token and a connection in hand.
    async fn warm(provider: Provider) -> Self {
        let rig = Self::start(provider).await;
        assert_eq!(rig.verdict("warm-up").await, Verdict::Accepted);
        rig
    }

    fn reconnect(&mut self) {
        self.client = self.settings.connect(&self.network).unwrap();
    }

    fn switch_to(&mut self, settings: Settings) {
        self.payload = settings.payload(&message()).unwrap();
        self.settings = settings;
        self.reconnect();
    }

    fn set(&self, faults: Faults) {
        self.sandbox.set_faults(self.provider, faults);
    }

    async fn write(&self, tokens: &[&str]) -> Result<BoxFuture<'static, Answer>, Answer> {
        let tokens: Vec<_> = tokens.iter().map(|token| Bytes::from(token.to_string())).collect();
        Ok(in_time(self.client.reserve(1)).await?.send(&self.payload, &tokens))
    }

    async fn send(&self, tokens: &[&str]) -> Answer {
        match self.write(tokens).await {
            Ok(answer) => in_time(answer).await,
            Err(answer) => answer,
        }
    }

    async fn verdict(&self, token: &str) -> Verdict {
        self.send(&[token]).await.verdict
    }

    /// Sends to `token` and returns, with the answer still to come, once the sandbox has the request.
    async fn in_flight(&self, token: &str) -> BoxFuture<'static, Answer> {
        let mut answer = self.write(&[token]).await.unwrap();
        tokio::select! {
            early = &mut answer => panic!("answered with {early:?}"),
            () = self.wait_until(|tally| tally.token(self.provider, token).requests > 0) => answer,
        }
    }

    async fn wait_until(&self, condition: impl FnMut(&Tally) -> bool) {
        in_time(self.sandbox.wait_until(condition)).await;
    }

    fn totals(&self) -> crate::Totals {
        self.sandbox.totals(self.provider)
    }
}

fn app_settings(sandbox: &Sandbox, app: &str, provider: Provider) -> Settings {
    let config = sandbox.app_config(app);
    let toml = match provider {
        Provider::Fcm => config.fcm,
        Provider::Huawei => config.huawei,
        Provider::Apns => config.apns,
    };
    settings(provider, &toml).unwrap()
}
