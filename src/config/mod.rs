//! The settings: a TOML file, with `FANFARE_*` variables laid over it.

mod database;
mod dispatch;
pub mod environment;
mod redis;
mod rules;
mod typed;
mod types;
mod upkeep;
mod variables;

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, ensure};
use fanfare_providers::{Network, Settings, apns, fcm, huawei};
use jiff::tz::TimeZone;
use serde::Deserialize;

use self::variables::{BadVariable, Overrides};
pub use self::{
    database::Database,
    dispatch::Dispatch,
    redis::Redis,
    rules::Rules,
    types::{DEFAULT_TYPE, Type, URGENT},
    upkeep::{Retention, Webhook},
};
use crate::{Provider, Refusal};

/// What `fanfare init` writes.
pub const TEMPLATE: &str = include_str!("template.toml");

/// Where the settings are looked for, in order, when no file is named.
const USUAL_FILES: [&str; 2] = ["fanfare.toml", "/etc/fanfare/fanfare.toml"];

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub database: Database,
    pub listen: SocketAddr,
    /// The country of numbers that are written without their country code.
    pub region: Option<String>,
    #[serde(with = "jiff::fmt::serde::tz::required")]
    pub time_zone: TimeZone,
    /// Whether the settings name the zone, which is otherwise this machine's.
    #[serde(skip)]
    pub is_zone_named: bool,
    pub ca_file: Option<PathBuf>,
    /// What [`Self::network`] built, since reading the system's roots is slow. A reload starts without it.
    #[serde(skip)]
    pub built_network: OnceLock<Network>,
    pub dispatch: Dispatch,
    pub webhook: Option<Webhook>,
    pub retention: Retention,
    pub rules: Rules,
    pub redis: Option<Redis>,
    pub types: BTreeMap<String, Type>,
    pub apps: BTreeMap<String, App>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct App {
    fcm: Option<fcm::Settings>,
    huawei: Option<huawei::Settings>,
    apns: Option<apns::Settings>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            database: Database::Sqlite("fanfare.db".into()),
            listen: ([127, 0, 0, 1], 8080).into(),
            region: None,
            time_zone: TimeZone::system(),
            is_zone_named: false,
            ca_file: None,
            built_network: OnceLock::new(),
            dispatch: Dispatch::default(),
            webhook: None,
            retention: Retention::default(),
            rules: Rules::default(),
            redis: None,
            types: BTreeMap::new(),
            apps: BTreeMap::new(),
        }
    }
}

impl Config {
    /// The file that was named, or else the first of the usual ones that exists.
    pub fn locate(named: Option<&Path>) -> anyhow::Result<&Path> {
        named.or_else(|| USUAL_FILES.into_iter().map(Path::new).find(|file| file.exists())).context(
            "there is no fanfare.toml here; write one with `fanfare init`, or name one with --config",
        )
    }

    pub fn load(file: &Path) -> anyhow::Result<Self> {
        let variables: HashMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect();
        let overridden = Overrides::among(&variables).names(|_| true);
        let read = || {
            let folder = std::path::absolute(file)?.with_file_name("");
            Self::parse(&std::fs::read_to_string(file)?, &folder, variables)
        };
        read().map_err(|error| {
            if error.is::<BadVariable>() {
                return error;
            }
            let overridden = overridden.map(|names| format!(" (overridden by {names})")).unwrap_or_default();
            error.context(format!("cannot use the settings in {}{overridden}", file.display()))
        })
    }

