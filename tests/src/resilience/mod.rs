//! Replicas, restarts, hanging pods, drift, backups and hostile input. [`crate::chaos`] has the
//! random faults.

mod database;
mod drift;
mod fuzz;
mod hanging;
mod limits;
mod neighbours;
mod replicas;
mod restore;
mod secrets;
mod upgrade;

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::Child;
use tokio::task::JoinHandle;

use crate::harness::{Federation, User};

impl Federation {
    /// What `trefoil audit` finds, a line each.
    async fn audit(&self) -> Vec<String> {
        let output = self.command(&["audit", "--json"]).output().await.unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        let found: Vec<Value> = serde_json::from_slice(&output.stdout).expect(&complaint);
        assert_eq!(output.status.code(), Some(if found.is_empty() { 0 } else { 3 }));
        let line = |it: &Value| {
            ["region", "subject", "finding"].map(|key| it[key].as_str().unwrap().to_owned())
        };
        found.iter().map(|it| line(it).join(": ")).collect()
    }
}

/// A `trefoil serve` process beside the federation's own trefoil.
struct Replica {
    url: String,
    process: Child,
    log: JoinHandle<String>,
}

impl Replica {
    async fn start(top: &Federation, variables: &[(&str, &str)]) -> Self {
        let mut command = top.command(&["serve"]);
        command.envs(variables.iter().copied()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let (mut output, mut log) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        while !log.contains("serving http") {
            assert_ne!(output.read_line(&mut log).await.unwrap(), 0, "it has ended: {log}");
        }
        let url = log.split_whitespace().last().unwrap().into();
        let log =
            tokio::spawn(
                async move { output.read_to_string(&mut log).await.map(|_| log).unwrap() },
            );
        Self { url, process, log }
    }

    fn serving(&self, user: User) -> User {
        User::new(&self.url, "/network", user.token, user.project_id)
    }

    fn terminate(&self) {
        kill(Pid::from_raw(self.process.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    }

    /// Waits for a clean exit.
    async fn into_log(mut self) -> String {
        let (status, log) = (self.process.wait().await.unwrap(), self.log.await.unwrap());
        assert!(status.success(), "{status}: {log}");
        log
    }
}

/// Sends bytes that no well-behaved client would, and returns all that comes back.
async fn exchange(url: &str, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(url.split_once("://").unwrap().1).await.unwrap();
    // A refusal may come, and the connection end, before all is sent.
    _ = stream.write_all(request).await;
    let mut answer = Vec::new();
    _ = stream.read_to_end(&mut answer).await;
    String::from_utf8_lossy(&answer).into()
}

/// `line` is a request line without its version.
fn raw_request(user: &User, (line, headers): (&[u8], &[u8]), body: &[u8]) -> Vec<u8> {
    let common = format!(
        " HTTP/1.1\r\nHost: top\r\nConnection: close\r\nX-Auth-Token: {}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n",
        user.token,
        body.len()
    );
    [line, common.as_bytes(), headers, b"\r\n", body].concat()
}

fn status(answer: &str) -> u16 {
    answer.get(9..12).and_then(|code| code.parse().ok()).unwrap_or(0)
}

#[track_caller]
fn assert_has(lines: &[String], parts: &[&str]) {
    let has_all = |line: &String| parts.iter().all(|part| line.contains(part));
    assert!(lines.iter().any(has_all), "no line has {parts:?}: {lines:#?}");
}
