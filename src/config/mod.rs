//! The settings: a TOML file, with `FANFARE_*` variables laid over it.

mod database;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use jiff::tz::TimeZone;
use serde::Deserialize;

pub use self::database::Database;
use crate::{Provider, Refusal};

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
    pub ca_file: Option<PathBuf>,
    pub apps: BTreeMap<String, App>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct App {
    fcm: Option<serde_json::Value>,
    huawei: Option<serde_json::Value>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            database: Database::Sqlite("fanfare.db".into()),
            listen: ([127, 0, 0, 1], 8080).into(),
            region: None,
            time_zone: TimeZone::system(),
            ca_file: None,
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
        Self::read(file).with_context(|| format!("cannot use the settings in {}", file.display()))
    }

    fn read(file: &Path) -> anyhow::Result<Self> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, _)| !["FANFARE_CONFIG", "FANFARE_LOG"].contains(&name.as_str()));
        let overrides = config::Environment::with_prefix("FANFARE")
            .prefix_separator("_")
            .separator("__")
            .source(Some(variables.collect()));
        let mut config: Self = config::Config::builder()
            .add_source(config::File::from_str(&std::fs::read_to_string(file)?, config::FileFormat::Toml))
            .add_source(overrides)
            .build()?
            .try_deserialize()?;
        config.resolve_paths(std::path::absolute(file)?.parent().unwrap_or(file));
        config.check()?;
        Ok(config)
    }

    fn resolve_paths(&mut self, folder: &Path) {
        if let Database::Sqlite(file) = &mut self.database {
            *file = folder.join(&file);
        }
        self.ca_file = self.ca_file.take().map(|file| folder.join(file));
    }

    fn check(&self) -> anyhow::Result<()> {
        for (name, app) in &self.apps {
            ensure!(!app.providers().is_empty(), "[apps.{name}] has no provider; add [apps.{name}.fcm]");
        }
        Ok(())
    }

    /// The app of that name, or the only one when none is named.
    pub fn app(&self, name: Option<&str>) -> Result<(&str, &App), Refusal> {
        let found = match name {
            Some(name) => self.apps.get_key_value(name),
            None if self.apps.len() == 1 => self.apps.first_key_value(),
            None => None,
        };
        found.map(|(name, app)| (name.as_str(), app)).ok_or_else(|| {
            let known = self.apps.keys().cloned().collect::<Vec<_>>().join(", ");
            let message = match name {
                _ if known.is_empty() => "no app is configured; add [apps.NAME.fcm] to the settings".into(),
                Some(name) => format!("there is no app {name:?}; the configured apps are {known}"),
                None => format!("there are several apps; choose one of {known} with --app"),
            };
            Refusal::invalid("app", message)
        })
    }
}

impl App {
    /// The providers that this app has credentials for.
    pub fn providers(&self) -> Vec<Provider> {
        [self.fcm.as_ref().map(|_| Provider::Fcm), self.huawei.as_ref().map(|_| Provider::Huawei)]
            .into_iter()
            .flatten()
            .collect()
    }
}
