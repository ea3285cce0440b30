//! Uploaded files, in parts.

use super::{Result, Store, Tx, sql};
use crate::{
    Time,
    model::{Upload, UploadId},
};

impl Store {
    /// Only an upload that has arrived whole.
    pub async fn upload(&self, id: UploadId) -> Result<Option<Upload>> {
        sql!("SELECT id, name, size, created_at FROM uploads WHERE id = $1 AND size IS NOT NULL", id)
            .optional(self)
            .await
    }

    pub async fn upload_part(&self, id: UploadId, start: i64) -> Result<Vec<u8>> {
        sql!("SELECT bytes FROM upload_parts WHERE upload_id = $1 AND start = $2", id, start)
            .value(self)
            .await
    }

    /// Those that are arriving or being removed too.
    pub async fn upload_ids(&self) -> Result<Vec<UploadId>> {
        sql!("SELECT id FROM uploads ORDER BY id").values(self).await
    }

    pub async fn uploads_before(&self, time: Time) -> Result<Vec<UploadId>> {
        sql!("SELECT id FROM uploads WHERE created_at < $1", time).values(self).await
    }
}

impl Tx {
    pub async fn add_upload(&mut self, name: &str, now: Time) -> Result<UploadId> {
        sql!("INSERT INTO uploads (name, created_at) VALUES ($1, $2) RETURNING id", name, now)
            .value(self)
            .await
    }

    /// Locks an upload, and returns whether its removal has yet to begin.
    pub async fn is_upload_wanted(&mut self, id: UploadId) -> Result<bool> {
        let wanted = sql!("SELECT id FROM uploads WHERE id = $1 AND created_at > 0", id);
        Ok(!wanted.for_update().values::<UploadId>(self).await?.is_empty())
    }

    pub async fn add_upload_part(&mut self, id: UploadId, start: i64, bytes: Vec<u8>) -> Result<()> {
        sql!("INSERT INTO upload_parts (upload_id, start, bytes) VALUES ($1, $2, $3)", id, start, bytes)
            .run(self)
            .await
    }

    pub async fn complete_upload(&mut self, id: UploadId, size: i64) -> Result<()> {
        sql!("UPDATE uploads SET size = $2 WHERE id = $1", id, size).run(self).await
    }

    /// Puts an upload beyond use. If nobody then deletes its rows, clean-up does.
    pub async fn abandon_upload(&mut self, id: UploadId) -> Result<()> {
        sql!("UPDATE uploads SET size = NULL, created_at = 0 WHERE id = $1", id).run(self).await
    }
}
