//! Keys and users that have been removed or changed since the copy. New ones are only named, so that a restore
//! lets in nobody whom the copy did not know.
//!
//! Each change is audited as the original was, since the next restore goes by that.

use super::{Carry, Damaged};
use crate::{access, model::Role};

impl Carry<'_> {
    pub(super) async fn keys(&mut self) -> anyhow::Result<()> {
        let latest = self.old.key_digests().await.map_err(Damaged)?;
        let copied = self.copy.store.key_digests().await?;
        for (name, _) in copied.iter().filter(|key| !latest.contains(key)) {
            if self.has_happened("key.revoke", &format!("key {name}")) {
                self.carried.revoked_keys.push(access::revoke_key(self.copy, name).await?.name);
            }
        }
        for (name, _) in latest.iter().filter(|key| !copied.contains(key)) {
            self.carried.left.push(format!("The key {name} is newer than the backup. Add it again."));
        }
        Ok(())
    }

    pub(super) async fn users(&mut self) -> anyhow::Result<()> {
        let copy = self.copy;
        let copied = self.copy.store.users().await?;
        for user in &copied {
            let name = &user.name;
            let subject = format!("user {}", user.name);
            let latest = self.old.user_with_hash(name).await.map_err(Damaged)?;
            let hash = copy.store.user_with_hash(name).await?.map(|(_, hash)| hash);
            let [was_removed, has_new_role, has_new_password] = ["user.remove", "user.role", "user.password"]
                .map(|action| self.has_happened(action, &subject));

            let mut tx = copy.store.begin().await?;
            match latest {
                // Somebody who was removed and added again has a new role and password.
                Some((latest, latest_hash)) => {
                    let has_new_role = (has_new_role || was_removed) && latest.role != user.role;
                    if has_new_role {
                        tx.set_role(user.id, latest.role).await?;
                        copy.audit(&mut tx, "user.role", &subject, user.role, latest.role).await?;
                    }
                    let has_new_password =
                        (has_new_password || was_removed) && Some(&latest_hash) != hash.as_ref();
                    if has_new_password {
                        tx.set_password_hash(user.id, &latest_hash).await?;
                        copy.audit(&mut tx, "user.password", &subject, (), ()).await?;
                    }
                    self.carried
                        .changed_users
                        .extend((has_new_role || has_new_password).then(|| name.clone()));
                }
                None if was_removed => {
                    tx.remove_user(user.id).await?;
                    copy.audit(&mut tx, "user.remove", &subject, user.role, ()).await?;
                    self.carried.removed_users.push(name.clone());
                }
                None => {}
            }
            tx.commit().await?;
        }

        for new in self.old.users().await.map_err(Damaged)? {
            if copied.iter().all(|user| user.name != new.name) {
                self.carried
                    .left
                    .push(format!("The user {} is newer than the backup. Add them again.", new.name));
            }
        }
        if !copied.is_empty() && copy.store.users().await?.iter().all(|user| user.role != Role::Admin) {
            self.carried.left.push("No admin is left. Run `fanfare user add NAME --role admin`.".into());
        }
        Ok(())
    }
}
