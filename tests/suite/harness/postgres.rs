//! A PostgreSQL server of the tests' own, on loopback.

use std::{
    net::TcpListener,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

/// The server that tests share, each in a database of its own.
pub static SHARED: LazyLock<Postgres> = LazyLock::new(|| Postgres::start("-c fsync=off"));

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: PathBuf,
    port: u16,
    /// Stops the server and removes its files when its input closes, even if this process is killed.
    keeper: Option<Child>,
}

impl Postgres {
    pub fn start(options: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("fanfare-postgres").tempdir().unwrap().keep();
        if rustix::process::geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut server = Self { folder, port: free_port(), keeper: None };
        let mut keeper = server.shell(r#"cat; pg_ctl -D data -m immediate stop; rm -rf "$PWD""#);
        keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        server.keeper = Some(keeper.spawn().unwrap());
        server.run(&format!(
            "initdb -D data -U fanfare -A trust -E UTF8 --no-locale --no-sync && \
             pg_ctl -D data -l log -w start -o '-h 127.0.0.1 -p {} -k . -N 300 {options}'",
            server.port
        ));
        server
    }

    /// The address of a database that does not exist yet.
    pub fn new_database(&self) -> String {
        format!("postgres://fanfare@127.0.0.1:{}/test_{}", self.port, rand::random::<u64>())
    }

    /// Stops the server as a crash would, and starts it again.
    pub fn restart(&self) {
        self.run("pg_ctl -D data -l log -m immediate -w restart");
    }

    fn run(&self, script: &str) {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        // Debian keeps the server's programs off the path.
        let script = format!("for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done; {script}");
        command.args(["-c", &script]).current_dir(&self.folder);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.keeper.take().map(|mut keeper| keeper.wait());
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
