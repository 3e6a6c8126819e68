//! How the agent starts the process and talks to it: a [`Change`] in JSON, answered with a [`Status`].
//!
//! The process outlasts an upgrade of the agent, so neither may change its form.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::timeout;

use super::device::Device;
use crate::agent::links::{Change, Status};
use crate::agent::{Context, Fault};

/// The one line that the process prints, unless it has a complaint.
pub(super) const READY: &str = "ready";
const DEADLINE: Duration = Duration::from_secs(10);

/// The agent's end. The socket is in its state directory.
pub(in crate::agent) struct Control(pub(in crate::agent) PathBuf);

impl Control {
    pub(in crate::agent) async fn start(
        &self,
        device: &str,
        listen: SocketAddr,
    ) -> Result<(), Fault> {
        let start = async {
            // This is the running program even after its file has been replaced.
            let mut command = Command::new("/proc/self/exe");
            command
                .arg0("trefoil-l2gw")
                .args(["wireguard", device, &listen.to_string()])
                .arg(&self.0);
            // A signal for the agent's group must not end it.
            command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped());
            let output = command.spawn()?.stdout.take().expect("it is piped");
            match BufReader::new(output).lines().next_line().await? {
                Some(line) if line == READY => Ok(()),
                complaint => Err(io::Error::other(complaint.unwrap_or("it has ended".into()))),
            }
        };
        in_time(start).await.context("start WireGuard's process")
    }

    /// Returns where it listens too. `None` if no process is running.
    pub(in crate::agent) async fn ask(
        &self,
        change: &Change,
    ) -> Result<Option<(SocketAddr, Status)>, Fault> {
        let is_absence = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::ConnectionRefused);
        let ask = async {
            let mut stream = match UnixStream::connect(&self.0).await {
                Err(error) if is_absence(error.kind()) => return Ok(None),
                connected => connected?,
            };
            stream.write_all(&serde_json::to_vec(change)?).await?;
            stream.shutdown().await?;
            let mut answer = Vec::new();
            stream.read_to_end(&mut answer).await?;
            Ok(Some(serde_json::from_slice(&answer)?))
        };
        in_time(ask).await.context("ask WireGuard's process")
    }
}

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(DEADLINE, work).await?
}

pub(super) fn listen(path: &Path) -> Result<UnixListener, Fault> {
    let doing = format!("listen on {}", path.display());
    // A former process leaves its socket behind.
    _ = fs::remove_file(path);
    let listener = UnixListener::bind(path).context(&doing)?;
    fs::set_permissions(path, Permissions::from_mode(0o600)).context(doing)?;
    Ok(listener)
}

pub(super) fn serve(listener: &UnixListener, device: &Device) -> io::Result<()> {
    loop {
        let (stream, _) = listener.accept()?;
        let answer = || -> io::Result<()> {
            stream.set_read_timeout(Some(DEADLINE))?;
            device.change(serde_json::from_reader(io::BufReader::new(&stream))?);
            let answer = (device.address()?, device.status());
            Ok(serde_json::to_writer(io::BufWriter::new(&stream), &answer)?)
        };
        if let Err(error) = answer() {
            tracing::warn!(%error, "cannot answer the agent");
        }
    }
}
