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
    options: String,
    /// Stops the server and removes its files when its input closes, even if this process is killed.
    keeper: Option<Child>,
}

impl Postgres {
    pub fn start(options: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("fanfare-postgres").tempdir().unwrap().keep();
        if rustix::process::geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut server = Self { folder, port: free_port(), options: options.into(), keeper: None };
        let mut keeper = server
            .shell(r#"cat; for it in data copy; do pg_ctl -D $it -m immediate stop; done; rm -rf "$PWD""#);
        keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        server.keeper = Some(keeper.spawn().unwrap());
        server.run("initdb -D data -U fanfare -A trust -E UTF8 --no-locale --no-sync");
        server.serve("data", server.port);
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

    /// Adds the role `app`, which is no superuser, and returns the address of one of its databases.
    pub fn database_of_app(&self, name: &str) -> String {
        self.run(
            "psql postgres -c 'DO $$ BEGIN CREATE ROLE app LOGIN CREATEDB; \
             EXCEPTION WHEN duplicate_object THEN END $$'",
        );
        format!("postgres://app@127.0.0.1:{}/{name}", self.port)
    }

    /// Starts the server again, offering TLS with the certificate and the key in `pem`.
    pub fn offer_tls(&self, pem: &str) {
        self.run(&format!(
            "umask 077; echo '{pem}' | tee data/server.crt >data/server.key; echo 'ssl = on' >>data/postgresql.conf"
        ));
        self.restart();
    }

    /// Copies the server's files while it runs.
    pub fn take_base_backup(&self) {
        self.run("pg_basebackup -D copy --checkpoint fast --no-sync");
    }

    pub fn start_standby(&self) {
        self.run("pg_basebackup -D copy --checkpoint fast --no-sync --write-recovery-conf");
        self.serve("copy", free_port());
    }

    /// Lets the standby catch up, and then stops it, so that it misses all that follows.
    pub fn cut_standby_off(&self) {
        self.run(
            r#"now=$(psql postgres -Atc 'SELECT pg_current_wal_lsn()')
               until psql postgres -Atc "SELECT flush_lsn >= '$now' FROM pg_stat_replication" | grep -q t
               do sleep 0.05; done
               pg_ctl -D copy -m fast -w stop"#,
        );
    }

    /// Promotes the standby, at the server's address. One that was not cut off has every commit.
    pub fn fail_over(&self) {
        self.run(
            "pg_ctl -D data -m fast -w stop; pg_ctl -D copy -m fast -w stop; : >copy/postgresql.auto.conf",
        );
        self.serve_copy();
        self.run("pg_ctl -D data -w promote");
    }

    /// Goes back to the base backup, and replays the log as far as a restore point.
    pub fn recover_to(&self, point: &str) {
        self.run(&format!(
            r#"pg_ctl -D data -m fast -w stop && touch copy/recovery.signal && printf '%s\n' \
               "restore_command = 'cp ../old/pg_wal/%f %p'" "recovery_target_name = '{point}'" \
               "recovery_target_action = promote" "hot_standby = off" >>copy/postgresql.auto.conf"#
        ));
        self.serve_copy();
        self.run("until pg_isready; do sleep 0.05; done");
    }

    /// Goes back to the base backup as to a snapshot of the disk, which begins no new timeline.
    pub fn revert_to_base_backup(&self) {
        self.run("pg_ctl -D data -m immediate -w stop");
        self.serve_copy();
    }

    fn serve_copy(&self) {
        // The copy has the lock file of the first server's socket.
        self.run("mv data old && mv copy data && rm -f data/.s.PGSQL.*");
        self.serve("data", self.port);
    }

    fn serve(&self, folder: &str, port: u16) {
        let options = &self.options;
        self.run(&format!(
            "pg_ctl -D {folder} -l log -w start -o '-h 127.0.0.1 -p {port} -k . -N 300 {options}'"
        ));
    }

    /// Runs a script in the server's folder. PostgreSQL's programs reach this server, as its superuser.
    pub fn run(&self, script: &str) {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        // Debian keeps the server's programs off the path.
        let script = format!("for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done; {script}");
        command.args(["-c", &script]).current_dir(&self.folder);
        command.env("PGHOST", "127.0.0.1").env("PGPORT", self.port.to_string()).env("PGUSER", "fanfare");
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
