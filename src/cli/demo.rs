//! `fanfare demo`: a whole campaign against the sandbox, in a temporary folder.

use std::{collections::HashMap, net::SocketAddr, num::NonZeroU32, path::Path, time::Duration};

use anyhow::ensure;
use fanfare_reader::Source;
use fanfare_sandbox::{Options, Population, Sandbox};
use indicatif::HumanCount;
use tokio_util::sync::CancellationToken;

use super::{
    Global, campaign, summary,
    terminal::{run_import, stop_signal},
};
use crate::{
    Config, Fanfare, Live, access,
    audience::{device, list},
    campaign::{NewCampaign, Timing},
    daemon,
    jobs::Until,
    model::{Content, List, State},
    web,
};

const APP: &str = "demo";
const ADMIN: &str = "admin";
const LIST: &str = "numbers.csv";
/// In the back office, the campaign is slowed to last this long.
const SECONDS_TO_WATCH: u64 = 600;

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
    /// Keep the back office open, with the campaign under way
    #[arg(long)]
    serve: bool,
}

impl Demo {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let folder = tempfile::Builder::new().prefix("fanfare-demo").tempdir()?;
        let options = Options { latency: Duration::from_millis(50), ..Options::default() };
        let sandbox = Sandbox::start(folder.path(), options).await?;
        let fanfare = Fanfare::open(settings(&sandbox, folder.path())?, "demo").await?;
        let population = Population { size: self.recipients as usize, mix: MIX };
        let list = import(&fanfare, folder.path(), population).await?;
        if self.serve {
            return serve(&fanfare, list, &folder.path().join(LIST)).await;
        }
        let id = weekend_bundle().create(&fanfare, list.id, None).await?.campaign.id;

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
        super::campaign::print(global, &fanfare, &report)?;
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

async fn import(fanfare: &Fanfare, folder: &Path, population: Population) -> anyhow::Result<List> {
    eprintln!("Importing {} made-up numbers and their devices", HumanCount(population.size as u64));
    let devices = folder.join("devices.csv");
    let numbers = folder.join(LIST);
    population.write_devices(&devices)?;
    population.write_list(&numbers)?;
    run_import(fanfare, "device.import", Source::path(&devices)?, async |source, progress| {
        device::import(fanfare, APP, source, &Default::default(), progress).await
    })
    .await?;
    run_import(fanfare, "list.import", Source::path(&numbers)?, async |source, progress| {
        list::import(fanfare, APP, source, &Default::default(), progress).await
    })
    .await
}

fn weekend_bundle() -> NewCampaign {
    announce("Weekend bundle", "5 GB until Sunday night", Timing { now: true, ..Timing::default() })
}

fn announce(title: &str, body: &str, timing: Timing) -> NewCampaign {
    let content = Content { title: title.into(), body: body.into(), ..Content::default() };
    NewCampaign { content, timing, ..NewCampaign::default() }
}

/// Opens the back office on one campaign that is under way and one that is scheduled.
async fn serve(fanfare: &Fanfare, list: List, file: &Path) -> anyhow::Result<()> {
    let listener = match web::listen(fanfare.config.listen).await {
        Ok(listener) => listener,
        Err(_) => web::listen(SocketAddr::new(fanfare.config.listen.ip(), 0)).await?,
    };
    let password = format!("{:016x}", rand::random::<u64>());
    access::add_user(fanfare, ADMIN, None, &password).await?;

    let rate = NonZeroU32::new(list.summary.total.div_ceil(SECONDS_TO_WATCH).try_into()?);
    NewCampaign { rate, ..weekend_bundle() }.create(fanfare, list.id, None).await?;
    let tomorrow = Timing {
        at: Some((fanfare.store.now() + Duration::from_hours(24)).to_string()),
        ..Timing::default()
    };
    announce("آپ کا انعام تیار ہے", "آج رات تک ایپ کھولیں اور وصول کریں", tomorrow)
        .create(fanfare, list.id, None)
        .await?;

    println!("Open http://{} and sign in. Ctrl-C ends the demo.\n", listener.local_addr()?);
    let to_try =
        [("A list", Some(file.display().to_string())), ("A number", Some(Population::number(0).to_string()))];
    println!(
        "{}\n\n{}",
        summary::facts([("Name", Some(ADMIN.into())), ("Password", Some(password))]),
        summary::facts(to_try)
    );

    let live = Live::new(fanfare);
    let stop = CancellationToken::new();
    let until_signal = async {
        let _stop = stop.clone().drop_guard();
        Ok(stop_signal().await?)
    };
    let work = daemon::work(fanfare, &[], Until::Stopped, &stop);
    tokio::try_join!(until_signal, work, web::serve(listener, web::routes(), &live, &stop)).map(drop)
}
