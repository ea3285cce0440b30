//! The errors that are the caller's to fix. They travel inside `anyhow::Error`; any other error
//! means that Fanfare could not do its job.

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// `field` is spelt as in the API, so that a form can show the message beside it.
    #[error("{message}")]
    Invalid { field: &'static str, message: String },
    #[error("there is no {0}")]
    NotFound(String),
    /// The request is sound, but not in the state that its subject is in.
    #[error("{0}")]
    Conflict(String),
}

impl Refusal {
    pub fn invalid(field: &'static str, message: impl ToString) -> Self {
        Self::Invalid { field, message: message.to_string() }
    }
}
