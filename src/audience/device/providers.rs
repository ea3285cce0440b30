//! What the names in a device file's provider column stand for.

use strum::VariantArray;

use super::ImportOptions;
use crate::Provider;

/// What a name is mapped to when its rows are to be skipped.
pub const NO_PROVIDER: &str = "none";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Usual(Provider),
    Chosen(Option<Provider>),
    Unknown,
}

impl Meaning {
    pub fn provider(self) -> Option<Provider> {
        match self {
            Self::Usual(provider) => Some(provider),
            Self::Chosen(provider) => provider,
            Self::Unknown => None,
        }
    }
}

impl ImportOptions {
    /// `ios` is not a usual name: its tokens may be FCM's or Apple's own.
    pub(super) fn meaning_of(&self, name: &str) -> Meaning {
        let name = name.to_lowercase();
        if let Some((_, &chosen)) = self.map.iter().find(|(other, _)| other.trim().to_lowercase() == name) {
            return Meaning::Chosen(chosen);
        }
        match name.as_str() {
            "android" | "gms" | "firebase" | "gcm" | "google" => Meaning::Usual(Provider::Fcm),
            "hms" => Meaning::Usual(Provider::Huawei),
            name => name.parse().map_or(Meaning::Unknown, Meaning::Usual),
        }
    }
}

/// Reads `ios=fcm`, or `web=none`.
pub fn parse_map_entry(text: &str) -> Result<(String, Option<Provider>), String> {
    let (name, target) = text.rsplit_once('=').ok_or("write it as ios=fcm")?;
    let provider = match target.trim().parse() {
        Ok(provider) => Some(provider),
        Err(_) if target.trim().eq_ignore_ascii_case(NO_PROVIDER) => None,
        Err(_) => {
            let known: Vec<_> = Provider::VARIANTS.iter().map(Provider::to_string).collect();
            return Err(format!("the providers are {}, and {NO_PROVIDER} skips the rows", known.join(", ")));
        }
    };
    Ok((name.trim().to_lowercase(), provider))
}
