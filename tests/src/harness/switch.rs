//! A real `hardware_vtep` database, with no switch behind it.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

pub(crate) const TUNNEL_IP: &str = "192.0.2.200";

/// Has the physical switch `border`, with the ports `p0` and `p1`.
pub(crate) struct SwitchDatabase {
    server: Child,
    dir: TempDir,
}

impl SwitchDatabase {
    pub(crate) async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        run(dir.path(), "ovsdb-tool create vtep.db /usr/share/openvswitch/vtep.ovsschema");
        let mut server = command(dir.path(), "ovsdb-server vtep.db --remote=punix:db.sock");
        let database = Self { server: server.stderr(Stdio::null()).spawn().unwrap(), dir };
        while std::os::unix::net::UnixStream::connect(database.dir.path().join("db.sock")).is_err()
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        database.control(&format!(
            "add-ps border -- add-port border p0 -- add-port border p1 \
             -- set physical_switch border tunnel_ips={TUNNEL_IP}"
        ));
        database
    }

    pub(crate) fn url(&self) -> String {
        format!("unix:{}/db.sock", self.dir.path().display())
    }

    /// Runs `vtep-ctl`, and returns the words that it prints.
    pub(crate) fn control(&self, arguments: &str) -> String {
        let output = run(self.dir.path(), &format!("vtep-ctl --db=unix:db.sock {arguments}"));
        Vec::from_iter(output.split_whitespace()).join(" ")
    }

    /// Every row once trefoil's notes of withdrawn networks are taken out.
    pub(crate) fn dump_without_withdrawals(&self) -> String {
        let notes = self.control("get global . other_config");
        for key in notes.split(['{', ' ', '=']).filter(|it| it.starts_with("trefoil-withdrawn-")) {
            self.control(&format!("remove global . other_config {key}"));
        }
        self.dump()
    }

    /// Every row, with its id.
    pub(crate) fn dump(&self) -> String {
        run(self.dir.path(), "ovsdb-client dump --format=csv unix:db.sock")
    }
}

impl Drop for SwitchDatabase {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

fn command(dir: &Path, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(dir).env("OVS_RUNDIR", dir);
    command
}

fn run(dir: &Path, line: &str) -> String {
    let output = command(dir, line).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
