//! A PgBouncer of the test's own, on loopback, with Debian's settings.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use reqwest::Url;
use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use super::{eventually, postgres::free_port};

pub struct PgBouncer {
    /// The database's address through the pooler.
    pub url: String,
    _process: Child,
    _folder: TempDir,
}

impl PgBouncer {
    /// `settings` are added to the defaults.
    pub async fn start(database: &str, settings: &str) -> Self {
        let mut url = Url::parse(database).unwrap();
        let port = free_port();
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        fs::write(folder.path().join("users"), format!("\"{}\" \"hush\"\n", url.username())).unwrap();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = md5\nauth_file = users\n{settings}\n",
            url.port().unwrap()
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();

        let mut command = Command::new("pgbouncer");
        command.arg("pgbouncer.ini").current_dir(&folder).stderr(Stdio::null()).kill_on_drop(true);
        if rustix::process::geteuid().is_root() {
            // It refuses to run as root.
            command.args(["--user", "nobody"]);
        }
        let process = command.spawn().expect("pgbouncer is on the path; scripts/test puts it there");
        eventually("PgBouncer", async || TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
        url.set_port(Some(port)).unwrap();
        url.set_password(Some("hush")).unwrap();
        Self { url: url.into(), _process: process, _folder: folder }
    }
}
