//! Why a campaign is paused, waiting or ended early.
//!
//! Reasons are stored as JSON, so a change to a variant's name or fields needs a migration.

use std::fmt;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{CampaignId, Explain, NO_ZONE, Provider, Remedy, State, Wording};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    PausedBy(String),
    CancelledBy(String),
    /// It is paused along with everything else, and is resumed with it.
    AllPaused,
    Erasure,
    /// The database went back to a time at which it `was` in that state.
    Restored {
        was: State,
        waiting: i64,
    },
    AwaitsApproval,
    NoZone,
    /// `until` is as the configured zone's clock shows it.
    QuietHours {
        until: String,
        then: AfterQuiet,
    },
    Providers(Vec<(Provider, Trouble)>),
    AwaitsRetries,
    ReachedExpiry,
    Stalled {
        for_as_long_as: SignedDuration,
        cause: Option<Box<Reason>>,
    },
    RetryEndedEarly(Box<Reason>),
    OnlyFailuresRetried(State),
    /// A fault that only a person can read, such as one in the settings.
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AfterQuiet {
    Starts,
    GoesOn,
    HasExpired,
}

/// What keeps a campaign from sending through one provider at its full rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    Held(Hold),
    /// It is down or throttling, for this cause.
    Unavailable(String),
    Slowed,
}

/// A campaign sends nothing more through a provider until somebody resumes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub cause: String,
    /// The campaign, if the cause is refusals that an operator may accept as the devices' own.
    pub refusals_of: Option<CampaignId>,
}

impl Reason {
    pub fn trouble_at(&self, provider: Provider) -> Option<&Trouble> {
        let Self::Providers(troubles) = self else { return None };
        troubles.iter().find(|(troubled, _)| *troubled == provider).map(|(_, trouble)| trouble)
    }
}

impl Explain for Reason {
    fn explain(&self, wording: Wording) -> String {
        match self {
            Self::PausedBy(actor) => format!("paused by {actor}"),
            Self::CancelledBy(actor) => format!("cancelled by {actor}"),
            Self::AllPaused => Remedy::after("everything is paused", Some(&Remedy::ResumeAll), wording),
            Self::Erasure => "a number is being erased; resume it if this lasts".into(),
            Self::Restored { was, waiting } => format!(
                "restored from a backup or a replica in which it was {was}, with {waiting} waiting. Whether any \
                 of those were sent it afterwards is not known, and they would get it twice; find out before it \
                 is sent, or cancel it"
            ),
            Self::AwaitsApproval => "waiting for a second person's approval".into(),
            Self::NoZone => NO_ZONE.into(),
            Self::QuietHours { until, then } => match then {
                AfterQuiet::Starts => format!("quiet hours: it will start at {until}"),
                AfterQuiet::GoesOn => format!("quiet hours: it will go on at {until}"),
                AfterQuiet::HasExpired => format!("quiet hours: it expires before they end at {until}"),
            },
            Self::Providers(troubles) => {
                let each = troubles.iter().map(|(provider, trouble)| trouble.explain_at(*provider, wording));
                Vec::from_iter(each).join("; ")
            }
            Self::AwaitsRetries => "waiting to retry the failures".into(),
            Self::ReachedExpiry => "it reached the time at which it was set to expire".into(),
            Self::Stalled { for_as_long_as, cause } => {
                let cause = cause.as_ref().map(|cause| cause.explain(wording));
                let cause = cause.as_deref().unwrap_or("no worker was running, or it could not send");
                format!("it could not be sent for {for_as_long_as:#}: {cause}")
            }
            Self::RetryEndedEarly(cause) => format!("a retry ended early: {}", cause.explain(wording)),
            Self::OnlyFailuresRetried(was) => format!("it was {was}, and only its failures were retried"),
            Self::Other(text) => text.clone(),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explain(Remedy::plainly))
    }
}

impl Trouble {
    pub fn explain_at(&self, provider: Provider, wording: Wording) -> String {
        match self {
            Self::Held(hold) => format!("{provider} is held: {}", hold.explain(wording)),
            Self::Unavailable(cause) => format!("waiting for {provider}: {cause}"),
            Self::Slowed => format!(
                "{provider} is slowed: it said that the app was over its quota, so the rate is rising again in steps"
            ),
        }
    }
}

impl Hold {
    /// The cause of a hold that the keys or the settings may be to blame for, with how a mend takes effect.
    pub fn of_set_up(cause: &str) -> String {
        format!(
            "{}. Resuming reads the key files again; other settings need `systemctl reload fanfare` first",
            cause.trim_end_matches('.')
        )
    }
}

impl Explain for Hold {
    fn explain(&self, wording: Wording) -> String {
        let Some(campaign) = self.refusals_of else { return self.cause.clone() };
        format!(
            "{}. If the set-up and the text are right, {}, which fails every device that it refuses and \
             retires those whose token is called bad",
            self.cause,
            wording(&Remedy::AcceptRefusals(campaign))
        )
    }
}
