//! The errors that are the caller's to fix. They travel inside `anyhow::Error`; any other error
//! means that Fanfare could not do its job.

use std::fmt;

use super::{Explain, Remedy, Time, Wording};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// `field` is spelt as in the API, so that a form can show the message beside it.
    Invalid {
        field: &'static str,
        message: String,
        remedy: Option<Remedy>,
    },
    /// `refusal` names the translation's own field: its `language`, `title` or `body`.
    InTranslation {
        language: String,
        refusal: Box<Refusal>,
    },
    NotFound(String),
    /// The request is sound, but not in the state that its subject is in.
    Conflict(String),
}

impl Refusal {
    pub fn invalid(field: &'static str, message: impl ToString) -> Self {
        Self::Invalid { field, message: message.to_string(), remedy: None }
    }

    /// The same, with `advice` on what to do with the field.
    pub fn advising(field: &'static str, message: impl ToString, advice: impl ToString) -> Self {
        let remedy = Some(Remedy::Set { field, advice: advice.to_string() });
        Self::Invalid { field, message: message.to_string(), remedy }
    }

    /// The same, of the translation for `language` if there is one.
    pub fn in_translation(self, language: Option<&str>) -> Self {
        match language {
            Some(language) => Self::InTranslation { language: language.into(), refusal: self.into() },
            None => self,
        }
    }

    pub fn pruned(subject: &str, at: Time) -> Self {
        Self::Conflict(format!("retention removed the rows of {subject} at {at}; only its totals are kept"))
    }
}

impl Explain for Refusal {
    fn explain(&self, wording: Wording) -> String {
        match self {
            Self::Invalid { message, remedy, .. } => Remedy::after(message, remedy.as_ref(), wording),
            Self::InTranslation { language, refusal } if language.is_empty() => refusal.explain(wording),
            Self::InTranslation { language, refusal } => {
                format!("in the translation for {language:.40}, {}", refusal.explain(wording))
            }
            Self::NotFound(subject) => format!("there is no {subject}"),
            Self::Conflict(message) => message.clone(),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explain(Remedy::plainly))
    }
}

/// Nothing can be sent until a person mends the keys or the settings.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misconfigured(pub String);
