//! `fanfare demo`: a whole campaign against the sandbox, in a temporary folder.

use std::{collections::HashMap, path::Path, time::Duration};

use anyhow::ensure;
use fanfare_providers::sandbox::{Options, Sandbox};
use indicatif::HumanCount;
use tokio_util::sync::CancellationToken;

use super::{
    Global, campaign, summary,
    terminal::{run_job, stop_signal},
};
use crate::{
    Config, Fanfare,
    campaign::{CampaignId, Content, NewCampaign, State, Timing},
    daemon, device,
    import::{self, Source},
    jobs::Until,
    population::Population,
};

const APP: &str = "demo";

/// Of a hundred numbers, ninety can be reached.
const MIX: &[(usize, &str)] = &[
    (70, "fcm"),
    (17, "huawei"),
    (2, "fcm+huawei"),
    (1, "fcm:once"),
    (3, "fcm:dead"),
    (1, "huawei:dead"),
    (1, "fcm:always"),
    (5, ""),
];

#[derive(clap::Args)]
pub struct Demo {
    /// How many numbers to make up
    #[arg(long, default_value_t = 800_000, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=20_000_000))]
    recipients: u32,
}

impl Demo {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let folder = tempfile::Builder::new().prefix("fanfare-demo").tempdir()?;
        let options = Options { latency: Duration::from_millis(50), ..Options::default() };
        let sandbox = Sandbox::start(folder.path(), options).await?;
        let fanfare = Fanfare::open(settings(&sandbox, folder.path())?, "demo").await?;
        let id =
            prepare(&fanfare, folder.path(), Population { size: self.recipients as usize, mix: MIX }).await?;

        eprintln!("Sending to the sandbox, an imitation of FCM and Huawei on this machine");
        let stop = CancellationToken::new();
        let watch = async {
            let _stop = stop.clone().drop_guard();
            tokio::select! {
                report = campaign::watch(&fanfare, id) => report,
                _ = stop_signal() => anyhow::bail!("interrupted"),
            }
        };
        let (report, ()) = tokio::try_join!(watch, daemon::work(&fanfare, &[], Until::Stopped, &stop))?;
        global.print(&report, |report| summary::campaign(report, &fanfare.config.time_zone))?;
        ensure!(report.campaign.status.state == State::Done, "the campaign did not finish");
        Ok(())
    }
}

/// No `FANFARE_*` variable applies, so the demo cannot touch a real database or provider.
fn settings(sandbox: &Sandbox, folder: &Path) -> anyhow::Result<Config> {
    let waits = [("DISPATCH__RETRY_DELAY", "1s"), ("APPS__DEMO__FCM__RAMP_UP", "0s")];
    let rates = [("APPS__DEMO__FCM__RATE", "50000"), ("APPS__DEMO__HUAWEI__RATE", "20000")];
    let overrides =
        waits.into_iter().chain(rates).map(|(key, value)| (format!("FANFARE_{key}"), value.into()));
    Config::parse(&format!("region = 'PK'\n{}", sandbox.config()), folder, HashMap::from_iter(overrides))
}

async fn prepare(fanfare: &Fanfare, folder: &Path, population: Population) -> anyhow::Result<CampaignId> {
    eprintln!("Importing {} made-up numbers and their devices", HumanCount(population.size as u64));
    let (devices, numbers) = (folder.join("devices.csv"), folder.join("numbers.csv"));
    population.write_devices(&devices)?;
    population.write_list(&numbers)?;
    run_job(fanfare, "device.import", async |progress| {
        device::import(fanfare, APP, Source::path(&devices)?, &Default::default(), progress).await
    })
    .await?;
    let list = run_job(fanfare, "list.import", async |progress| {
        import::list(fanfare, APP, Source::path(&numbers)?, &Default::default(), progress).await
    })
    .await?;

    let content = Content {
        title: "Weekend bundle".into(),
        body: "5 GB until Sunday night".into(),
        ..Content::default()
    };
    let new =
        NewCampaign { content, timing: Timing { now: true, ..Timing::default() }, ..NewCampaign::default() };
    Ok(new.create(fanfare, list.id, None).await?.campaign.id)
}
