//! `fanfare sandbox`: the imitation providers, for trying things by hand.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use fanfare_providers::{Provider, duration};
use fanfare_sandbox::{Faults, Options, Sandbox};
use serde_json::json;
use strum::VariantArray;

use super::{Global, service::write_new, terminal::stop_signal};

#[derive(clap::Args)]
pub struct Args {
    /// Where to keep its keys, and a fanfare.toml that sends to it
    #[arg(long, default_value = "sandbox", value_name = "FOLDER")]
    dir: PathBuf,
    #[arg(long, default_value = "127.0.0.1:8443", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// How long each answer takes
    #[arg(long, default_value = "50ms", value_parser = duration::parse)]
    latency: Duration,
    /// How the providers misbehave, such as {"quota_per_second": 3000}
    #[arg(long, default_value = "{}", value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Faults>(text))]
    faults: Faults,
}

impl Args {
    /// Serves until Ctrl-C, then prints its tally.
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        // Anybody who can reach it can set its faults.
        ensure!(
            self.listen.ip().is_loopback(),
            "--listen must be a loopback address, such as 127.0.0.1:8443"
        );
        let options = Options { listen: self.listen, latency: self.latency, ..Options::default() };
        let sandbox = Sandbox::start(&self.dir, options)
            .await
            .with_context(|| format!("cannot serve on {}", self.listen))?;
        Provider::VARIANTS.iter().for_each(|&provider| sandbox.set_faults(provider, self.faults.clone()));

        let settings = self.dir.join("fanfare.toml");
        if !settings.exists() {
            write_new(&settings, &sandbox.config_with_apns())?;
        }
        eprintln!("Serving on {}. To send to it, use --config {}", sandbox.url(), settings.display());
        stop_signal().await?;

        let totals = Provider::VARIANTS
            .iter()
            .map(|&provider| (provider.to_string(), json!(sandbox.totals(provider))));
        global.print(&serde_json::Map::from_iter(totals), |totals| {
            let line = |(provider, totals): (&String, &serde_json::Value)| {
                let [requests, accepted, twice] =
                    ["requests", "accepted", "accepted_twice"].map(|name| &totals[name]);
                format!("{provider}: {requests} requests, {accepted} accepted, {twice} accepted twice\n")
            };
            totals.iter().map(line).collect()
        })
    }
}
