//! Clears what is left of deleted rows from SQLite's file and its log.

use std::path::Path;

use crate::{Store, store};

/// Rewriting a file of this size holds up a running daemon for about two seconds.
const QUICKLY_REWRITTEN: u64 = 256 << 20;

/// Returns what is left to do, if anything.
pub async fn clear(store: &Store, file: &Path) -> Option<String> {
    let cleared = async {
        let may_rewrite = file.metadata()?.len() <= QUICKLY_REWRITTEN || !store::is_any_present(file)?;
        if may_rewrite {
            store.rewrite_file().await?;
        }
        anyhow::ensure!(store.empty_log().await?, "a backup or another long read is using its old pages");
        Ok(may_rewrite)
    };
    match cleared.await {
        Ok(true) => None,
        Ok(false) => Some(
            "The rows have been overwritten, but unused parts of SQLite's file may still have copies. Rewriting \
             a file of this size would hold up sending, so erase any number again while Fanfare is stopped."
                .into(),
        ),
        Err(error) => Some(format!("SQLite's file may still have the number: {error:#}. Erase it again later.")),
    }
}
