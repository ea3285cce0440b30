//! `fanfare key …`

use clap::Subcommand;

use super::Global;
use crate::{
    Fanfare, access,
    model::{Key, Scope},
};

#[derive(Subcommand)]
pub enum Command {
    /// Make a key, and print its secret this once
    Add {
        /// What the audit log will call it
        name: String,
        #[arg(long, value_parser = super::one_of::<Scope>())]
        scope: Scope,
    },
    /// List the keys
    List,
    /// Make a key useless, at once
    Revoke { name: String },
}

impl Command {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        match self {
            Self::Add { name, scope } => {
                let key = access::add_key(fanfare, &name, scope).await?;
                eprintln!("Keep this secret now; it cannot be shown again.");
                global.print(&key, |key| key.secret.clone())
            }
            Self::List => global.print(&access::keys(fanfare).await?, |keys| {
                let row = |Key { name, scope, created_at, created_by, default_app, .. }: &Key| {
                    let made = created_at.in_zone(&fanfare.config.time_zone);
                    let app = default_app.as_ref().filter(|_| fanfare.config.only_app().is_none());
                    let app = app.map(|app| format!(", default app {app}")).unwrap_or_default();
                    format!("{scope:<10}{name:<24} {made} by {created_by}{app}\n")
                };
                if keys.is_empty() { "No keys.".into() } else { keys.iter().map(row).collect() }
            }),
            Self::Revoke { name } => global
                .print(&access::revoke_key(fanfare, &name).await?, |key| format!("Revoked {}.", key.name)),
        }
    }
}