    /// Reads settings whose relative paths start at `folder`.
    pub fn parse(toml: &str, folder: &Path, variables: HashMap<String, String>) -> anyhow::Result<Self> {
        let credentials = variables.get("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        let overrides = Overrides::among(&variables);
        let file = config::Config::builder()
            .add_source(config::File::from_str(types::SHIPPED_TYPES, config::FileFormat::Toml))
            .add_source(config::File::from_str(toml, config::FileFormat::Toml));
        let layers = file.clone().add_source(overrides.source()).build()?;
        let file = file.build()?;
        let is_zone_named = layers.get_string("time_zone").is_ok();
        let url = layers.get_string("database").unwrap_or_default();
        let read = layers.try_deserialize().map_err(|fault| overrides.blame(fault, &file))?;
        let mut config = Self { is_zone_named, ..read };
        config.resolve_paths(folder, credentials.as_deref());
        if let Some(ca_file) = &config.ca_file {
            config.database.trust(ca_file, &url);
        }
        config.check()?;
        Ok(config)
    }

    /// A systemd credential stands in for the file of its name. Where files in different folders share
    /// a name, it stands in only for one that is written without a folder, lest an app get another's key.
    fn resolve_paths(&mut self, folder: &Path, credentials: Option<&Path>) {
        if let Database::Sqlite(file) = &mut self.database {
            *file = folder.join(&file);
        }
        let keys = self.apps.values_mut().flat_map(|App { fcm, huawei, apns }| {
            [
                fcm.as_mut().map(|fcm| &mut fcm.service_account),
                huawei.as_mut().map(|huawei| &mut huawei.client_secret_file),
                apns.as_mut().map(|apns| &mut apns.key_file),
            ]
        });
        let secret = self.webhook.as_mut().map(|webhook| &mut webhook.secret_file);
        let files: Vec<_> = [self.ca_file.as_mut(), secret].into_iter().chain(keys).flatten().collect();
        let paths: Vec<_> = files.iter().map(|file| folder.join(file)).collect();
        for (file, path) in files.into_iter().zip(&paths) {
            let is_shared = paths.iter().any(|other| other != path && other.file_name() == path.file_name());
            let name = file.file_name().filter(|&name| !is_shared || name == file.as_os_str());
            let credential = credentials.zip(name).map(|(credentials, name)| credentials.join(name));
            *file = credential.filter(|credential| credential.exists()).unwrap_or_else(|| path.clone());
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        for (name, app) in &self.apps {
            ensure!(!app.providers().is_empty(), "[apps.{name}] has no provider; add [apps.{name}.fcm]");
        }
        let urgent = self.kind(URGENT)?;
        ensure!(
            !(urgent.opt_outs || urgent.caps || urgent.quiet_hours),
            "no rule may hold back the type urgent; add a type of your own"
        );
        self.dispatch.check()
    }

    pub fn named_zone(&self) -> Option<&TimeZone> {
        self.is_zone_named.then_some(&self.time_zone)
    }

    pub fn network(&self) -> anyhow::Result<Network> {
        if let Some(network) = self.built_network.get() {
            return Ok(network.with_own_connections());
        }
        let network = Network::new(self.ca_file.as_deref(), self.dispatch.request_timeout)?;
        Ok(self.built_network.get_or_init(|| network).with_own_connections())
    }

    /// Fails if a key file cannot be used. It contacts nobody.
    pub fn check_keys(&self) -> anyhow::Result<()> {
        let network = self.network()?;
        for (name, app) in &self.apps {
            for settings in app.settings() {
                settings
                    .connect(&network)
                    .with_context(|| format!("[apps.{name}.{}]", settings.provider()))?;
            }
        }
        self.webhook.as_ref().map(Webhook::key).transpose().map(drop)
    }

    /// The campaign type of that name, in any letter case.
    pub fn kind(&self, name: &str) -> Result<&Type, Refusal> {
        let found = self.types.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, kind)| kind).ok_or_else(|| {
            Refusal::invalid(
                "type",
                format!("there is no type {name:?}; the types are {}", names(&self.types)),
            )
        })
    }

    pub fn only_app(&self) -> Option<&str> {
        self.apps.keys().next().filter(|_| self.apps.len() == 1).map(String::as_str)
    }

    /// The app of that name, or the only one when none is named.
    pub fn app(&self, name: Option<&str>) -> Result<(&str, &App), Refusal> {
        let found = name.or(self.only_app()).and_then(|name| self.apps.get_key_value(name));
        found.map(|(name, app)| (name.as_str(), app)).ok_or_else(|| {
            let known = names(&self.apps);
            match name {
                _ if known.is_empty() => {
                    Refusal::invalid("app", "no app is configured; add [apps.NAME.fcm] to the settings")
                }
                Some(name) => Refusal::invalid(
                    "app",
                    format!("there is no app {name:?}; the configured apps are {known}"),
                ),
                None => Refusal::advising("app", "there are several apps", format!("choose one of {known}")),
            }
        })
    }
}

impl App {
    /// The settings of each provider that this app has credentials for.
    pub fn settings(&self) -> impl Iterator<Item = Settings> + use<> {
        let Self { fcm, huawei, apns } = self.clone();
        [fcm.map(Settings::Fcm), huawei.map(Settings::Huawei), apns.map(Settings::Apns)].into_iter().flatten()
    }

    pub fn providers(&self) -> Vec<Provider> {
        self.settings().map(|settings| settings.provider()).collect()
    }
}

fn names<T>(tables: &BTreeMap<String, T>) -> String {
    tables.keys().cloned().collect::<Vec<_>>().join(", ")
}
