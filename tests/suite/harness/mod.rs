//! What the tests stand on: a folder, a database and the real binary.

pub mod browser;
pub mod pgbouncer;
pub mod postgres;
pub mod proxy;
mod raw;
pub mod redis;
pub mod rig;
pub mod web;

use std::{
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use fanfare::{Config, Fanfare};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Db {
    Sqlite,
    Postgres,
}

/// Runs each of the named `async fn(Db)` once on each database.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() {
                super::$test($crate::harness::Db::Sqlite).await
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn postgres() {
                super::$test($crate::harness::Db::Postgres).await
            }
        }
    )*};
}
pub(crate) use on_both;

/// An installation in a temporary folder.
pub struct Site {
    folder: TempDir,
    pub database: String,
}

impl Site {
    /// A site whose one app is never asked to send.
    pub fn new(db: Db) -> Self {
        Self::on(match db {
            Db::Sqlite => "sqlite://fanfare.db".into(),
            Db::Postgres => postgres::SHARED.new_database(),
        })
    }

    pub fn on(database: String) -> Self {
        let site = Self { folder: TempDir::new().unwrap(), database };
        site.configure(
            "[apps.demo.fcm]\nservice_account = 'none'\nendpoint = 'https://127.0.0.1:1'\n\
             [apps.demo.huawei]\nclient_id = '1'\nclient_secret_file = 'none'\n\
             endpoint = 'https://127.0.0.1:1'\ntoken_endpoint = 'https://127.0.0.1:1'",
        );
        site
    }

    /// Replaces the settings, apart from the database, the region and the zone.
    pub fn configure(&self, settings: &str) {
        let fixed = format!("database = '{}'\nregion = 'PK'\ntime_zone = 'Asia/Karachi'", self.database);
        self.write("fanfare.toml", format!("{fixed}\nlisten = '127.0.0.1:0'\n{settings}"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// The address of the daemon that was the last to listen.
    pub async fn url(&self) -> String {
        eventually("the daemon's address", async || {
            let log = std::fs::read_to_string(self.path("log")).ok()?;
            Some(log.rsplit_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        })
        .await
    }

    /// The library's view of the site.
    pub async fn open(&self) -> Fanfare {
        Fanfare::open(Config::load(&self.path("fanfare.toml")).unwrap(), "test").await.unwrap()
    }

    /// The binary, with arguments written as in a shell.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fanfare"));
        command.args(shlex::split(arguments).unwrap()).current_dir(&self.folder);
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// The output of a command that must succeed.
    pub async fn run(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().await.unwrap();
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    pub async fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).await).unwrap()
    }

    /// The message of a command that must fail.
    pub async fn refuse(&self, arguments: &str) -> String {
        let Output { status, stderr, .. } = self.command(arguments).output().await.unwrap();
        assert!(!status.success(), "{arguments} succeeded");
        String::from_utf8(stderr).unwrap()
    }
}

/// Waits for something that only looking can reveal.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let looking = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    in_time(what, looking).await
}

/// A deadline that only a hang can reach.
pub async fn in_time<T>(what: &str, event: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(90), event)
        .await
        .unwrap_or_else(|_| panic!("never came: {what}"))
}
