//! What to do about a fault, as data. An operator has a flag, a button or a field to do it with, depending
//! on where they are, so each interface words a remedy itself.

use fanfare_reader::Unreadable;

use super::CampaignId;

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    /// `advice` says what to do with the option `field`, which is spelt as in the API.
    Set {
        field: &'static str,
        advice: String,
    },
    ResumeAll,
    /// Resume the campaign, and take a provider's refusals to be the devices' own.
    AcceptRefusals(CampaignId),
}

/// How one interface words a remedy.
pub type Wording = fn(&Remedy) -> String;

/// A fault that may have a remedy.
pub trait Explain {
    fn explain(&self, wording: Wording) -> String;
}

impl Remedy {
    /// For whoever may be using any interface, such as the reader of a log.
    pub fn plainly(&self) -> String {
        match self {
            Self::Set { advice, .. } => advice.clone(),
            Self::ResumeAll => "resuming everything lifts that".into(),
            Self::AcceptRefusals(_) => "resume the campaign and accept the refusals".into(),
        }
    }

    /// The `fault`, followed by its remedy if it has one.
    pub(super) fn after(fault: &str, remedy: Option<&Self>, wording: Wording) -> String {
        remedy.map_or_else(|| fault.into(), |remedy| format!("{fault}; {}", wording(remedy)))
    }
}

impl Explain for Unreadable {
    fn explain(&self, wording: Wording) -> String {
        let remedy = self.remedy().map(|(field, advice)| Remedy::Set { field, advice });
        Remedy::after(&self.fault(), remedy.as_ref(), wording)
    }
}

impl<T: Explain> Explain for &T {
    fn explain(&self, wording: Wording) -> String {
        T::explain(self, wording)
    }
}
