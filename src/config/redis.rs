//! The `[redis]` table.

use std::fmt;

use serde::Deserialize;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redis {
    pub url: String,
    #[serde(default = "default_list")]
    pub list: String,
}

fn default_list() -> String {
    "fanfare:messages".into()
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("list", &self.list).finish_non_exhaustive()
    }
}
