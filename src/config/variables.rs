//! The `FANFARE_*` variables: which of them are settings, and which of them an error is about.

use std::collections::HashMap;

use config::ConfigError;

/// These are read before the settings are.
const NOT_SETTINGS: [&str; 4] = ["config", "environment", "log", "log_format"];

/// The variables that override a key of the file.
pub(super) struct Overrides(HashMap<String, String>);

/// A fault that no edit of the file would mend.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the environment variable {names}: {fault}")]
pub(super) struct BadVariable {
    names: String,
    fault: ConfigError,
}

impl Overrides {
    pub fn among(variables: &HashMap<String, String>) -> Self {
        let overrides = variables.iter().filter(|(name, value)| {
            key(name)
                .is_some_and(|key| !NOT_SETTINGS.contains(&key.as_str()) && !is_service_link(&key, value))
        });
        Self(overrides.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub fn source(&self) -> config::Environment {
        let source = config::Environment::with_prefix("FANFARE").prefix_separator("_").separator("__");
        source.source(Some(self.0.clone()))
    }

    /// Lists the variables whose key is `wanted`, if there are any.
    pub fn names(&self, wanted: impl Fn(&str) -> bool) -> Option<String> {
        let names = self.0.keys().filter(|name| key(name).is_some_and(|key| wanted(&key)));
        let mut names: Vec<_> = names.map(String::as_str).collect();
        names.sort_unstable();
        (!names.is_empty()).then(|| names.join(", "))
    }

    /// Blames the variable that set the faulty key, or those that made up a faulty table which `file` lacks.
    pub fn blame(&self, fault: ConfigError, file: &config::Config) -> anyhow::Error {
        let names = faulty_key(&fault).and_then(|faulty| {
            let is_made_up = file.get::<config::Value>(&faulty).is_err();
            self.names(|key| key == faulty || is_made_up && key.starts_with(&format!("{faulty}.")))
        });
        match names {
            Some(names) => BadVariable { names, fault }.into(),
            None => fault.into(),
        }
    }
}

/// The key that a variable stands for, such as `dispatch.chunk_size`.
fn key(name: &str) -> Option<String> {
    Some(name.to_lowercase().strip_prefix("fanfare_")?.replace("__", "."))
}

/// Kubernetes tells a pod of every service in its namespace, in variables that begin with the service's
/// name. `FANFARE_PORT=8080` is not one of them, but somebody's guess at `listen`.
fn is_service_link(key: &str, value: &str) -> bool {
    let is_protocol = |word| ["tcp", "udp", "sctp"].contains(&word);
    let words: Vec<_> = key.split('_').collect();
    !key.contains('.')
        && match words[..] {
            [.., "service", "host"] => true,
            _ if words.windows(2).any(|pair| pair == ["service", "port"]) => true,
            [.., "port", number, protocol] | [.., "port", number, protocol, "proto" | "port" | "addr"]
                if number.parse::<u16>().is_ok() && is_protocol(protocol) =>
            {
                true
            }
            [.., "port"] => value.split_once("://").is_some_and(|(scheme, _)| is_protocol(scheme)),
            _ => false,
        }
}

fn faulty_key(fault: &ConfigError) -> Option<String> {
    match fault {
        ConfigError::Type { key, .. } => key.clone(),
        ConfigError::NotFound(key) => Some(key.rsplit_once('.')?.0.into()),
        ConfigError::At { error, key: Some(key), .. } => {
            Some(faulty_key(error).map_or_else(|| key.clone(), |field| format!("{key}.{field}")))
        }
        // serde reports an unknown key only as text.
        ConfigError::Message(text) => Some(text.strip_prefix("unknown field `")?.split_once('`')?.0.into()),
        _ => None,
    }
}
