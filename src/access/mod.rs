//! Who may do what: users with a role, and API keys with a scope.
//!
//! A new installation has neither, and so is closed. Passwords, sign-ins and keys are stored only as
//! hashes. Every request looks its caller up afresh, so a change or a revocation applies at once.

mod key;
mod password;
mod secret;
mod sign_in;
mod user;

pub use self::{
    key::{Keyring, NewKey, add_key, keys, revoke_key},
    sign_in::{Denied, SIGN_IN_LIFETIME, SignIn, sign_in, sign_out, signed_in},
    user::{
        RemovedUser, add_user, change_password, remove_user, revoke_sign_ins, set_password, set_role, users,
    },
};
use crate::Refusal;

const LONGEST_NAME: usize = 64;

/// Names are the same in any letter case.
fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// A name for a user or a key. It has no colon, so it cannot pass for `system:root` in the audit log.
fn checked_name(name: &str) -> Result<String, Refusal> {
    let name = folded(name);
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_@".contains(c));
    if !is_plain || name.len() > LONGEST_NAME {
        let rule =
            format!("a name is a letter or digit, then more of those or . - _ @, up to {LONGEST_NAME}");
        return Err(Refusal::invalid("name", rule));
    }
    if name == "fanfare" {
        return Err(Refusal::invalid("name", "that is the daemon's name in the audit log; choose another"));
    }
    Ok(name)
}
