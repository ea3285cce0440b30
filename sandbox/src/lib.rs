//! An imitation of FCM, Huawei, APNs and the token endpoints, on one TLS port.
//!
//! It follows the providers' documents and shares no wire format with the clients, so it can judge them.
//! A token's prefix decides how its device behaves, [`Faults`] how a provider does, and the [`Tally`]
//! records what really arrived.

mod apns;
mod control;
mod device;
mod faults;
mod fcm;
mod huawei;
mod jwt;
mod keys;
mod oauth;
mod one_stream;
mod population;
mod send;
mod server;
mod tally;
#[cfg(test)]
mod tests;
mod world;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::json;

pub use self::{
    faults::{Faults, WindowQuota},
    population::Population,
    tally::{Counts, Entry, Tally, Totals},
};
use self::{
    keys::{APPLE_KEY_ID, App, Keys},
    server::Server,
    world::World,
};
use fanfare_providers::Provider;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const DEMO_APP: &str = "demo";

#[derive(Clone, Debug)]
pub struct Options {
    pub listen: SocketAddr,
    /// How long each answer to a send takes.
    pub latency: Duration,
    /// How long the answer for a `slow-` token takes.
    pub slow_latency: Duration,
    /// Whether to keep every request in [`Tally::log`].
    pub log: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            latency: Duration::ZERO,
            slow_latency: Duration::from_secs(60),
            log: false,
        }
    }
}

/// The lines that go under an app's `[apps.NAME.fcm]`, `[apps.NAME.huawei]` and `[apps.NAME.apns]`.
#[derive(Clone, Debug)]
pub struct AppConfig {
    pub fcm: String,
    pub huawei: String,
    pub apns: String,
}

/// Serves until it is dropped.
pub struct Sandbox {
    world: Arc<World>,
    server: Server,
}

impl Sandbox {
    /// Keeps its certificate authority and keys in `dir`, and takes up those that it finds there.
    pub async fn start(dir: &Path, options: Options) -> io::Result<Self> {
        let socket = server::bind(options.listen)?;
        let dir = std::path::absolute(dir)?;
        let address = socket.local_addr()?;
        let keys = tokio::task::spawn_blocking(move || Keys::open(dir, address)).await??;
        let tls = keys.tls()?;
        let known_apps = keys.known_apps()?;

        let world = Arc::new(World::new(keys, options));
        let sandbox = Self { server: Server::start(socket, tls, world.clone())?, world };
        // The key files name the port, which may have changed.
        for app in known_apps.iter().map(String::as_str).chain([DEMO_APP]) {
            sandbox.write_keys(app)?;
        }
        Ok(sandbox)
    }

    /// Such as `https://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        self.world.keys.url()
    }

    pub fn ca_file(&self) -> PathBuf {
        self.world.keys.ca_file()
    }

    /// TOML that sets `ca_file` and an app named `demo`, with FCM and Huawei.
    pub fn config(&self) -> String {
        let AppConfig { fcm, huawei, .. } = self.app_config(DEMO_APP);
        let ca_file = quoted(&self.ca_file());
        format!("ca_file = {ca_file}\n\n[apps.{DEMO_APP}.fcm]\n{fcm}\n[apps.{DEMO_APP}.huawei]\n{huawei}")
    }

    /// [`Self::config`] with APNs too.
    pub fn config_with_apns(&self) -> String {
        format!("{}\n[apps.{DEMO_APP}.apns]\n{}", self.config(), self.app_config(DEMO_APP).apns)
    }

    /// Settings for the app `name`, whose key files are written when it is first mentioned.
    pub fn app_config(&self, name: &str) -> AppConfig {
        let app = self.app(name);
        let url = self.url();
        let key_file = |provider| quoted(&self.world.keys.key_file(&app, provider));
        AppConfig {
            fcm: format!("service_account = {}\nendpoint = \"{url}\"\n", key_file(Provider::Fcm)),
            huawei: format!(
                "client_id = \"{}\"\nclient_secret_file = {}\nendpoint = \"{url}\"\ntoken_endpoint = \"{url}{}\"\n",
                app.client_id,
                key_file(Provider::Huawei),
                oauth::HUAWEI_PATH,
            ),
            apns: format!(
                "key_file = {}\nkey_id = \"{APPLE_KEY_ID}\"\nteam_id = \"{}\"\ntopic = \"{}\"\nendpoint = \"{}\"\n",
                key_file(Provider::Apns),
                app.team_id,
                app.topic,
                self.world.keys.apns_url(),
            ),
        }
    }

    /// Writes the app's right key files, over any wrong ones.
    pub fn write_keys(&self, app: &str) -> io::Result<()> {
        self.world.keys.write_right(&self.world.register(app))
    }

    /// Replaces a key file with one that is well formed, but that the provider refuses.
    pub fn write_wrong_key(&self, app: &str, provider: Provider) -> io::Result<()> {
        self.world.keys.write_wrong(&self.app(app), provider)
    }

    /// A bearer for the app's FCM project, for clients that fetch none.
    pub fn access_token(&self, app: &str) -> String {
        let app = self.app(app);
        self.world.state.lock().grant(Provider::Fcm, app)
    }

    /// Replaces all of the provider's faults, and starts its quota windows afresh.
    pub fn set_faults(&self, provider: Provider, faults: Faults) {
        self.world.set_faults(provider, faults);
    }

    /// Makes every access token issued so far invalid.
    pub fn revoke_tokens(&self) {
        let now = Instant::now();
        self.world.state.lock().bearers.values_mut().for_each(|bearer| bearer.expires_at = now);
    }

    /// Closes the port and cuts every connection, or opens the port again.
    pub async fn refuse_connections(&self, refuse: bool) -> io::Result<()> {
        self.server.refuse_connections(refuse).await
    }

    /// Stops reading and writing on the existing connections without closing them, as a firewall might.
    pub fn drop_connections_silently(&self) {
        self.server.drop_connections_silently();
    }

    /// Keeps back the answers to sends. Requests are still taken and tallied.
    pub fn hold(&self) {
        self.world.held.send_replace(true);
    }

    pub fn release(&self) {
        self.world.held.send_replace(false);
    }

    /// Forgets the tally and clears all faults.
    pub fn reset(&self) {
        self.world.reset();
    }

    pub fn totals(&self, provider: Provider) -> Totals {
        self.world.state.lock().tally.totals(provider)
    }

    /// A copy of the whole tally. [`Self::totals`] is cheaper.
    pub fn tally(&self) -> Tally {
        self.world.state.lock().tally.clone()
    }

    /// Returns once `condition` holds, however long that takes. The condition must not use the sandbox.
    pub async fn wait_until(&self, mut condition: impl FnMut(&Tally) -> bool) {
        loop {
            let tallied = self.world.tallied.notified();
            if condition(&self.world.state.lock().tally) {
                return;
            }
            tallied.await;
        }
    }

    fn app(&self, name: &str) -> Arc<App> {
        let known = self.world.state.lock().find_app(|app| app.name == name);
        if known.is_none()
            && let Err(error) = self.write_keys(name)
        {
            tracing::error!(app = name, %error, "the sandbox cannot write the key files");
        }
        self.world.register(name)
    }
}

/// JSON's escapes are TOML's too.
fn quoted(path: &Path) -> String {
    json!(path.to_string_lossy()).to_string()
}
