//! The operator's commands, as the real programs.

mod adoption;
mod agent;
mod commands;
mod credentials;
mod foreign;
mod init;
mod jobs;
mod moves;

use std::fs;
use std::path::PathBuf;
use std::process::{Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use trefoil_gateway::register_catalog;
use trefoil_podsim::{PASSWORD, Sim};

use crate::harness::Federation;
use crate::programs::{program, squeezed};

/// A directory to work in, and nothing in the environment but what a test puts there.
struct Shell {
    home: TempDir,
    program: &'static str,
    variables: Vec<(&'static str, String)>,
}

impl Shell {
    fn bare() -> Self {
        Self { home: TempDir::new().unwrap(), program: "trefoil", variables: Vec::new() }
    }

    fn of_admin(sim: &Sim) -> Self {
        Self::bare()
            .with("OS_AUTH_URL", &sim.auth_url())
            .with("OS_USERNAME", "admin")
            .with("OS_PASSWORD", PASSWORD)
            .with("OS_PROJECT_NAME", "admin")
            .with("OS_REGION_NAME", "Pod1")
    }

    /// An admin's, who finds `top` in the catalog.
    async fn at(top: &Federation) -> Self {
        register_catalog(&top.app().cloud, "Central", top.url()).await.unwrap();
        Self::of_admin(&top.sim)
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(&self.home).stdin(Stdio::null());
        command.env_clear().env("HOME", self.home.path()).envs(self.variables.clone());
        // A debug build is slow to load the system's certificates.
        command
            .env("SSL_CERT_FILE", "/dev/null")
            .env("RUST_LOG", "trefoil=warn")
            .kill_on_drop(true);
        command
    }

    /// Standard output and standard error.
    async fn ends(&self, line: &str, status: i32) -> (String, String) {
        let output =
            self.prepare(Command::new(program(self.program))).args(line.split(' ')).output();
        let Output { status: found, stdout, stderr } = output.await.unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "{line}\n{stdout}\n{stderr}");
        assert!(!stdout.contains(PASSWORD) && !stderr.contains(PASSWORD), "{stdout}\n{stderr}");
        (stdout, stderr)
    }

    /// The output, with single spaces between words.
    async fn run(&self, line: &str) -> String {
        squeezed(&self.ends(line, 0).await.0)
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ends(&format!("{line} --json"), 0).await.0).unwrap()
    }

    async fn fails(&self, line: &str, status: i32, cause: &str) {
        has(&self.ends(line, status).await.1, cause);
    }
}

#[track_caller]
fn has(text: &str, piece: &str) {
    assert!(text.contains(piece), "{piece:?} is missing from:\n{text}");
}

/// The same text as editors on Windows save it, and with a comment in a legacy encoding.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [b"# Z\xfcrich\n", text.as_bytes()].concat(),
    ]
}

#[tokio::test]
async fn both_programs_complete_their_commands() {
    has(&Shell::bare().run("completions zsh").await, "--os-cloud");
    let agent = Shell { program: "trefoil-l2gw", ..Shell::bare() };
    has(&agent.run("completions bash").await, "--state-dir");
}
