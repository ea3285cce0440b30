//! The people who sign in. Once there is an admin, there always is one.

use serde::Serialize;

use super::{Denied, checked_name, folded, password, sign_in};
use crate::{
    Fanfare, Refusal,
    model::{Key, Role, User},
    store::Tx,
};

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RemovedUser {
    #[serde(flatten)]
    pub user: User,
    /// The names of the keys that they made, which work until they are revoked.
    pub keys: Vec<String>,
}

/// Every user, by name.
pub async fn users(fanfare: &Fanfare) -> anyhow::Result<Vec<User>> {
    Ok(fanfare.store.users().await?)
}

/// Without a `role`, the first user is an admin and later ones are viewers.
pub async fn add_user(
    fanfare: &Fanfare,
    name: &str,
    role: Option<Role>,
    password: &str,
) -> anyhow::Result<User> {
    let name = checked_name(name)?;
    let hash = password::hash(password).await?;
    let mut tx = fanfare.store.begin().await?;
    let usual = if tx.lock_users().await?.is_empty() { Role::Admin } else { Role::Viewer };
    let added = tx.add_user(&name, role.unwrap_or(usual), &hash, fanfare.store.now()).await?;
    let user = added.ok_or(Refusal::Conflict(format!("there is a user {name} already")))?;
    fanfare.audit(&mut tx, "user.add", &user.subject(), (), user.role).await?;
    tx.commit().await?;
    Ok(user)
}

pub async fn set_role(fanfare: &Fanfare, name: &str, role: Role) -> anyhow::Result<User> {
    let mut change = Change::begin(fanfare, name).await?;
    if role != Role::Admin {
        change.keep_an_admin()?;
    }
    change.tx.set_role(change.user.id, role).await?;
    let old = std::mem::replace(&mut change.user.role, role);
    change.commit("user.role", old, role).await
}

/// Also ends the user's sign-ins, and forgives their failed attempts.
pub async fn set_password(fanfare: &Fanfare, name: &str, password: &str) -> anyhow::Result<User> {
    let hash = password::hash(password).await?;
    let mut change = Change::begin(fanfare, name).await?;
    change.tx.set_password_hash(change.user.id, &hash).await?;
    change.tx.remove_sign_ins(change.user.id).await?;
    change.tx.forget_attempts(&sign_in::name_digest(name)).await?;
    change.commit("user.password", (), ()).await
}

/// A user's own [`set_password`]. An unattended browser is not enough for it.
pub async fn change_password(
    fanfare: &Fanfare,
    name: &str,
    current: &str,
    password: &str,
) -> anyhow::Result<User> {
    sign_in::prove(fanfare, name, current).await.map_err(|error| match error.downcast_ref() {
        Some(Denied::Wrong) => Refusal::invalid("current", "that is not your current password").into(),
        _ => error,
    })?;
    set_password(fanfare, name, password).await
}

/// Signs a user out everywhere.
pub async fn revoke_sign_ins(fanfare: &Fanfare, name: &str) -> anyhow::Result<User> {
    let mut change = Change::begin(fanfare, name).await?;
    change.tx.remove_sign_ins(change.user.id).await?;
    change.commit("user.revoke_sign_ins", (), ()).await
}

pub async fn remove_user(fanfare: &Fanfare, name: &str) -> anyhow::Result<RemovedUser> {
    let keys = fanfare.store.keys().await?;
    let mut change = Change::begin(fanfare, name).await?;
    change.keep_an_admin()?;
    change.tx.remove_user(change.user.id).await?;
    let role = change.user.role;
    let user = change.commit("user.remove", role, ()).await?;
    Ok(RemovedUser { keys: user.keys_among(&keys), user })
}

impl RemovedUser {
    pub fn describe(&self) -> String {
        let removed = format!("Removed {} ({}).", self.user.name, self.user.role);
        match self.keys.join(", ").as_str() {
            "" => removed,
            keys => {
                format!("{removed} The API keys that they made keep working until they are revoked: {keys}.")
            }
        }
    }
}

impl User {
    /// The names of those that this user made.
    pub fn keys_among(&self, keys: &[Key]) -> Vec<String> {
        keys.iter().filter(|key| key.created_by == self.name).map(|key| key.name.clone()).collect()
    }

    pub(super) fn subject(&self) -> String {
        format!("user {}", self.name)
    }
}

/// A change to one user, with all of them locked, so that two admins cannot remove each other at once.
struct Change<'a> {
    fanfare: &'a Fanfare,
    tx: Tx,
    user: User,
    admins: usize,
}

impl<'a> Change<'a> {
    async fn begin(fanfare: &'a Fanfare, name: &str) -> anyhow::Result<Self> {
        let mut tx = fanfare.store.begin().await?;
        let name = folded(name);
        let users = tx.lock_users().await?;
        let admins = users.iter().filter(|user| user.role == Role::Admin).count();
        let user = users.into_iter().find(|user| user.name == name);
        Ok(Self { fanfare, tx, user: user.ok_or(Refusal::NotFound(format!("user {name}")))?, admins })
    }

    fn keep_an_admin(&self) -> Result<(), Refusal> {
        if self.user.role == Role::Admin && self.admins == 1 {
            let name = &self.user.name;
            return Err(Refusal::Conflict(format!("{name} is the last admin; make another one first")));
        }
        Ok(())
    }

    async fn commit(
        mut self,
        action: &str,
        old: impl Serialize,
        new: impl Serialize,
    ) -> anyhow::Result<User> {
        self.fanfare.audit(&mut self.tx, action, &self.user.subject(), old, new).await?;
        self.tx.commit().await?;
        Ok(self.user)
    }
}
