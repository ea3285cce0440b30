//! `fanfare user …`

use std::io;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};

use super::Global;
use crate::{
    Fanfare, access,
    model::{Role, User},
};

#[derive(Subcommand)]
pub enum Command {
    /// Add a user
    Add {
        name: String,
        /// [default: admin for the first user, then viewer]
        #[arg(long, value_parser = super::one_of::<Role>())]
        role: Option<Role>,
        #[command(flatten)]
        password: Password,
    },
    /// List the users
    List,
    /// Change a user's role
    Role {
        name: String,
        #[arg(value_parser = super::one_of::<Role>())]
        role: Role,
    },
    /// Set a user's password, which also signs them out
    Password {
        name: String,
        #[command(flatten)]
        password: Password,
    },
    /// Remove a user
    Remove { name: String },
    /// End all of a user's sign-ins
    SignOut { name: String },
}

/// A password is never an argument, which other users of the machine could read.
#[derive(Args)]
#[group(skip)]
pub struct Password {
    /// Read the password from the first line of standard input instead of asking
    #[arg(long)]
    password_stdin: bool,
}

impl Command {
    pub async fn run(self, global: &Global, fanfare: &Fanfare) -> anyhow::Result<()> {
        let (user, done) = match self {
            Self::List => return global.print(&access::users(fanfare).await?, |users| table(users)),
            Self::Add { name, role, password } => {
                (access::add_user(fanfare, &name, role, &password.read()?).await?, "Added")
            }
            Self::Role { name, role } => {
                (access::set_role(fanfare, &name, role).await?, "Changed the role of")
            }
            Self::Password { name, password } => {
                (access::set_password(fanfare, &name, &password.read()?).await?, "Changed the password of")
            }
            Self::Remove { name } => {
                return global
                    .print(&access::remove_user(fanfare, &name).await?, access::RemovedUser::describe);
            }
            Self::SignOut { name } => (access::revoke_sign_ins(fanfare, &name).await?, "Signed out"),
        };
        global.print(&user, |user| format!("{done} {} ({}).", user.name, user.role))
    }
}

impl Password {
    fn read(&self) -> anyhow::Result<String> {
        if self.password_stdin {
            return io::stdin()
                .lines()
                .next()
                .context("standard input holds no password")?
                .map_err(Into::into);
        }
        let ask = |prompt| {
            rpassword::prompt_password(prompt)
                .context("cannot ask for the password; without a terminal, use --password-stdin")
        };
        let password = ask("Password: ")?;
        ensure!(password == ask("Once more: ")?, "the two passwords differ");
        Ok(password)
    }
}

fn table(users: &[User]) -> String {
    if users.is_empty() {
        return "No users. Add the first admin with `fanfare user add NAME`.".into();
    }
    users.iter().map(|user| format!("{:<10}{}\n", user.role, user.name)).collect()
}
