//! Users, their sign-ins and attempts, and API keys.

use super::{Result, Store, Tx, query::Query, sql};
use crate::{
    Time,
    model::{Key, Role, Scope, User, UserId},
};

#[derive(sqlx::FromRow)]
struct UserWithHash {
    #[sqlx(flatten)]
    user: User,
    password_hash: String,
}

fn users() -> Query {
    sql!("SELECT * FROM users ORDER BY name")
}

impl Store {
    pub async fn users(&self) -> Result<Vec<User>> {
        users().all(self).await
    }

    pub async fn user_with_hash(&self, name: &str) -> Result<Option<(User, String)>> {
        let row = sql!("SELECT * FROM users WHERE name = $1", name).optional(self).await?;
        Ok(row.map(|UserWithHash { user, password_hash }| (user, password_hash)))
    }

    pub async fn signed_in(&self, digest: &str, now: Time) -> Result<Option<User>> {
        sql!(
            "SELECT users.* FROM sign_ins JOIN users ON users.id = user_id
             WHERE digest = $1 AND expires_at > $2",
            digest,
            now
        )
        .optional(self)
        .await
    }

    pub async fn keys(&self) -> Result<Vec<Key>> {
        sql!("SELECT * FROM api_keys ORDER BY name").all(self).await
    }

    /// The name and the digest of every key.
    pub async fn key_digests(&self) -> Result<Vec<(String, String)>> {
        sql!("SELECT name, digest FROM api_keys ORDER BY name").all(self).await
    }

    pub async fn key(&self, digest: &str) -> Result<Option<Key>> {
        sql!("SELECT * FROM api_keys WHERE digest = $1", digest).optional(self).await
    }
}

impl Tx {
    pub async fn lock_users(&mut self) -> Result<Vec<User>> {
        users().for_update().all(self).await
    }

    /// Adds nobody if the name is taken.
    pub async fn add_user(&mut self, name: &str, role: Role, hash: &str, now: Time) -> Result<Option<User>> {
        sql!(
            "INSERT INTO users (name, role, password_hash, created_at) VALUES ($1, $2, $3, $4)
             ON CONFLICT DO NOTHING RETURNING *",
            name,
            role.to_string(),
            hash,
            now
        )
        .optional(self)
        .await
    }

    pub async fn set_role(&mut self, user: UserId, role: Role) -> Result<()> {
        sql!("UPDATE users SET role = $2 WHERE id = $1", user, role.to_string()).run(self).await
    }

    pub async fn set_password_hash(&mut self, user: UserId, hash: &str) -> Result<()> {
        sql!("UPDATE users SET password_hash = $2 WHERE id = $1", user, hash).run(self).await
    }

    pub async fn remove_user(&mut self, user: UserId) -> Result<()> {
        self.remove_sign_ins(user).await?;
        sql!("DELETE FROM users WHERE id = $1", user).run(self).await
    }

    /// Adds it only if the user still has that password hash.
    pub async fn add_sign_in(&mut self, digest: &str, user: UserId, hash: &str, until: Time) -> Result<bool> {
        let unchanged = sql!("SELECT id FROM users WHERE id = $1 AND password_hash = $2", user, hash);
        if unchanged.for_update().values::<i64>(&mut *self).await?.is_empty() {
            return Ok(false);
        }
        sql!("INSERT INTO sign_ins (digest, user_id, expires_at) VALUES ($1, $2, $3)", digest, user, until)
            .run(self)
            .await?;
        Ok(true)
    }

    pub async fn remove_sign_in(&mut self, digest: &str) -> Result<()> {
        sql!("DELETE FROM sign_ins WHERE digest = $1", digest).run(self).await
    }

    pub async fn remove_sign_ins(&mut self, user: UserId) -> Result<()> {
        sql!("DELETE FROM sign_ins WHERE user_id = $1", user).run(self).await
    }

    pub async fn remove_expired_access(&mut self, now: Time) -> Result<()> {
        sql!("DELETE FROM sign_ins WHERE expires_at <= $1", now).run(self).await?;
        sql!("DELETE FROM sign_in_attempts WHERE expires_at <= $1", now).run(self).await
    }

    /// Returns the attempts so far, and when they are forgotten: `until`, if this is the first.
    pub async fn count_attempt(&mut self, digest: &str, until: Time) -> Result<(i64, Time)> {
        sql!(
            "INSERT INTO sign_in_attempts (digest, attempts, expires_at) VALUES ($1, 1, $2)
             ON CONFLICT (digest) DO UPDATE SET attempts = sign_in_attempts.attempts + 1
             RETURNING attempts, expires_at",
            digest,
            until
        )
        .one(self)
        .await
    }

    pub async fn refund_attempt(&mut self, digest: &str) -> Result<()> {
        sql!("UPDATE sign_in_attempts SET attempts = attempts - 1 WHERE digest = $1", digest).run(self).await
    }

    pub async fn forget_attempts(&mut self, digest: &str) -> Result<()> {
        sql!("DELETE FROM sign_in_attempts WHERE digest = $1", digest).run(self).await
    }

    /// Adds none if the name is taken.
    pub async fn add_key(
        &mut self,
        name: &str,
        scope: Scope,
        default_app: Option<&str>,
        digest: &str,
        by: &str,
        now: Time,
    ) -> Result<Option<Key>> {
        sql!(
            "INSERT INTO api_keys (name, scope, default_app, digest, created_by, created_at)
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING *",
            name,
            scope.to_string(),
            default_app.map(String::from),
            digest,
            by,
            now
        )
        .optional(self)
        .await
    }

    pub async fn remove_key(&mut self, name: &str) -> Result<Option<Key>> {
        sql!("DELETE FROM api_keys WHERE name = $1 RETURNING *", name).optional(self).await
    }
}
