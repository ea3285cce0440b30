//! Users and keys, and what each role and each scope allows.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use super::{Time, UserId};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[derive(Display, EnumString, EnumMessage, IntoStaticStr, VariantArray)]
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

/// What an API key may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[derive(Display, EnumString, EnumMessage, IntoStaticStr, VariantArray)]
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

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct User {
    pub id: UserId,
    pub name: String,
    pub role: Role,
    pub created_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Key {
    pub id: i64,
    pub name: String,
    pub scope: Scope,
    /// What a request that names no app means: the last app that was the only one in the key's time.
    pub default_app: Option<String>,
    pub created_at: Time,
    pub created_by: String,
}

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
