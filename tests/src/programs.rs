//! The workspace's programs. Cargo builds only a test's own package's programs for it.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr};

/// `TREFOIL_TEST_BINARIES` names a directory of programs to test in place of a fresh build.
static DIRECTORY: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("TREFOIL_TEST_BINARIES").map_or_else(build, PathBuf::from));

pub(crate) fn program(name: &str) -> PathBuf {
    DIRECTORY.join(name)
}

/// A program's output with single spaces between words.
pub(crate) fn squeezed(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

/// The first address that a starting `trefoil` logs, and the rest of its log.
pub(crate) async fn address_in_log(process: &mut Child) -> (String, Lines<BufReader<ChildStderr>>) {
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
    loop {
        let line = lines.next_line().await.unwrap().expect("it has ended");
        if let Some(start) = line.find("http://") {
            return (line[start..].split([' ', '"']).next().unwrap().into(), lines);
        }
    }
}

fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // Naming this test too keeps the features of the libraries, so that none is built again.
    cargo.args(["build", "--workspace", "--bins", "--test=integration", "--message-format=json"]);
    // Cargo set these for the test. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(describes_this_package) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let trefoil = messages.flatten().find(|message| message["target"]["name"] == "trefoil");
    let trefoil = PathBuf::from(trefoil.unwrap()["executable"].as_str().unwrap());
    trefoil.parent().unwrap().into()
}

fn describes_this_package(variable: &str) -> bool {
    ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| variable.starts_with(prefix))
}
