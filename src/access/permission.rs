//! What each role and each scope allows.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use crate::store::text_column;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Permission {
    View,
    Operate,
    RegisterDevices,
    SendMessages,
    Administer,
}

/// What a user may do.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray
)]
#[derive(clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Sees campaigns, numbers and jobs
    Viewer,
    /// Also runs campaigns and imports
    Operator,
    /// Also manages users and keys, and reads the audit log
    Admin,
}
text_column!(Role);

/// What an API key may do.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray
)]
#[derive(clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// Only registers and removes devices
    Devices,
    /// Only sends single messages and reads their outcomes
    Messages,
    /// What a viewer may do
    View,
    /// What an operator may do
    Operate,
    /// What an admin may do
    Admin,
}
text_column!(Scope);

impl Role {
    pub fn may(self, permission: Permission) -> bool {
        match permission {
            Permission::View => true,
            Permission::Operate | Permission::RegisterDevices => self != Self::Viewer,
            // A single message passes opt-outs and quiet hours, which an operator's promotion does not.
            Permission::SendMessages | Permission::Administer => self == Self::Admin,
        }
    }
}

impl Scope {
    pub fn may(self, permission: Permission) -> bool {
        match self {
            Self::Devices => permission == Permission::RegisterDevices,
            Self::Messages => permission == Permission::SendMessages,
            Self::View => Role::Viewer.may(permission),
            Self::Operate => Role::Operator.may(permission),
            Self::Admin => Role::Admin.may(permission),
        }
    }
}
